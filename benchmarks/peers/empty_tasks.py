"""Times empty calls under drover, ray or mpi4py. It prints one JSON object."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

SECONDS = 2.0
Submit = Callable[[], Any]


def nothing() -> None:
    pass


class Idle:
    def nothing(self) -> None:
        pass


def rate(submit: Submit, get: Callable[[list[Any]], Any], in_flight: int) -> float:
    """Calls a second, after a second to warm up."""
    for seconds in (1, SECONDS):
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            get([submit() for _ in range(in_flight)])
            count += in_flight
    return count / (time.perf_counter() - start)


def main(system: str) -> None:
    task: Submit
    get: Callable[[list[Any]], Any]
    if system == "mpi4py":
        from mpi4py.futures import MPIPoolExecutor

        pool = MPIPoolExecutor(backoff=0)
        task, get = lambda: pool.submit(nothing), lambda futures: [f.result() for f in futures]
    else:
        module = __import__(system)
        if system == "ray":
            module.init(include_dashboard=False, log_to_driver=False)
        task, get = module.remote(nothing).remote, module.get
    get([task()])
    found = {"first": time.time(), "tasks": rate(task, get, 5000), "task": rate(task, get, 1)}
    if system != "mpi4py":
        actor = module.remote(Idle).remote()
        call = actor.nothing.remote
        found |= {"calls": rate(call, get, 5000), "call": rate(call, get, 1)}
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
