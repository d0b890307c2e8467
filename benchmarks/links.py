"""Servers behind 100 Mbit links, on emulated hosts, and what compression saves. It needs root."""

from __future__ import annotations

from statistics import mean

from common import FASHION_MNIST, heading, on_hosts, row, train

MLP = f"--data {FASHION_MNIST} --model mlp:256,128"
WORKERS = 8


def updates_per_second(servers: int, more: str = "") -> float:
    hosts = " ".join(["1:100mbit"] * servers + [str(WORKERS)])
    flags = f"{MLP} --servers {servers} --steps {120 * servers} --eval-every 99 {more}"
    run = train(on_hosts(hosts), flags)
    return float(run["steps"] / run["train_seconds"])


def main() -> None:
    heading("Servers", "Updates a second", "Against one")
    rates = {servers: updates_per_second(servers) for servers in (1, 2, 4)}
    for servers, rate in rates.items():
        row(servers, f"{rate:.1f}", f"{rate / rates[1]:.2g}")

    heading(
        "`--compress`",
        "Bytes a push",
        "Bytes a reply",
        "Test accuracy",
        "Updates a second, on one server",
    )
    for how in ("none", "bf16", "bf16 --compress-replies bf16", "fp16", "topk:0.01"):
        runs = [train(5, f"{MLP} --epochs 10 --compress {how} --seed {seed}") for seed in (1, 2)]
        up, down = (
            f"{runs[0][key] / runs[0]['steps']:,.0f}" for key in ("bytes_pushed", "bytes_pulled")
        )
        accuracy = mean(run["test_accuracy"] for run in runs)
        row(
            f"`{how}`",
            up,
            down,
            f"{accuracy:.1%}",
            f"{updates_per_second(1, f'--compress {how}'):.1f}",
        )


if __name__ == "__main__":
    main()
