"""`drover.map_reduce`, through real scripts."""

import pytest
from task_scripts import on_hosts, tasks

SHUFFLE = """
import collections, random

def mapper(item):
    if item % 5 == 2 and is_first(f"mapped{item}"):
        os.kill(os.getpid(), 9)
    draw = random.Random(item).randrange
    for i in range(3000):
        key = draw(400)
        yield (str(key), key, (key, None))[key % 3], f"{item}.{i} "

def join(key, values):
    if key == 1 and len(values) > 30 and is_first("joined"):
        os.kill(os.getpid(), 9)
    return "".join(values)

found = [drover.map_reduce(range(12), mapper, join, combiner) for combiner in (None, join)]
wanted = collections.defaultdict(str)
for item in range(12):
    for key, value in mapper(item):
        wanted[key] += value
assert found == [wanted, wanted]
assert drover.map_reduce([], mapper, join) == {}
with raises(TypeError, "(key, value)"):
    drover.map_reduce(["ab"], str.split, join)
"""


@pytest.mark.parametrize("launch", [tasks, on_hosts])
def test_map_reduce_is_right_and_in_order_while_it_spills_and_processes_die(tmp_path, launch):
    summary = launch(tmp_path, SHUFFLE, "--max-store-memory", "64KiB").summary
    assert summary["retries"] == 3 and summary["bytes_spilled"] > 0


def test_map_reduce_splits_what_is_too_large_for_one_task(tmp_path):
    text = """
    def mapper(item):
        for i in range(60):
            yield i, bytes([item]) * 1_500_000

    found = drover.map_reduce([0, 1], mapper, lambda _, got: [x[-1] for x in got], partitions=1)
    assert found == dict.fromkeys(range(60), [0, 1])
    """
    assert tasks(tmp_path, text, "--max-store-memory", "16MiB").summary["bytes_spilled"] > 2e8


def test_stop_iteration_in_a_users_function_is_no_quiet_end(tmp_path):
    text = """
    def first(rows):
        return [(next(iter(rows)), 1)]

    with raises(RuntimeError, "StopIteration"):
        drover.map_reduce([[1], []] * 40, first, lambda key, values: sum(values))
    with drover.Executor() as pool, raises((RuntimeError, StopIteration)):
        list(pool.map(first, [[1], [], [3]], chunksize=3))
    """
    tasks(tmp_path, text)
