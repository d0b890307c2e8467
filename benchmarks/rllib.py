"""IMPALA against RLlib's, on CartPole and on Atari's Pong. It needs root, to isolate Ray."""

from __future__ import annotations

import argparse
import os
from statistics import median
from typing import Any

from common import ISOLATED, PEERS, gemm_rate, heading, impala, last_json_line, row, run, spread

SECONDS, RATE = ".2f", ",.0f"
WIDE = "--env cartpole --model dense:256,tanh,dense:256,tanh"
NARROW = "--env cartpole --model dense:64,tanh,dense:64,tanh"
NARROW_FLOP = 8 * (4 * 64 + 64 * 64 + 64 * 3)  # The actor's pass, and the learner's three.
OURS, THEIRS = "env_steps_per_second", "trained_steps_per_second"

# The best that was found among runners, environments, batches and both of RLlib's API stacks.
SOONEST = "--runners 1 --envs-per-runner 40 --unroll 25 --lr 0.001 --batch 1000"
FASTEST = "--runners 2 --envs-per-runner 64 --unroll 50 --batch 3200 --max-seconds 12"
ATARI = "--runners 2 --max-seconds 16"

BARE_EMULATOR = """
import ale_py, ale_py.roms, random, time
ale = ale_py.ALEInterface()
ale.setFloat("repeat_action_probability", 0)
ale.setInt("frame_skip", 4)
ale.loadROM(rom := ale_py.roms.get_rom_path("pong"))
actions, start = ale.getMinimalActionSet(), time.perf_counter()
for _ in range(4000):
    ale.act(random.choice(actions))
    if ale.game_over():
        ale.reset_game()
print(rom, 4000 / (time.perf_counter() - start))
"""


def rllib(flags: str, *more: object) -> Any:
    peer = [os.environ["RLLIB_PYTHON"], PEERS / "rllib_impala.py"]
    return last_json_line([*ISOLATED, *peer, *flags.split(), *more])


def compare(task: str, pairs: list[tuple[float, float]], form: str, *more: str) -> None:
    """Each pair is RLlib's figure and Drover's: seconds, or else rates."""
    ratios = (theirs / ours if form == SECONDS else ours / theirs for theirs, ours in pairs)
    row(task, *(f"{median(side):{form}}" for side in zip(*pairs)), spread(ratios, ".1f"), *more)


def time_to_450(seeds: range) -> None:
    theirs, ours, wide = [], [], []
    for seed in seeds:
        peer = rllib(SOONEST, "--seed", seed)
        theirs.append((peer["reached_target"] or peer["last"])["seconds"])
        goal = f"--target-return 450 --seed {seed}"
        ours.append(impala(3, f"--env cartpole {goal}")["train_seconds"])
        wide.append(impala(3, f"{WIDE} {goal}")["train_seconds"])
    heading("Seconds of training to a return of 450", "RLlib", "Drover", "Ratio")
    compare("Drover's defaults", list(zip(theirs, ours)), SECONDS)
    compare("Both with 256 by 256", list(zip(theirs, wide)), SECONDS)


def cartpole(seeds: range) -> None:
    """All of Drover's splits follow the same run of RLlib."""
    splits = {
        "1 rank": (1, ""),
        "2 ranks": (2, ""),
        "3 ranks": (3, ""),
        "2 learners that also act": (2, "--learners 2"),
    }
    pairs: dict[str, list[tuple[float, float]]] = {name: [] for name in splits}
    narrow = []
    for _ in seeds:
        theirs = rllib(FASTEST)[THEIRS]
        for name, (ranks, flags) in splits.items():
            pairs[name].append((theirs, impala(ranks, f"{WIDE} --env-steps 5e5 {flags}")[OURS]))
        narrow.append((impala(2, f"{NARROW} --env-steps 3e6")[OURS], gemm_rate()))
    heading("CartPole, 256 by 256: steps trained a second", "RLlib", "Drover", "Ratio")
    for name, rates in pairs.items():
        compare(name, rates, RATE)
    print(
        f"\nWith 64 by 64, on 2 ranks, it is {spread((rate for rate, _ in narrow), RATE)}, or",
        f"{spread((rate * NARROW_FLOP / gemm for rate, gemm in narrow), '.0%')}",
        "of the dense product's rate.",
    )


def atari(seeds: range) -> None:
    heading("Steps trained a second", "RLlib", "Drover", "Ratio", "Of the bare emulator's")
    for side in (84, 42):
        pairs, shares = [], []
        for _ in seeds:
            rom, bare = run([os.environ["DROVER_PYTHON"], "-c", BARE_EMULATOR]).rsplit(maxsplit=1)
            flags = f"--env gym:PongNoFrameskip-v4 --frame-size {side} --env-steps 20000"
            rate = impala(3, flags)[OURS]
            pairs.append((rllib(ATARI, "--rom", rom, "--size", side)[THEIRS], rate))
            shares.append(rate / (len(os.sched_getaffinity(0)) * float(bare)))
        compare(f"Atari's Pong at {side}", pairs, RATE, spread(shares, ".0%"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    parts = {"learning": time_to_450, "cartpole": cartpole, "atari": atari}
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    for name, part in parts.items():
        if args.only in (None, name):
            part(range(1, args.pairs + 1))


if __name__ == "__main__":
    main()
