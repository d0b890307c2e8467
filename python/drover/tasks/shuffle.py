"""MapReduce, as tasks. The shuffle's blocks are stored values, so they spill as any others do."""

from __future__ import annotations

import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from drover.tasks.futures import get, put_pickled, resources
from drover.tasks.remotes import name_of, pickle_for, remote
from drover.tasks.values import Future

Item = TypeVar("Item")
Key = TypeVar("Key")
Result = TypeVar("Result")
Groups = dict[Any, list[Any]]
Reducer = Callable[[Any, list[Any]], Any]

_BUFFER_BYTES = 1 << 26  # About what a task holds of the pairs, as Python objects.
_KEY_BYTES = 200  # With its list, and its place in a dictionary.
_MOST_PAIRS_AT_ONCE = 1 << 14
_MOST_SPLITS = 4


class Block(NamedTuple):
    groups: Future[Groups]
    size: int  # About, once it is loaded.


def stable_hash(key: object) -> int:
    """The same in every worker, which Python's hash of None is not."""
    if isinstance(key, tuple):
        return hash(tuple(map(stable_hash, key)))
    if isinstance(key, frozenset):
        return hash(frozenset(map(stable_hash, key)))
    if fields := getattr(type(key), "__dataclass_fields__", None):
        return stable_hash(tuple(getattr(key, name) for name in fields if fields[name].compare))
    return 0 if key is None else hash(key)


class Partitioner:
    """Groups values by key, and stores them as a block for each partition whenever it is full."""

    def __init__(self, count: int, level: int) -> None:
        self.groups: Groups = defaultdict(list)
        self.value_bytes = 0
        self._level = level
        self._blocks: list[list[Block]] = [[] for _ in range(count)]

    def size(self) -> int:
        return self.value_bytes + _KEY_BYTES * len(self.groups)

    def combine(self, combiner: Reducer) -> None:
        self.value_bytes = 0
        for key, values in self.groups.items():
            values[:] = [combiner(key, values) if len(values) > 1 else values[0]]
            self.value_bytes += sys.getsizeof(values[0])

    def spill(self) -> None:
        parts: list[Groups] = [{} for _ in self._blocks]
        for key, values in self.groups.items():
            hashed = hash(key) if type(key) is str else stable_hash(key)
            parts[hash((self._level, hashed)) % len(parts)][key] = values
        total = sum(map(len, self.groups.values()))
        for blocks, part in zip(self._blocks, parts):
            if part:
                pickled = pickle_for("map_reduce", "the pairs of", part)
                guess = self.value_bytes * sum(map(len, part.values())) // total
                size = max(guess, pickled.size) + _KEY_BYTES * len(part)
                blocks.append(Block(put_pickled(pickled, stored=True), size))
        self.groups.clear()
        self.value_bytes = 0

    def finish(self) -> list[list[Block]]:
        self.spill()
        return self._blocks


def _map(
    items: list[Any], functions: tuple[Callable[[Any], Any], Reducer | None], count: int
) -> list[list[Block]]:
    mapper, combiner = functions
    output = Partitioner(count, 0)
    # Not `map`, which would take a mapper's StopIteration for the end of the items.
    pairs = itertools.chain.from_iterable(mapper(item) for item in items)
    groups, batch = output.groups, 1
    # One pair in each batch is weighed for all of it.
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"a mapper must yield (key, value), and one yielded {pair!r:.60}")
        groups[pair[0]].append(pair[1])
        for key, value in itertools.islice(pairs, batch - 1):
            groups[key].append(value)
        weight = 8 + sys.getsizeof(pair[1])
        output.value_bytes += batch * weight
        batch = max(1, min(2 * batch, _MOST_PAIRS_AT_ONCE, _BUFFER_BYTES // 16 // weight))
        if output.size() > _BUFFER_BYTES and combiner:
            output.combine(combiner)
        if output.size() > _BUFFER_BYTES or _KEY_BYTES * len(groups) > _BUFFER_BYTES // 2:
            output.spill()
    if combiner:
        output.combine(combiner)
    return output.finish()


def _grouped(blocks: list[Block], level: int) -> Iterator[tuple[Any, list[Any]]]:
    """Each key with all its values. A partition that is too large is first split again."""
    size = sum(block.size for block in blocks)
    splits = size > _BUFFER_BYTES and level < _MOST_SPLITS
    output = Partitioner(2 * size // _BUFFER_BYTES if splits else 0, level)
    for block in blocks:
        part = get(block.groups)
        for key, values in part.items():
            output.groups[key] += values
        output.value_bytes += block.size - _KEY_BYTES * len(part)
        if splits and output.size() > _BUFFER_BYTES:
            output.spill()
    if not splits:
        yield from output.groups.items()
        return
    for smaller in output.finish():
        yield from _grouped(smaller, level + 1)


def _reduce(blocks: list[Block], reducer: Reducer) -> dict[Any, Any]:
    return {key: reducer(key, values) for key, values in _grouped(blocks, 1)}


def map_reduce(
    items: Iterable[Item],
    mapper: Callable[[Item], Iterable[tuple[Key, Any]]],
    reducer: Callable[[Key, list[Any]], Result],
    combiner: Callable[[Key, list[Any]], Any] | None = None,
    *,
    partitions: int | None = None,
    **options: Any,
) -> dict[Key, Result]:
    """Gives `reducer(key, values)` for each key that `mapper(item)` yields with a value.

    A key's values come in the order of the items. `combiner(key, values)` may first replace any run
    of them by one value, any number of times. The options are those of `remote`.
    """
    cpus = resources()["cpus"]
    count = min(2 * cpus, 256) if partitions is None else partitions
    if count < 1:
        raise ValueError(f"partitions must be 1 or more, and not {count}")
    # Apart, so that a reducer need not load what the mapper uses.
    for_map, for_reduce = (
        put_pickled(pickle_for("map_reduce", "the functions of", functions))
        for functions in ((mapper, combiner), reducer)
    )
    mapping = remote(_map, name=name_of(mapper), **options)
    reducing = remote(_reduce, name=name_of(reducer), **options)

    listed = list(items)
    step = max(1, len(listed) // (8 * cpus))
    starts = range(0, len(listed), step)
    outputs = get([mapping.remote(listed[at : at + step], for_map, count) for at in starts])
    reduced = [
        reducing.remote([block for output in outputs for block in output[part]], for_reduce)
        for part in range(count if outputs else 0)
    ]
    del outputs  # So that each partition's blocks are freed once it is reduced.

    results: dict[Key, Result] = {}
    while reduced:
        part, before = get(reduced.pop()), len(results)
        results.update(part)
        if len(results) != before + len(part):
            raise TypeError("equal keys had different hashes in two workers; use plainer keys")
    return results
