"""Parquet, folders of images, and volumes give what the same rows give in plainer files."""

import os
import shutil

import h5py
import numpy as np
import pytest
from harness import DROVER, check_same_model, command, run, state_bits, table_rows, train
from test_recommenders import write_csv
from test_targets import predict, saved

PYTHON = os.environ.get("DROVER_PYTHON", "python3")  # It has pyarrow and Pillow.
BRIEF = ("--steps", 12, "--batch", 16, "--sync", "bsp")

PARQUET = """
import datetime, decimal, numpy as np, pyarrow as pa, pyarrow.parquet as pq
rows = range(240)
x = np.random.default_rng(0).normal(size=240).round(3)
columns = dict(
    x=[None if r % 17 == 3 else v for r, v in zip(rows, x)],
    price=[decimal.Decimal(r % 13) / 4 for r in rows],
    shop=pa.array([("north", "south", "Köln", None)[r % 4] for r in rows]).dictionary_encode(),
    day=[datetime.datetime(2030, 1, 1) + datetime.timedelta(hours=7 * r) for r in rows],
    user=[2**62 + r % 9 for r in rows],
    tags=[list("abc"[: r % 4]) for r in rows],
    label=[("no", "yes")[int(v > 0)] for v in x],
)
table = pa.table(columns)
def cell(v):
    return "" if v is None else "|".join(v) if isinstance(v, list) else str(v)
with open("a.csv", "w") as file:
    for row in [table.column_names, *(each.values() for each in table.to_pylist())]:
        print(*map(cell, row), sep=",", file=file)
pq.write_table(table, "one.parquet", compression="zstd")
table = table.append_column("__index_level_0__", pa.array(rows))
table = table.append_column("blob", pa.array([{"a": 1}] * 240))
pq.write_table(table, "groups.parquet", row_group_size=20)

# Whoever reads that column fails.
with open("groups.parquet", "r+b") as file:
    meta = pq.read_metadata("groups.parquet")
    for group in range(meta.num_row_groups):
        blob = meta.row_group(group).column(meta.num_columns - 1)
        file.seek(blob.dictionary_page_offset)
        file.write(b"\\xff" * blob.total_compressed_size)
"""
KEYED = ("--id-columns", "user,tags", "--model", "fm:2")


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    run([PYTHON, "-c", PARQUET], cwd=folder)
    return folder


def test_parquet_gives_the_model_and_predictions_that_csv_does(tmp_path, tables):
    for name in ("a.csv", "one.parquet"):
        train(
            tmp_path / name, "--data", tables / name, *KEYED, *BRIEF, "--test-split", 0.2, ranks=3
        )
    assert table_rows(tmp_path / "one.parquet") == table_rows(tmp_path / "a.csv")
    printed = {
        predict(tmp_path / "a.csv", tables / name, "--keep-columns", "user", ranks=2).stdout
        for name in ("a.csv", "one.parquet", "groups.parquet")
    }
    assert len(printed) == 1 and printed.pop().startswith(f"{2**62}\t")


@pytest.mark.parametrize("ranks", [3, 6])
def test_row_groups_are_dealt_and_only_the_columns_used_are_read(tmp_path, tables, ranks):
    flags = (
        "--batch",
        "all",
        "--steps",
        5,
        "--sync",
        "bsp",
        "--model",
        "mlp:4",
        "--optimizer",
        "sgd",
        "--ignore-columns",
    )
    train(tmp_path / "csv", "--data", tables / "a.csv", *flags, "user,tags")
    train(
        tmp_path / "run", "--data", tables / "groups.parquet", *flags, "user,tags,blob", ranks=ranks
    )
    check_same_model(tmp_path / "run", tmp_path / "csv")


def test_parquet_that_cannot_be_read_says_why(tmp_path, tables):
    def error(data, *flags):
        return train(tmp_path / "run", "--data", data, *flags, status=2).error

    assert "column 'tags' holds list" in error(tables / "one.parquet")
    assert "not a whole Parquet file" in error(tables / "groups.parquet", *KEYED)
    (tmp_path / "cut.parquet").write_bytes((tables / "one.parquet").read_bytes()[:-100])
    assert "not a whole Parquet file" in error(tmp_path / "cut.parquet")
    alone = shutil.copy(DROVER, tmp_path)
    assert (
        "pip install pyarrow"
        in run([alone, "train", "--data", tables / "one.parquet", "--dry-run"], 2).error
    )


IMAGES = """
import numpy as np, pathlib
from PIL import Image
random = np.random.default_rng(0)
for split, count in (("train", 12), ("val", 4)):
    found = []
    for name in ("cat", "dog"):
        (folder := pathlib.Path("pets", split, name)).mkdir(parents=True)
        for i in range(count):
            image = Image.fromarray(random.integers(0, 256, (12, 8, 3), np.uint8))
            mode, end = "L.png RGB.JPG RGBA.png P.png RGB.ppm L.jpeg".split()[i % 6].split(".")
            image.convert(mode).save(folder / f"{i:02}.{end}")
            found.append(np.array(Image.open(folder / f"{i:02}.{end}").convert("RGB")))
        (folder / "._00.png").write_text("a resource fork")
        (folder / "Thumbs.db").write_text("")
    np.save(f"{split}-x.npy", found)
    small = np.reshape(found, (-1, 4, 3, 8, 3)).mean(2)
    np.save(f"{split}-small.npy", small.round().astype(np.uint8))
    np.save(f"{split}-y.npy", np.repeat([0, 1], count))
Image.new("RGB", (5, 7)).save("odd.png")
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    run([PYTHON, "-c", IMAGES], cwd=folder)
    return folder


@pytest.mark.parametrize(("array", "flags"), [("x", ()), ("small", ("--image-size", "4x8"))])
def test_a_folder_of_images_is_the_array_that_pillow_reads(tmp_path, images, array, flags):
    common = ("--model", "conv:2:3", *BRIEF)
    got = train(tmp_path / "folder", "--data", images / "pets", *flags, *common, ranks=3).summary
    named = (
        "--data",
        f"train-{array}.npy",
        "--labels",
        "train-y.npy",
        "--test",
        f"val-{array}.npy",
    )
    want = train(
        tmp_path / "array", *named, "--test-labels", "val-y.npy", *common, ranks=3, cwd=images
    ).summary
    check_same_model(tmp_path / "folder", tmp_path / "array")
    assert got["test_loss"] == pytest.approx(want["test_loss"], rel=1e-4)

    lines = predict(
        tmp_path / "folder", images / "pets/val/dog", "--keep-columns", "file", ranks=2
    ).stdout.splitlines()
    classes = predict(tmp_path / "folder", images / f"val-{array}.npy").stdout.split()[4:]
    assert lines == [
        f"{path}\t{name}"
        for path, name in zip(sorted((images / "pets/val/dog").glob("0*")), classes)
    ]


@pytest.mark.parametrize(
    ("name", "source", "cut", "says"),
    [
        ("train/dog/z.png", "odd.png", None, "add --image-size 12x8"),
        ("train/dog/z.png", "pets/train/cat/02.png", -30, "cannot be read as an image"),
        ("train/dog/z.jpg", "pets/train/cat/01.JPG", -30, "cannot be read as an image"),
        ("train/dog/z.webp", "odd.png", None, "convert it"),
        ("train/z.png", "odd.png", None, "it has no class"),
        ("val/bird/z.png", "pets/train/cat/02.png", None, '"bird" is not among'),
    ],
)
def test_a_bad_image_is_named(tmp_path, images, name, source, cut, says):
    pets = shutil.copytree(images / "pets", tmp_path / "pets")
    (pets / name).parent.mkdir(exist_ok=True)
    (pets / name).write_bytes((images / source).read_bytes()[:cut])
    error = train(tmp_path / "run", "--data", pets, ranks=3, status=2).error
    assert name in error and says in error


def test_the_slices_of_a_volume_are_channels(tmp_path):
    first = np.random.default_rng(0).normal(size=(40, 2, 2, 5, 6)).astype(np.float32)
    last = np.moveaxis(first, 1, -1)
    y, *forms = saved(
        tmp_path,
        y=np.arange(40) % 2,
        flat=first.reshape(40, 4, 5, 6),
        first=first,
        last=last.copy(),
        fortran=np.asfortranarray(last),
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=last, chunks=(7, 1, 3, 4, 1))
    for number, data in enumerate([*forms, tmp_path / "a.h5:/x"]):
        train(
            tmp_path / str(number),
            "--data",
            data,
            "--labels",
            y,
            "--model",
            "conv:2:3",
            *BRIEF,
            ranks=3,
        )
        assert state_bits(tmp_path / str(number)) == state_bits(tmp_path / "0")


def test_a_schema_does_not_depend_on_who_saw_which_rows(tmp_path):
    rows = range(3000)
    data = write_csv(
        tmp_path / "a.csv",
        rare=["odd" if row == 1234 else "usual" for row in rows],
        many=[
            f"u{row % 1100}" for row in rows
        ],  # Too many for words, though not on any one worker.
        hexes=[f"{row % 256:x}" for row in rows],
        target=[row % 7 / 2 for row in rows],
    )
    for ranks in (2, 5):
        train(
            tmp_path / str(ranks),
            "--data",
            data,
            "--model",
            "linear",
            "--batch",
            "all",
            "--steps",
            1,
            "--sync",
            "bsp",
            ranks=ranks,
        )
    schemas = set()
    for ranks in (2, 5):
        with h5py.File(tmp_path / f"{ranks}/checkpoint.h5") as file:
            schemas.add((file["data"].attrs["schema"], file["data"].attrs["fingerprint"]))
    assert len(schemas) == 1
    argv = command("evaluate", "--checkpoint", tmp_path / "5", "--data", data)
    assert "never saw" not in run(argv).stderr
