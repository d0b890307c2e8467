"""Learns Atari's Pong, and draws the curves. Its runs stay in build/, and can resume."""

from __future__ import annotations

import argparse
import os
from statistics import median

import h5py
import plot
from common import DROVER, FIGURES, ROOT, heading, last_json_line, row, run, spread, train
from pong import curve
from rllib import BARE_EMULATOR

PONG = "--env gym:PongNoFrameskip-v4"


def learn() -> None:
    heading("Pixels", "Million steps", "Mean of the last 100 games")
    lines = {}
    for side in (84, 42):
        out = ROOT / "build" / "runs" / f"pong-impala-{side}"
        flags = f"{PONG} --algorithm impala --frame-size {side} --target-return 18"
        argv = ["mpirun", "-n", 3, DROVER, "rl", *flags.split(), "--out", out, "--resume"]
        summary = last_json_line(argv)
        row(side, f"{summary['env_steps'] / 1e6:.2f}", f"{summary['mean_return']:.1f}")
        with h5py.File(out / "metrics.h5") as file:
            points = curve({name: data[()] for name, data in file["rl"].items()}, 40)
        lines[f"{side} pixels"] = [(steps / 1e6, score) for _, steps, score in points]
    longest = max(line[-1][0] for line in lines.values())
    across = {half / 2: half / 2 for half in range(int(2 * longest) + 1)}
    up = {float(score): score for score in (-21, -10, 0, 10, 21)}
    title = "Atari's Pong: mean score of a game"
    (FIGURES / "atari.svg").write_text(plot.draw(title, lines, across, up, "million steps"))


def actors(pairs: int) -> None:
    heading("Pixels", "The bare emulator's steps/s", "An actor's", "Ratio", "Its time in inference")
    for side in (84, 42):
        bare, ours, inference = [], [], []
        for _ in range(pairs):
            bare.append(float(run([os.environ["DROVER_PYTHON"], "-c", BARE_EMULATOR]).split()[-1]))
            flags = f"{PONG} --algorithm impala --frame-size {side} --env-steps 8000 --threads 1"
            rows = train(2, flags, job="rl").evaluations
            busy = rows["environment_seconds"].sum() + rows["inference_seconds"].sum()
            ours.append(rows["steps_sampled"].sum() / busy)
            inference.append(rows["inference_seconds"].sum() / busy)
        ratios = spread((a / b for a, b in zip(ours, bare)), ".0%")
        row(
            side, f"{median(bare):,.0f}", f"{median(ours):,.0f}", ratios, f"{median(inference):.0%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("learning", "actors"))
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()
    if args.part == "learning":
        learn()
    else:
        actors(args.pairs)


if __name__ == "__main__":
    main()
