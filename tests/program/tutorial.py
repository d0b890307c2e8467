"""Follows docs/tutorial.md as a reader does, and compares what it shows with what is printed."""

import re
import shlex
from pathlib import Path

from harness import DROVER, FASHION_MNIST, MPIEXEC, OPEN_MPI, ROOT, run
from scripts import TORCH_PYTHON

PAGE = (ROOT / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)
SECTIONS = {text.split("\n")[0]: BLOCK.findall(text) for text in PAGE.split("\n## ")[1:]}
[(_, SET_UP)] = SECTIONS["Set up"]

# What the tutorial says will differ, and what is compared in its place.
MACHINES_OWN = [
    (r"^drover \S+:", "drover VERSION:"),
    (r"^( +\d+) +\S+ +((?:coordinator, )?(?:server|worker) \d+) .*", r"\1 \2"),
    (r"[\d,]+ samples/s", "SPEED"),
    (r'("staleness_mean":)(?!0\.0,)[\d.]+', r"\1SOME"),
    (r"batch job \d+", "batch job ID"),
    (r" +", " "),
]
DECIMAL = r"-?\d+\.\d+"
TOLERANCE = 0.03


def steps(section):
    """Each command with its output."""
    blocks = [block for block in SECTIONS[section] if block[0] != "python"]
    assert [kind for kind, _ in blocks] == ["sh", "text"] * (len(blocks) // 2)
    return [(command, shown) for (_, command), (_, shown) in zip(blocks[::2], blocks[1::2])]


def portable(text):
    for pattern, replacement in MACHINES_OWN:
        text = re.sub(pattern, replacement, text, flags=re.M)
    return text


def check_output(shown, printed):
    """An ellipsis stands for any lines, or for a part of one line."""
    pattern = ""
    for line in portable(shown).splitlines():
        parts = (map(re.escape, re.split(DECIMAL, part)) for part in line.split("…"))
        literal = ".*".join(f"({DECIMAL})".join(part) for part in parts)
        pattern += r"(?:.*\n)*?" if line == "…" else literal + r"\n"
    # Stragglers, and warnings about the cores or the links, depend on the machine and its load.
    kept = re.sub(r"^(drover: warning|straggler): .*\n", "", printed, flags=re.M)
    found = re.fullmatch(pattern, portable(kept))
    assert found, f"the tutorial shows:\n{shown}\nbut this was printed:\n{printed}"
    for wanted, got in zip(re.findall(DECIMAL, portable(shown)), found.groups()):
        assert abs(float(got) - float(wanted)) <= TOLERANCE, f"{wanted} is now {got}:\n{printed}"


class Reader:
    """Works in a folder that stands for the root of a built repository."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "jobs").symlink_to(ROOT / "jobs")
        (folder / "build").symlink_to(Path(DROVER).resolve().parent)

    def shell(self, command):
        """The arguments that run it, with this build's MPI and this machine's data and PyTorch."""
        script = f"set -e\nexec 2>&1\n{SET_UP}{command}"
        script = script.replace(
            "/usr/share/datasets/fashion-mnist", shlex.quote(str(FASHION_MNIST))
        )
        script = script.replace("mpirun ", f"{shlex.quote(MPIEXEC)} ")
        script = script.replace("python3 ", f"env PYTHONPATH={ROOT / 'python'} {TORCH_PYTHON} ")
        return ["bash", "-c", script if OPEN_MPI else script.replace(" --oversubscribe", "")]

    def check(self, command, shown):
        result = run(self.shell(command), status=None, cwd=self.folder)
        assert result.status == 0, result.stdout
        check_output(shown, result.stdout)
        return result.stdout

    def follow(self, section):
        """Returns what each command printed."""
        return [self.check(command, shown) for command, shown in steps(section)]
