"""Line plots as SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

WIDTH, HEIGHT, MARGIN = 640, 300, 44
COLOURS = ("#1765ad", "#d46b08", "#389e0d", "#722ed1")

Ticks = Mapping[float, object]
Line = Sequence[tuple[float, float]]


def draw(title: str, lines: Mapping[str, Line], across: Ticks, up: Ticks, caption: str) -> str:
    """The axes span their ticks, and any point beyond."""

    def place(value: float, axis: int, ticks: Ticks) -> float:
        values = [*ticks, *(point[axis] for line in lines.values() for point in line)]
        return (value - min(values)) / (max(values) - min(values))

    def x(value: float) -> float:
        return round(MARGIN + (WIDTH - 2 * MARGIN) * place(value, 0, across), 1)

    def y(value: float) -> float:
        return round(HEIGHT - MARGIN - (HEIGHT - 2 * MARGIN) * place(value, 1, up), 1)

    def text(left: float, top: float, words: object, colour: str = "black") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="middle" fill="{colour}">{words}</text>'

    parts = ['<rect width="100%" height="100%" fill="white"/>', text(WIDTH / 2, 24, title)]
    for value, label in up.items():
        parts.append(f'<path d="M{MARGIN} {y(value)}H{WIDTH - MARGIN}" stroke="#ccc"/>')
        parts.append(text(MARGIN / 2, y(value) + 4, label))
    parts += [text(x(value), HEIGHT - 24, label) for value, label in across.items()]
    parts.append(text(WIDTH / 2, HEIGHT - 6, caption))
    for index, ((name, line), colour) in enumerate(zip(lines.items(), COLOURS)):
        points = " ".join(f"{x(left)},{y(top)}" for left, top in line)
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(
            text(3.5 * MARGIN, HEIGHT - MARGIN - 16 * (len(lines) - index) + 8, name, colour)
        )
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
    return "\n".join([f'<svg {frame} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])
