"""Counts the words in text files. It needs pyarrow, which counts much faster than a Counter does.

drover tasks --out runs/count -- python word_count.py FILE...
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

import drover

BLOCK = 1 << 20


def read_lines(path: str, start: int, end: int) -> Iterator[bytes]:
    """Those that begin between two offsets of a file, many at a time."""
    with open(path, "rb") as file:
        if start > 0:
            file.seek(start - 1)
            file.readline()
        while file.tell() < end:
            yield file.read(min(end - file.tell(), BLOCK) - 1) + file.readline()


def split(lines: bytes) -> pa.Array:
    text = pa.array([lines]).view(pa.string())  # A view does not ask for valid UTF-8.
    return pc.ascii_split_whitespace(text).flatten().view(pa.binary())


def count_words(piece: tuple[str, int, int]) -> list[tuple[bytes, int]]:
    words = pa.table({"word": pa.chunked_array(map(split, read_lines(*piece)), pa.binary())})
    found = words.group_by("word", use_threads=False).aggregate([([], "count_all")]).to_pydict()
    return [(word, count) for word, count in zip(found["word"], found["count_all"]) if word]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("files", nargs="+")
    parser.add_argument("--piece", type=int, default=1 << 27, help="bytes for each task")
    args = parser.parse_args()
    pieces = [
        (path, start, min(start + args.piece, os.path.getsize(path)))
        for path in args.files
        for start in range(0, os.path.getsize(path), args.piece)
    ]
    counts = Counter(drover.map_reduce(pieces, count_words, lambda word, counts: sum(counts)))
    print(sum(counts.values()), "words,", len(counts), "distinct")
    for word, count in counts.most_common(10):
        print(count, word.decode(errors="replace"))


if __name__ == "__main__":
    main()
