"""drover predict and the confusion matrix, against NumPy on the checkpoint's own weights."""

import csv
import re

import h5py
import numpy as np
import pytest
from harness import ROOT, command, run, train, weights, write_libsvm
from test_reading import NAMES, animals, save

CLASSES = ["cat", "dog", "élan"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    train(out, "--data", save(out / "a.csv", animals()), "--model", "softmax", "--steps", 30)
    return out


def predict(model, data, *flags, ranks=None, status=0):
    argv = command("predict", "--checkpoint", model, "--data", data, *flags, ranks=ranks)
    return run(argv, status)


def probabilities(model, rows):
    snippet = re.findall(r"```python\n(.*?)```", (ROOT / "docs/files.md").read_text(), re.S)[1]
    manual = {}
    exec(snippet.replace("runs/iris", str(model)), manual)
    x = np.array([manual["encode"](dict(zip(NAMES, row))) for row in rows])
    bias, weight = (values for _, values in sorted(weights(model).items()))
    odds = np.exp(x @ weight.T + bias)
    return odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("ranks", [None, 3])
def test_answers_come_in_input_order(tmp_path, model, ranks):
    rows = animals(601, seed=1)
    rows[0][2] = "a colour that training never saw"
    wanted = probabilities(model, rows)
    path = save(tmp_path / "new.csv", rows)
    labels = predict(model, path, ranks=ranks).stdout.splitlines()
    assert labels == [CLASSES[k] for k in wanted.argmax(axis=1)]
    lines = predict(model, path, "--probabilities", ranks=ranks).stdout.splitlines()
    np.testing.assert_allclose(np.loadtxt(lines), wanted, atol=1e-5)


def test_columns_are_matched_by_name(tmp_path, model):
    rows = animals(30, seed=1)
    wanted = predict(model, save(tmp_path / "a.csv", rows), "--probabilities").stdout
    turned = save(tmp_path / "b.csv", [[7, *row[3::-1]] for row in rows], ["id", *NAMES[3::-1]])
    bare = save(tmp_path / "c.csv", [row[:4] for row in rows], None)
    for path in (turned, bare):
        assert predict(model, path, "--probabilities").stdout == wanted
    short = save(tmp_path / "d.csv", [row[1:] for row in rows], NAMES[1:])
    assert 'lacks "length"' in predict(model, short, status=2).error


def test_csv_and_hdf5(tmp_path, model):
    rows = animals(30, seed=1)
    path, wanted = save(tmp_path / "a.csv", rows), probabilities(model, rows)
    labels = [CLASSES[k] for k in wanted.argmax(axis=1)]
    for name in ("out.csv", "out.h5"):
        predict(model, path, "--probabilities", "--out", tmp_path / name)
    with open(tmp_path / "out.csv", encoding="utf-8") as file:
        written = list(csv.DictReader(file))
    assert [row["prediction"] for row in written] == labels
    np.testing.assert_allclose([float(row["p_dog"]) for row in written], wanted[:, 1], atol=1e-5)
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(file["predictions"].asstr()) == labels
        assert list(file["classes"].asstr()) == CLASSES
        np.testing.assert_allclose(file["probabilities"], wanted, atol=1e-5)
    before = path.read_bytes()
    assert "--overwrite" in predict(model, path, "--out", path, status=2).error
    assert path.read_bytes() == before


def test_a_label_is_never_a_formula(tmp_path):
    path = save(tmp_path / "a.csv", [[i, "=1+1" if i < 9 else "@x"] for i in range(18)], "xy")
    train(tmp_path / "run", "--data", path, "--model", "logistic")
    predict(tmp_path / "run", path, "--out", tmp_path / "out.csv")
    with open(tmp_path / "out.csv") as file:
        assert {row["prediction"] for row in csv.DictReader(file)} == {"'=1+1", "'@x"}


def test_a_target_comes_back_in_its_own_units(tmp_path):
    path = save(tmp_path / "a.csv", [[i, 5000.5 + 30 * i] for i in range(50)], "xy")
    train(tmp_path / "run", "--data", path, "--model", "linear")
    new = save(tmp_path / "b.csv", [[10], [20]], "x")
    answers = np.loadtxt(predict(tmp_path / "run", new).stdout.splitlines())
    np.testing.assert_allclose(answers, [5300.5, 5600.5], atol=2)


@pytest.mark.parametrize("form", ["dense", "table"])
def test_libsvm_rows_with_or_without_labels(tmp_path, form):
    path = write_libsvm(tmp_path / "a.svm", np.eye(2)[[0, 1] * 20], [-1, 7] * 20)
    train(tmp_path / "run", "--data", path, "--model", "logistic", "--weights", form)
    (tmp_path / "b.svm").write_text("1:1 900:1\n0:1\n99 1:2\n")
    assert predict(tmp_path / "run", tmp_path / "b.svm").stdout == "7\n-1\n7\n"


def test_the_confusion_matrix(tmp_path, model):
    rows = animals(200, seed=2)
    for row in rows[:20]:
        row[4] = "dog"
    wanted = np.zeros((3, 3), int)
    np.add.at(
        wanted, ([CLASSES.index(r[4]) for r in rows], probabilities(model, rows).argmax(1)), 1
    )
    flags = ("--checkpoint", model, "--data", save(tmp_path / "a.csv", rows))
    summary = run(command("evaluate", *flags, ranks=2)).summary
    assert (summary["classes"], summary["confusion"]) == (CLASSES, wanted.tolist())
