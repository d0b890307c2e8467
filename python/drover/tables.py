"""Reads a sparse table's rows by the ids that they stand for."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from drover.checkpoints import CheckpointError, StrPath, open_checkpoint

_HASH_BITS = 48
_CHUNK = 1 << 18  # Rows, for the table may be larger than memory.


def key_of(field: int, value: object) -> int:
    """As workers/data/ids.h makes it."""
    hashed = 0xCBF29CE484222325
    for byte in re.sub(r"\A([-0-9]*)\.0\Z", r"\1", str(value)).encode():
        hashed = (hashed ^ byte) * 0x100000001B3 % 2**64
    return field << _HASH_BITS | (hashed ^ hashed >> _HASH_BITS) % (1 << _HASH_BITS)


def embeddings(where: StrPath, column: str | int, ids: Iterable[object]) -> NDArray[np.float32]:
    """The table's row for each id of a column, which is a name or a number from 1.

    A row has any linear weights, and then the factors. It is NaN if training never saw the id.
    """
    with open_checkpoint(where) as file:
        schema = json.loads(file["data"].attrs.get("schema", "{}"))
        fields = [
            (number, each["name"])
            for number, each in enumerate(schema.get("columns", []), 1)
            if schema.get("keyed") and each["role"] in ("id", "text")
        ]
        field = next((i for i, names in enumerate(fields, 1) if column in names), None)
        if field is None:
            known = ", ".join(name or str(number) for number, name in fields) or "no column"
            raise CheckpointError(f"{where} has embeddings for {known}, and not for {column!r}")
        wanted = np.array([key_of(field, value) for value in ids], np.uint64)
        distinct, places = np.unique(wanted, return_inverse=True)
        keys, weights = file["table/keys"], file["table/weights"]
        if "incremental" in file["table"] and "lazy" in file["table"]:
            raise CheckpointError(
                f"{where} holds only the changes since an earlier checkpoint, whose rows owe "
                "penalties; make a whole one of it with drover pack"
            )
        rows = np.full((len(distinct), weights.shape[1]), np.nan, np.float32)
        for first in range(0, len(keys), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            # A key's last row counts, and intersect1d gives its first.
            _, ours, theirs = np.intersect1d(distinct, keys[chunk][::-1], return_indices=True)
            rows[ours] = weights[chunk][::-1][theirs]
        return rows[places]
