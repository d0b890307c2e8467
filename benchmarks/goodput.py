"""Simulates the goodput of 4,096 workers whose nodes each fail once a month."""

from __future__ import annotations

import argparse
import random

from common import heading, row

WORKERS = 4096
MONTH = 30 * 24 * 3600


def simulate(nodes: int, cost: float, pause: float, outage: float, months: float) -> float:
    """The share of the time in which work was done that was kept.

    A checkpoint pauses training, and counts once all of its cost has passed. A failure, even in the
    middle of a restart, takes the job back to the last one that counts.
    """
    draw = random.Random(1)
    interval = min(max(100 * cost, 3), 600)  # As --checkpoint-every auto.
    elapsed = kept = 0.0
    while elapsed < months * MONTH:
        uptime = draw.expovariate(nodes / MONTH)
        elapsed += uptime
        kept += interval * max(0, (uptime - outage - (cost - pause)) // (interval + pause))
    return kept / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cost", type=float, default=3, help="seconds to take and write one")
    parser.add_argument("--pause", type=float, default=0.2, help="of those, without training")
    parser.add_argument("--start", type=float, default=60, help="seconds to probe, start and load")
    parser.add_argument("--requeue", type=float, default=900, help="seconds in Slurm's queue")
    args = parser.parse_args()
    outages = {
        "`launch`, `--timeout 20`": 20 + args.start,
        "`launch`": 120 + args.start,
        "A requeue each time": 120 + args.requeue + args.start,
    }
    heading("Workers on a node", "Minutes between failures", *outages)
    for each in (4, 8, 64):
        nodes = WORKERS // each
        shares = (simulate(nodes, args.cost, args.pause, gap, 120) for gap in outages.values())
        row(each, f"{MONTH / nodes / 60:.0f}", *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
