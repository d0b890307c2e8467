"""How IMPALA's throughput answers to each way of scaling it, and what it names as the limit.

One thing changes at a time. The hosts are emulated, which needs root.
"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from common import heading, impala, on_hosts, row

CHANGES: list[tuple[str, int | Sequence[object], str]] = [
    ("1 learner, 2 actors", 3, ""),
    ("One process", 1, ""),
    ("1 actor", 2, ""),
    ("8 actors", 9, ""),
    ("1 environment each", 3, "--envs-per-actor 1"),
    ("128 environments each", 3, "--envs-per-actor 128"),
    ("2 learners", 4, "--learners 2"),
    ("2 learners that also act", 2, "--learners 2"),
    ("2 hosts, 1 Gbit/s", on_hosts("1:1gbit 2"), ""),
    ("3 hosts, 1 Gbit/s", on_hosts("1:1gbit 1:1gbit 1:1gbit"), ""),
    ("Frames of 84", 3, "--frame-size 84"),
    ("Frames of 84, 2 hosts", on_hosts("1:1gbit 2"), "--frame-size 84"),
    ("Actors slowed 20-fold", 3, "--slowdown 0:20,1:20"),
    ("Learner slowed 20-fold", 3, "--learner-slowdown 20"),
    ("Link slowed to 50 Mbit/s", on_hosts("1:50mbit 2"), ""),
]


def measure(environment: str, launcher: int | Sequence[object], flags: str) -> list[str]:
    if environment == "cartpole" and "--frame-size" in flags:
        return ["", "", ""]
    run = impala(launcher, f"--env {environment} --env-steps 1e12 --max-time 3 {flags}")
    return [
        f"{run['env_steps_per_second']:,.0f}",
        f"{run['policy_lag_mean']:.1f}",
        run["bottleneck"],
    ]


def main() -> None:
    runs = [impala(3, f"--env cartpole --target-return 475 --seed {seed}") for seed in range(1, 11)]
    reached = sum(run["status"] == "target_reached" for run in runs)
    steps, seconds = (sorted(run[key] for run in runs) for key in ("env_steps", "train_seconds"))
    print(
        f"With the default flags, CartPole reaches a mean return of 475 on {reached} of",
        f"{len(runs)} seeds, in {median(steps):,.0f} steps ({steps[0]:,} to {steps[-1]:,}) and",
        f"{median(seconds):.2f} s of training ({seconds[0]:.2f} to {seconds[-1]:.2f}).",
    )

    heading("Layout", "`cartpole`, steps/s", "Lag", "Limit", "`pong`, steps/s", "Lag", "Limit")
    for name, launcher, flags in CHANGES:
        row(name, *measure("cartpole", launcher, flags), *measure("pong", launcher, flags))


if __name__ == "__main__":
    main()
