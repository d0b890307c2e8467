"""Reruns the benchmarks of docs/performance.md, and rewrites their results and plots there.

A result lies between <!-- run.sh ARGUMENTS --> and <!-- end -->. All of them take about four hours,
and some need root.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from common import ROOT, note

PAGE = ROOT / "docs" / "performance.md"
RESULT = re.compile(r"<!-- run\.sh (.+?) -->\n.*?<!-- end -->", re.DOTALL)


def hardware() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)
    vectors = next(
        (
            f" with {kind}"
            for flag, kind in (("avx512f", "AVX-512"), ("avx2", "AVX2"))
            if flag in info
        ),
        "",
    )
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {name[1] if name else os.uname().machine}{vectors}"


def redraw(arguments: str) -> bool:
    """A benchmark that fails leaves its old result."""
    note(f"benchmarks/run.sh {arguments}")
    argv = [str(ROOT / "benchmarks" / "run.sh"), *arguments.split()]
    done = subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        return False
    source = f"`benchmarks/run.sh {arguments}`, on {hardware()}."
    new = f"<!-- run.sh {arguments} -->\n{source}\n\n{done.stdout.strip()}\n\n<!-- end -->"
    PAGE.write_text(
        RESULT.sub(lambda old: new if old[1] == arguments else old[0], PAGE.read_text())
    )
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=[""], help="those whose arguments start so")
    starts = tuple(parser.parse_args().only)
    chosen = [found for found in RESULT.findall(PAGE.read_text()) if found.startswith(starts)]
    if not chosen:
        parser.error(f"{PAGE} has no such result")
    if failed := [arguments for arguments in chosen if not redraw(arguments)]:
        sys.exit(f"These failed, and keep their old results: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
