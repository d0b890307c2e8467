"""Learns Drover's pong from pixels, and draws the curve as SVG."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import plot
from common import impala, note


def curve(rows: dict[str, Any], points: int) -> list[tuple[float, float, float]]:
    """Minutes, steps, and the mean score of the games that ended since the point before."""
    totals = np.nan_to_num(rows["episode_return"]) * rows["episodes"]
    part_of_row = np.ceil(points * rows["seconds"] / rows["seconds"][-1])
    parts = (np.flatnonzero(part_of_row == part) for part in range(1, points + 1))
    return [
        (rows["seconds"][part[-1]] / 60, rows["env_steps"][part[-1]], totals[part].sum() / games)
        for part in parts
        if (games := rows["episodes"][part].sum()) > 0
    ]


def draw(points: list[tuple[float, float, float]], title: str) -> str:
    line = [(steps / 1e6, score) for _, steps, score in points]
    across = {half / 2: half / 2 for half in range(int(2 * line[-1][0]) + 1)}
    up = {float(score): score for score in (-21, -10, 0, 10, 21)}
    return plot.draw(
        title, {"": line}, across, up, f"million steps, in {points[-1][0]:.0f} minutes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--svg", type=Path)
    args = parser.parse_args()

    run = impala(3, f"--env pong --max-time {60 * args.minutes}")
    for minutes, steps, score in curve(run.evaluations, 8):
        note(f"{minutes:.1f} minutes, {steps:,} steps: a mean score of {score:.1f}")
    winning = run.evaluations["seconds"][run.evaluations["mean_return"] > 0]
    mean = f"mean of the last 100 games is {run['mean_return']:.1f}".replace("-", "\N{MINUS SIGN}")
    if winning.size:
        print(f"The {mean}, and was first above 0 at {winning[0]:.0f} s.")
    else:
        millions = run["env_steps"] / 1e6
        print(
            f"After {millions:.1f} million steps the {mean}, and the policy has not learnt to win."
        )
    if args.svg:
        args.svg.write_text(draw(curve(run.evaluations, 40), "Drover's pong: mean score of a game"))


if __name__ == "__main__":
    main()
