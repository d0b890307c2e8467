"""NumPy and HDF5 arrays: however one is stored, each worker gets the same rows of it."""

import gzip
import random
import re
import zipfile

import h5py
import numpy as np
import pytest
from harness import command, run, state_bits, train

STEPS = ("--model", "softmax", "--steps", 4, "--batch", 64, "--sync", "bsp")


def learnt(tmp_path, data, labels=None, *flags, ranks=None):
    """The model's bits, which depend on each worker's rows and their order; and a hash of all."""
    named = ("--data", data, *(("--labels", labels) if labels else ()))
    train(tmp_path / "run", "--overwrite", *named, *STEPS, *flags, ranks=ranks)
    with h5py.File(tmp_path / "run" / "checkpoint.h5") as file:
        return state_bits(tmp_path / "run"), file["data"].attrs["fingerprint"]


def refusal(tmp_path, data, *flags, ranks=None):
    return train(tmp_path / "refused", "--data", data, *flags, ranks=ranks, status=2).error


def saved(path, array):
    np.save(path, array)
    return path


def in_hdf5(path, name, array, attributes=(), **storage):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, data=array, **storage).attrs.update(attributes)
    return f"{path}:/{name}"


def as_idx(path, array):
    """IDX has a reader of its own, which deals rows in turn."""
    header = bytes([0, 0, 0x0D if array.dtype.kind == "f" else 8, array.ndim])
    values = array.astype(">f4" if array.dtype.kind == "f" else "u1")
    path.write_bytes(header + np.array(array.shape, ">u4").tobytes() + values.tobytes())
    return path


def every_storage(folder, x, rng):
    """They span several of the reader's tiles, which are of about 1 MiB."""
    whole, rest = x.shape, x.shape[1:]
    any_chunk = tuple(int(rng.integers(1 + n // 8, n + 1)) for n in whole)
    narrow = (700, *(min(n, 5) for n in rest[:-1]), 2)
    shapes = [True, (1, *rest), (len(x), 1, *rest[1:]), whole, any_chunk, narrow]
    for name, chunks in enumerate(shapes):
        yield in_hdf5(folder / "a.h5", f"x{name}", x, chunks=chunks, compression=1)
    yield in_hdf5(folder / "a.h5", "plain", x)
    for order in "CF":
        path = saved(folder / "x.npy", np.asarray(x, order=order))
        (folder / "x.npy.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        yield folder / "x.npy.gz"
    yield path


@pytest.mark.parametrize("kind", ["pixels", "floats"])
def test_images_in_any_chunks_or_order_are_dealt_in_turn(tmp_path, kind):
    rng = np.random.default_rng(1)
    rows = 9001 if kind == "pixels" else 2300
    x = rng.integers(0, 256, (rows, 12, 11, 3)).astype("u1" if kind == "pixels" else "f4")
    y = np.sort(rng.integers(0, 5, rows))
    flags = ("--validation-split", 0.1)
    files = as_idx(tmp_path / "x", x), as_idx(tmp_path / "y", y)
    wanted = learnt(tmp_path, *files, *flags, ranks=4)
    labels = in_hdf5(tmp_path / "a.h5", "y", y, chunks=(1000,))
    stored = x if kind == "pixels" else x.transpose(0, 3, 1, 2)
    for name in every_storage(tmp_path, stored, rng):
        assert learnt(tmp_path, name, labels, *flags, ranks=4) == wanted, name


def test_a_table_in_any_chunks_or_order_is_the_csv_on_any_ranks(tmp_path):
    rng = np.random.default_rng(2)
    x = rng.normal(100, np.arange(1, 41), (11_003, 40)).round(2)
    x[rng.random(x.shape) < 0.01] = np.nan
    x[:, -1] = np.sort(rng.integers(0, 3, len(x)))
    np.savetxt(tmp_path / "a.csv", x, "%.2f", ",")
    flags = ("--validation-split", 0.2)
    wanted = {n: learnt(tmp_path, tmp_path / "a.csv", None, *flags, ranks=n) for n in (None, 3, 4)}
    assert len({fingerprint for _, fingerprint in wanted.values()}) == 1
    pick = random.Random(0).choice
    for name in every_storage(tmp_path, x, rng):
        ranks = pick([None, 3, 4, 4])
        assert learnt(tmp_path, name, None, *flags, ranks=ranks) == wanted[ranks], name
    small = (*flags, "--max-data-memory", "256K")
    assert learnt(tmp_path, name, None, *small, ranks=4)[1] == wanted[4][1]


@pytest.mark.parametrize("first_inexact", [None, 0, 700])
def test_a_table_is_read_alike_whether_or_not_floats_hold_it(tmp_path, first_inexact):
    x = np.random.default_rng(3).integers(0, 64, (1000, 10)) / 4
    x[::9, 2], x[:, -1] = np.nan, np.arange(1000) % 3
    x[:, 0] += 2**20
    if first_inexact is not None:
        x[first_inexact:, 0] += 0.01  # As floats, these would lose it.
    np.savetxt(tmp_path / "a.csv", x, "%.17g", ",")
    for flags in (("--validation-split", 0.2), ("--ignore-columns", "2,5,6")):
        wanted = learnt(tmp_path, tmp_path / "a.csv", None, *flags)
        assert learnt(tmp_path, saved(tmp_path / "x.npy", x), None, *flags) == wanted


def test_a_fault_that_one_worker_meets_ends_them_all(tmp_path):
    x = np.random.default_rng(0).normal(size=(4000, 200))
    name = in_hdf5(tmp_path / "a.h5", "x", x, chunks=(1000, 200), compression=1)
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["x"].id.write_direct_chunk((2000, 0), b"not deflated")
    assert "cannot be read" in refusal(tmp_path, name, ranks=4)


def test_netcdf_fill_values_and_packing(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "a.nc"
    packed, y = rng.integers(-900, 900, (80, 3)), rng.integers(-900, 900, 80)
    packed[rng.random(packed.shape) < 0.1] = -32767
    packed[5, 1] = -1000
    x = np.where(packed <= -1000, np.nan, packed * 0.25 + 280)
    linear = ("--model", "linear")
    labels = saved(tmp_path / "y.npy", y * 0.5 - 3)
    wanted = learnt(tmp_path, saved(tmp_path / "x.npy", x), labels, *linear)

    packing = {"scale_factor": [0.25], "add_offset": np.float32(280)}
    packing |= {"_FillValue": np.int16(-32767), "missing_value": [-1001, -1000]}
    labels = in_hdf5(path, "y", y.astype("i2"), {"scale_factor": 0.5, "add_offset": -3})
    names = [
        in_hdf5(path, "packed", packed.astype(">i2"), packing),
        in_hdf5(path, "filled", np.nan_to_num(x, nan=-99.9).astype("f4"), {"_FillValue": -99.9}),
    ]
    for name in names:
        assert learnt(tmp_path, name, labels, *linear) == wanted


def test_gaps_in_images_take_their_channels_mean(tmp_path):
    x = np.random.default_rng(0).integers(0, 50, (30, 6, 6, 2)).astype("f4")
    labels = saved(tmp_path / "y.npy", np.arange(30) % 2)
    x[3, :2, :, 1] = x[3, 2:, :, 1].astype(float).mean()
    wanted = learnt(tmp_path, saved(tmp_path / "x.npy", x), labels)
    x[3, :2, :, 1] = -1
    name = in_hdf5(tmp_path / "a.h5", "x", x, {"_FillValue": -1})
    assert learnt(tmp_path, name, labels) == wanted
    said = train(tmp_path / "dry", "--data", name, "--labels", labels, "--dry-run").stderr
    assert re.search(r"missing values in images.*: 12\n", said)


def test_bytes_in_a_table_are_numbers(tmp_path):
    x = np.random.default_rng(0).integers(0, 2, (100, 9))
    labels = saved(tmp_path / "y.npy", x[:, 0])
    wanted = learnt(tmp_path, saved(tmp_path / "x.npy", x.astype("i1")), labels)
    assert learnt(tmp_path, in_hdf5(tmp_path / "a.h5", "x", x.astype(bool)), labels) == wanted
    assert learnt(tmp_path, saved(tmp_path / "x.npy", x.astype("u1")), labels) == wanted
    flags = ("--data", tmp_path / "x.npy", "--labels", labels, "--dry-run")
    assert "--bytes pixels" in train(tmp_path / "dry", *flags).stderr
    assert "9 byte features" in train(tmp_path / "dry", *flags, "--bytes", "pixels").stderr


def test_masks_are_not_taken_for_pixels_in_silence(tmp_path):
    x = np.random.default_rng(0).integers(0, 2, (100, 5, 5))
    labels = saved(tmp_path / "y.npy", x[:, 0, 0])
    wanted = learnt(tmp_path, saved(tmp_path / "x.npy", x.astype("f4")), labels)
    masks = saved(tmp_path / "x.npy", x.astype("u1"))
    assert learnt(tmp_path, masks, labels, "--bytes", "numbers") == wanted
    predict = command("predict", "--checkpoint", tmp_path / "run", "--data", masks)
    assert len(run(predict).stdout.split()) == 100
    flags = ("--data", masks, "--labels", labels, "--dry-run")
    assert "--bytes numbers" in train(tmp_path / "dry", *flags, ranks=3).stderr
    saved(masks, 255 * x.astype("u1"))
    assert "--bytes" not in train(tmp_path / "dry", *flags, ranks=3).stderr


@pytest.mark.parametrize("shape", [(60, 4), (60, 5, 5)])
def test_rows_whose_label_is_missing_can_be_skipped(tmp_path, shape):
    x, y = np.random.default_rng(0).normal(size=shape), np.arange(60) // 2 % 3.0
    files = saved(tmp_path / "x.npy", x[1::2]), saved(tmp_path / "y.npy", y[1::2])
    wanted = learnt(tmp_path, *files, ranks=3)
    y[::2] = np.nan
    files = saved(tmp_path / "x.npy", x), saved(tmp_path / "y.npy", y)
    assert "--skip-unlabelled" in refusal(tmp_path, files[0], "--labels", files[1], ranks=3)
    assert learnt(tmp_path, *files, "--skip-unlabelled", ranks=3) == wanted


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_archives(tmp_path, save, monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(9000, 30)), np.arange(9000) % 3
    wanted = learnt(tmp_path, saved(tmp_path / "x.npy", x), saved(tmp_path / "y.npy", y), ranks=3)
    path = tmp_path / "a.npz"
    for order, limit in (("C", zipfile.ZIP64_LIMIT), ("F", 1000)):
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)  # As if it were of gigabytes.
        save(path, y=y, x=np.asarray(x, order=order))
        assert learnt(tmp_path, f"{path}:x", f"{path}:y", ranks=3) == wanted
    assert '"x" or "y"' in refusal(tmp_path, path)
    path.write_bytes(path.read_bytes()[:-100])
    assert "cut off" in refusal(tmp_path, f"{path}:x")


@pytest.mark.parametrize("shape", [(4,), (5, 5)])
def test_globs_of_arrays_pair_with_globs_of_labels(tmp_path, shape):
    x, y = np.random.default_rng(0).normal(size=(90, *shape)), np.arange(90) % 4
    wanted = learnt(tmp_path, saved(tmp_path / "x.npy", x), saved(tmp_path / "y.npy", y))[1]
    for number, part in ((1, slice(31)), (10, slice(31, 50)), (2, slice(50, 90))):
        in_hdf5(tmp_path / f"s{number}.h5", "x", x[part])
        in_hdf5(tmp_path / f"s{number}.h5", "y", y[part])
        saved(tmp_path / f"y_{number}.npy", y[part])
    samples = f"{tmp_path}/s*.h5:/x"
    assert learnt(tmp_path, samples, f"{tmp_path}/s*.h5:/y")[1] == wanted
    assert learnt(tmp_path, samples, tmp_path / "y_*.npy", ranks=4)[1] == wanted
    predict = command("predict", "--checkpoint", tmp_path / "run", "--data")
    assert run([*predict, samples]).stdout == run([*predict, tmp_path / "x.npy"]).stdout
    assert "same wildcards" in refusal(tmp_path, samples, "--labels", tmp_path / "y.npy")
    (tmp_path / "y_10.npy").rename(tmp_path / "y_11.npy")
    assert "y_10.npy: No such file" in refusal(tmp_path, samples, "--labels", tmp_path / "y_*.npy")


def test_an_array_that_cannot_be_read_is_refused_with_the_cause(tmp_path):
    path, x = tmp_path / "a.mat", np.ones((4, 30))
    with h5py.File(path, "w", userblock_size=512) as file:
        file["in/x"], file["y"], file["words"] = x, x[:1], [b"a", b"b"]
        file.create_dataset("lzf", data=x, compression="lzf")
        file.create_dataset("unwritten", (10**12, 10), "f4", chunks=(100, 10))
        file.create_dataset("huge", (10**12, 10), "f4", chunks=(100, 10))[0] = 1
    assert "transposed" in refusal(tmp_path, f"{path}:/in/x", "--labels", f"{path}:/y")
    for name, words in {
        "": '"huge", "in"',
        ":/in/z": 'FILE:/in/DATASET, with "x"',
        ":/lzf": "the LZF filter",
        ":/words": "holds text",
        ":/unwritten": "none was ever written",
        ":/huge": "more than its memory",
    }.items():
        assert words in refusal(tmp_path, f"{path}{name}", "--dry-run")

    in_hdf5(tmp_path / "new.h5", "x", x)
    contents = bytearray((tmp_path / "new.h5").read_bytes())
    contents[8] = 9  # The version of its superblock.
    (tmp_path / "new.h5").write_bytes(contents)
    assert "newer HDF5" in refusal(tmp_path, f"{tmp_path}/new.h5:/x")
