"""Users' own files. However one is saved, it must train the same model, bit for bit."""

import csv
import gzip
import io
import json
import random

import h5py
import numpy as np
import pytest
from harness import command, run, state_bits, train, weights, write_libsvm

QUICK = ("--model", "softmax", "--steps", 6, "--batch", 16)
NAMES = ["length", "mass", "colour", "count", "species"]


def animals(count=60, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(0, 3, count)
    return [
        [
            round(k + rng.normal(0, 0.2), 2),
            round(1500 + 400 * k + rng.normal(0, 90), 1),
            str(rng.choice(["grün", "red, dark", 'so-called "blue"'])),
            int(rng.integers(0, 50)),
            ["cat", "dog", "élan"][k],
        ]
        for k in kinds
    ]


def save(path, rows, names=NAMES, *, decimal=".", encoding="utf-8", above="", gap=0, **dialect):
    text = io.StringIO()
    text.write(above)
    writer = csv.writer(text, **{"lineterminator": "\n"} | dialect)
    for number, row in enumerate(([names] if names else []) + rows):
        writer.writerow(str(x).replace(".", decimal) if isinstance(x, float) else x for x in row)
        if gap and number % gap == gap - 1:
            writer.writerow([""] * len(row) if number % 2 else [])
    contents = text.getvalue().encode(encoding)
    path.write_bytes(gzip.compress(contents) if path.suffix == ".gz" else contents)
    return path


def learnt(tmp_path, data, *flags, **options):
    train(tmp_path / "run", "--overwrite", "--data", data, *QUICK, *flags, **options)
    return state_bits(tmp_path / "run")


def refusal(tmp_path, data, *flags):
    return train(tmp_path / "refused", "--data", data, *flags, status=2).error


def schema(out):
    with h5py.File(out / "checkpoint.h5") as file:
        return json.loads(file["data"].attrs["schema"])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return learnt(folder, save(folder / "a.csv", animals()))


@pytest.mark.parametrize("seed", range(24))
def test_any_way_of_saving_gives_the_clean_result(tmp_path, clean, seed):
    pick = random.Random(seed).choice
    delimiter, end = pick(",;\t"), pick(["\n", "\r\n", "\r"])
    path = save(
        tmp_path / pick(["a.csv", "a.txt", "a", "a.gz"]),
        animals(),
        pick([NAMES, NAMES, None]),
        decimal=pick(".,"),
        encoding=pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        above=pick(["", f"Animals of 2025{end}{end}", f"# a comment{end}"]),
        gap=pick([0, 7]),
        delimiter=delimiter,
        lineterminator=end,
        quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    assert learnt(tmp_path, path) == clean


def test_columns_are_standardised_and_one_hot(tmp_path):
    rows = animals()
    rows[3][0], rows[4][1], rows[5][3], rows[6][2] = "", "NA", "inf", "?"
    result = train(tmp_path / "csv", "--data", save(tmp_path / "a.csv", rows), *QUICK)
    for understood in ("60 training rows", "5 columns", '"species"', "cat, dog, élan", "4 missing"):
        assert understood in result.stderr

    def standard(column):
        x = np.array([r[column] if not isinstance(r[column], str) else np.nan for r in rows])
        return np.nan_to_num((x - np.nanmean(x)) / np.nanstd(x))[:, None]

    colours = sorted({row[2] for row in rows} - {"?"})
    one_hot = np.array([[row[2] == colour for colour in colours] for row in rows])
    x = np.hstack([standard(0), standard(1), one_hot, standard(3)])
    y = [["cat", "dog", "élan"].index(row[4]) for row in rows]
    train(tmp_path / "svm", "--data", write_libsvm(tmp_path / "a.svm", x, y), *QUICK)
    for name, values in weights(tmp_path / "svm").items():
        np.testing.assert_allclose(weights(tmp_path / "csv")[name], values, atol=1e-4)


def test_the_schema_is_the_same_on_any_ranks_and_files(tmp_path):
    rows = animals()
    learnt(tmp_path, save(tmp_path / "a.csv", rows))
    alone = schema(tmp_path / "run")
    save(tmp_path / "part0.csv", rows[:20])
    save(tmp_path / "part1.csv", [row[::-1] for row in rows[20:]], NAMES[::-1], delimiter=";")
    learnt(tmp_path, tmp_path / "part*.csv", ranks=4)
    assert schema(tmp_path / "run") == alone


def test_flags_name_the_columns(tmp_path, clean):
    rows = [[row[4], f"id-{i}", *row[:4]] for i, row in enumerate(animals())]
    path = save(tmp_path / "a.csv", rows, ["species", "tag", *NAMES[:4]])
    assert "--ignore-columns" in refusal(tmp_path, path, "--label-column", "species")
    assert 'did you mean "species"' in refusal(tmp_path, path, "--label-column", "specie")
    assert learnt(tmp_path, path, "--label-column", "species", "--ignore-columns", "tag") == clean
    assert learnt(tmp_path, path, "--label-column", 1, "--ignore-columns", 2) == clean


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b,y\n1,2,0\n3,4\n5,6,1\n", ["a.csv:3", "2 cells"]),
        ("a,b,y\n1,2,0\n3,x4,1\n5,6,1\n", ["a.csv:3", '"x4" in "b"']),
        ('a,b,y\n1,2,0\n3,"4,1\n5,6,1\n', ["a.csv:3", "quote"]),
        ("a;b;y\n1,250;2;0\n3,500;4;1\n", ["a.csv:2", "column 1", "--decimal"]),
        ("a,a,y\n1,2,0\n3,4,1\n", ["a.csv:1", "two columns"]),
        ("a,b,y\n1,2,0\n3,4,\n5,6,1\n", ["a.csv:3", '"y"']),
        ("a,y\n1,cat\n2,dog\n3,Cat.\n", ['"Cat." and "cat"', "--text-columns"]),
        ("a,y\n1,\u00e9t\u00e9\n2,e\u0301te\u0301\n", ["holds both"]),
        ("a,b,y\n1,0,7\n2,1,7\n", ['"y"', "--label-column"]),
        ("a,b,y\n", ["no rows"]),
        ("a,b,y\n1,2,0\n3,4,1\nTotal,6,1\n", ["a.csv:4", "totals"]),
        (("1," * 2_000_000 + "1\n") * 2, ["a.csv:1", "at most"]),
    ],
    ids=range(12),
)
def test_a_bad_table_is_refused_at_its_place(tmp_path, text, words):
    (tmp_path / "a.csv").write_text(text)
    error = refusal(tmp_path, tmp_path / "a.csv")
    assert all(word in error for word in words), error


def test_task_overrules_the_labels(tmp_path):
    path = save(tmp_path / "a.csv", [[row[0], row[3] % 3] for row in animals()], ["x", "y"])
    for task, words in (("auto", "3 classes"), ("regression", "a numeric target")):
        assert words in train(tmp_path, "--data", path, "--task", task, "--dry-run").stderr


@pytest.mark.parametrize("seed", range(10))
def test_arrays_of_any_type_and_layout_are_the_table(tmp_path, seed):
    rng, pick = np.random.default_rng(seed), random.Random(seed).choice
    x, y = rng.integers(0, 100, (50, 4)), rng.integers(0, 3, 50)
    wanted = learnt(tmp_path, save(tmp_path / "a.csv", np.c_[x, y].tolist(), list("abcdy")))
    types = ["<f2", "<f4", ">f8", "i1", "<i2", ">i4", "<u8", "<u2"]
    x, y = x.astype(pick(types), order=pick("CF")), y.astype(pick(types))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y.reshape(pick([(-1,), (-1, 1)])))
    assert learnt(tmp_path, tmp_path / "x.npy", "--labels", tmp_path / "y.npy") == wanted
    with h5py.File(tmp_path / "a.h5", "w") as file:
        storage = pick([{}, {"chunks": (7, 3)}, {"compression": "gzip", "shuffle": True}])
        file.create_dataset("in/x", data=x, **storage)
        file["y"] = y
    assert learnt(tmp_path, f"{tmp_path}/a.h5:/in/x", "--labels", f"{tmp_path}/a.h5:/y") == wanted


def test_images_with_channels_first_or_last(tmp_path):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (20, 8, 8, 3), dtype=np.uint8)
    np.save(tmp_path / "y.npy", np.arange(20) % 2)
    models = []
    for array in (images, images.transpose(0, 3, 1, 2).copy()):
        np.save(tmp_path / "x.npy", array)
        models.append(learnt(tmp_path, tmp_path / "x.npy", "--labels", tmp_path / "y.npy"))
    assert models[0] == models[1]


def test_bad_arrays_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((5, 2)))
    np.save(tmp_path / "y.npy", np.arange(4))
    assert "4 labels" in refusal(tmp_path, tmp_path / "x.npy", "--labels", tmp_path / "y.npy")
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-9])
    assert "cut off" in refusal(tmp_path, tmp_path / "cut.npy")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["images"] = np.ones((5, 2))
    assert '"images"' in refusal(tmp_path, f"{tmp_path}/a.h5:/x")


def test_defaults_fit_a_small_unscaled_regression(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3)) * [1e-3, 1, 1e4] + [0, 50, 1e6]
    y = x @ [2e5, 100, 0.03] + rng.normal(0, 100, 200)
    path = save(tmp_path / "a.csv", np.c_[x, y].tolist(), list("abcy"))
    best = np.linalg.lstsq(np.c_[x - x.mean(0), np.ones(200)], y, rcond=None)[1][0] / 200
    summary = train(tmp_path / "run", "--data", path, "--test", path, "--model", "linear").summary
    assert best * 0.999 < 2 * summary["test_loss"] < best * 1.05


def test_the_validation_split_does_not_depend_on_the_ranks(tmp_path):
    flags = ("--data", save(tmp_path / "a.csv", animals(400)), "--validation-split", 0.25)
    flags += ("--model", "softmax", "--steps", 1, "--lr", 0, "--overwrite")
    alone, four = (train(tmp_path / "run", *flags, ranks=n).summary for n in (None, 4))
    assert alone["test_loss"] == pytest.approx(four["test_loss"], rel=1e-5)
    assert 70 < 400 - alone["samples"] / alone["epochs"] < 130


def test_patience_stops_a_run_that_overfits(tmp_path):
    flags = ("--data", "synthetic:classification,rows=200,noise=6", "--epochs", 300)
    summary = train(tmp_path, *flags, "--patience", 3, "--eval-every", 1).summary
    assert summary["epochs"] < 50
    best = run(command("evaluate", "--checkpoint", tmp_path / "best.h5", *flags[:2])).summary
    assert best["steps"] < summary["steps"]


def test_rows_kept_from_the_census_equal_rows_read_again(tmp_path):
    rows = animals(200)
    rows[3][0], rows[4][2] = "", "NA"
    path = save(tmp_path / "a.csv", rows, encoding="cp1252")
    kept = learnt(tmp_path, path)
    assert learnt(tmp_path, path, "--partition", "files") == kept
