"""The servers alone, against a Ray actor and against plain MPI. It needs root, to isolate Ray."""

from __future__ import annotations

import argparse
import os
from statistics import median

from common import ISOLATED, PEERS, built, heading, last_json_line, row, spread


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)

    pairs = [
        (
            last_json_line(["mpirun", "-n", 2, built("calls")]),
            last_json_line([*ISOLATED, os.environ["RAY_PYTHON"], PEERS / "ray_server.py"]),
        )
        for _ in range(parser.parse_args().pairs)
    ]
    heading("16 floats", "Calls a second", "Ray's", "Ratio", "Ray's, 100 in flight", "Ratio")
    for verb in ("get", "add"):
        cells = [f"{median(ours[f'small {verb}'] for ours, _ in pairs):,.0f}"]
        for way in (verb, f"{verb} in flight"):
            cells.append(f"{median(ray[way] for _, ray in pairs):,.0f}")
            cells.append(spread((ours[f"small {verb}"] / ray[way] for ours, ray in pairs), ".0f"))
        row(verb, *cells)
    heading("64 MiB", "GB/s", "MPI_Send's", "Ratio")
    for verb in ("get", "add"):
        keys = (f"large {verb}", "plain")
        rates = (median(ours[key] * ours["bytes"] / 1e9 for ours, _ in pairs) for key in keys)
        ratios = spread(ours[keys[0]] / ours["plain"] for ours, _ in pairs)
        row(verb, *(f"{rate:.1f}" for rate in rates), ratios)


if __name__ == "__main__":
    main()
