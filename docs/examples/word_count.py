"""Counts the words in text files: drover tasks --out runs/count -- python word_count.py FILE..."""

import argparse
import os
from collections import Counter
from collections.abc import Iterable

import drover

BLOCK = 1 << 16


def count_words(piece: tuple[str, int, int]) -> Iterable[tuple[bytes, int]]:
    """Of the lines that begin between two offsets of a file."""
    path, start, end = piece
    counts: Counter[bytes] = Counter()
    with open(path, "rb") as file:
        if start > 0:
            file.seek(start - 1)
            file.readline()
        while file.tell() < end:
            lines = file.read(min(end - file.tell(), BLOCK) - 1) + file.readline()
            counts.update(lines.split())
    return counts.items()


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
