"""Reads Drover's checkpoints, whose layout is in docs/files.md."""

from __future__ import annotations

import contextlib
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Union
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 2
StrPath = Union[str, os.PathLike[str]]


class CheckpointError(ValueError):
    """The file is damaged, or does not hold what was asked for."""


def dataset_name(name: str) -> str:
    """HDF5 would take a slash for a group."""
    return name.replace("%", "%25").replace("/", "%2F")


def _is_whole(path: Path) -> bool:
    """A file that was edited has no checksum, and passes."""
    length = len(b"\ndrover crc32 00000000\n")
    with path.open("rb") as file:
        left = file.seek(max(0, path.stat().st_size - length))
        stored = re.fullmatch(rb"\ndrover crc32 ([0-9a-f]{8})\n", file.read())
        if stored is None:
            return True
        file.seek(0)
        checksum = 0
        while block := file.read(min(left, 1 << 22)):
            checksum = zlib.crc32(block, checksum)
            left -= len(block)
    return checksum == int(stored[1], 16)


def _verify_parts(path: Path, names: list[str]) -> None:
    """HDF5 would read one that is missing as NaN."""
    import h5py

    for part in (path.resolve().parent / name for name in names):
        try:
            if not _is_whole(part):
                raise OSError("its checksum is wrong")
            h5py.File(part, "r", locking=False).close()
        except OSError as error:
            raise CheckpointError(
                f"{path} needs its part {part}, which is missing or damaged ({error}); "
                "to move a checkpoint, make one file of it with drover pack"
            ) from None


@contextlib.contextmanager
def open_checkpoint(where: StrPath) -> Iterator[Any]:
    """The h5py.File of a checkpoint, or of a run folder's latest, once it is found to be whole."""
    import h5py  # Here, so that a script that only trains does not load HDF5.

    path = Path(where)
    if (path / "sweep.json").exists():
        raise CheckpointError(f"{path} holds a sweep; name a trial, such as its summary's best_out")
    if path.is_dir():
        path /= "checkpoint.h5"
    if not _is_whole(path):
        raise CheckpointError(f"{path} is damaged; an earlier one may be in checkpoints/ beside it")
    try:
        file = h5py.File(path, "r", locking=False)  # Locks fail on some Lustre and NFS mounts.
    except OSError as error:
        raise CheckpointError(f"{path} is not a whole Drover checkpoint ({error})") from None
    with file:
        if "format_version" not in file.attrs or "model" not in file:
            raise CheckpointError(f"{path} is not a Drover checkpoint")
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise CheckpointError(f"a newer Drover wrote {path}; install its Python package")
        _verify_parts(path, file.attrs.get("parts", "").splitlines())
        yield file


def read_tensors(file: Any) -> dict[str, NDArray[Any]]:
    if "table" in file and not file["model"].attrs["torch"]:
        raise CheckpointError(
            f"{file.filename} holds a sparse table that no dense model equals; "
            "read /table/keys and /table/weights with h5py"
        )
    return {unquote(name): np.asarray(data[()]) for name, data in file["model"].items()}


def load(where: StrPath) -> dict[str, NDArray[Any]]:
    """The tensors of a checkpoint or a run folder, by PyTorch's names and in its layouts."""
    with open_checkpoint(where) as file:
        return read_tensors(file)
