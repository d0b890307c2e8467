"""Runs clang-tidy on the sources named on standard input, many to a translation unit.

Nearly all of its time goes on the libraries' headers, which a unit then reads only once.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_IN_A_UNIT = 24
# These define macros or C functions that would change what follows them.
ALONE = ("cpu_needs.cpp", "cpu_check.cpp", "support/main.cpp", "allocation_test.cpp")
# What a file declares at its left margin. Two that share such a name cannot share a unit.
DECLARED = re.compile(
    r"^(?:struct|class|enum class|enum|using) (\w+)"
    r"|^(?:constexpr|const) [^=(\n]*?(\w+) ?[={]"
    r"|^[A-Za-z][\w:<>,&* ]*? [&*]?(\w+)\(",
    re.MULTILINE,
)


@dataclass
class Unit:
    kind: object
    sources: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def pack(sources: list[str]) -> list[Unit]:
    units: list[Unit] = []
    for source in sources:
        found = DECLARED.findall(Path(source).read_text())
        names = {name for groups in found for name in groups if name}
        kind = source if source.endswith(ALONE) else ("cuda" in source, "/tests/" in source)
        roomy = (unit for unit in units if unit.kind == kind and len(unit.sources) < MOST_IN_A_UNIT)
        unit = next((unit for unit in roomy if not unit.names & names), Unit(kind))
        if not unit.sources:
            units.append(unit)
        unit.sources.append(source)
        unit.names |= names
    return units


def flags_of(commands: list[str]) -> list[str]:
    """Every include path and definition that any of them has."""
    flags = []
    for command in commands:
        words = shlex.split(command.replace("-isystem ", "-isystem"))
        flags += [word for word in words if word.startswith(("-I", "-D", "-isystem"))]
    return [*dict.fromkeys(flags), "-std=c++20", "-march=native", "-fopenmp", "-Wno-everything"]


def main() -> int:
    database = json.loads((ROOT / "build" / "compile_commands.json").read_text())
    commands = {entry["file"]: entry["command"] for entry in database}
    for unit in [file for file in commands if "/Unity/" in file]:
        united = re.findall(r'#include "(.*)"', Path(unit).read_text())
        commands |= dict.fromkeys(united, commands[unit])
    # Some sources are built only with CUDA, or only without NCCL.
    sources = [path for line in sys.stdin if (path := str(ROOT / line.strip())) in commands]

    def check(unit: Unit) -> bool:
        with tempfile.NamedTemporaryFile("w", suffix=".cpp") as file:
            file.writelines(f'#include "{source}"\n' for source in unit.sources)
            file.flush()
            argv = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", file.name]
            argv += [
                "--checks=-bugprone-suspicious-include",
                f"--header-filter=^{re.escape(str(ROOT))}/",
            ]
            argv += ["--", *flags_of([commands[source] for source in unit.sources])]
            done = subprocess.run(argv, capture_output=True, text=True)
        # Names may have clashed after all.
        if "clang-diagnostic-error" in done.stdout and len(unit.sources) > 1:
            half = len(unit.sources) // 2
            return check(Unit(None, unit.sources[:half])) & check(Unit(None, unit.sources[half:]))
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(check, pack(sources)))) else 1


if __name__ == "__main__":
    sys.exit(main())
