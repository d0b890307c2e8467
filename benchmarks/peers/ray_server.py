"""A Ray actor as a parameter server of 16 floats. Prints its calls a second, as JSON."""

from __future__ import annotations

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import ray

SECONDS = 1.5


class Server:
    def __init__(self) -> None:
        self.values = np.zeros(16, np.float32)

    def get(self) -> Any:
        return self.values

    def add(self, values: Any) -> None:
        self.values += values


def per_second(call: Callable[[], object], in_flight: int) -> float:
    ray.get([call() for _ in range(200)])
    calls, start = 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        calls += len(ray.get([call() for _ in range(in_flight)]))
    return calls / (time.perf_counter() - start)


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray asks cloud metadata addresses; run this where there is only loopback")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(
        "local",
        num_cpus=2,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        log_to_driver=False,
    )
    server = ray.remote(Server).options(enable_task_events=False).remote()
    ones = np.ones(16, np.float32)
    rates = {}
    for verb, call in (("get", server.get.remote), ("add", lambda: server.add.remote(ones))):
        rates[verb] = per_second(call, 1)
        rates[f"{verb} in flight"] = per_second(call, 100)
    ray.shutdown()
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
