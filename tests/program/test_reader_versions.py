"""Runs that were trained with version 1 of the readers keep its reading of their files.

Each fixture is a run of Drover 0.1.0, of 4 steps on one of these files: its checkpoint, its
predictions, and its predictions once it was resumed to 8 steps."""

import shutil

import h5py
import numpy as np
import pytest
from harness import ROOT, command, run, train

FIXTURES = ROOT / "tests" / "fixtures" / "reader-version-1"
X = (np.arange(150) * 37 % 101).reshape(50, 3)
FLAGS = ("--model", "linear", "--batch", 10, "--schedule", "constant", "--warmup", 0, "--lr", 0.05)


def packed(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file["x"] = X.astype("i2")
        file["x"].attrs.update({"scale_factor": 0.01, "add_offset": 280, "_FillValue": 37})
    return [f"{folder}/a.h5:/x"]


def short_header(folder):
    np.savetxt(folder / "a.txt", np.c_[1:51, X], "%d", header="target a b", comments="")
    return [folder / "a.txt"]


def code_first(folder):
    np.savetxt(folder / "a.txt", np.c_[X[:, 0] % 3, X], "%d", header="code target a b")
    return [folder / "a.txt"]


def small_bytes(folder):
    np.save(folder / "x.npy", X.astype("u1"))
    np.save(folder / "y.npy", X[:, 0] / 100)
    return [folder / "x.npy", "--labels", folder / "y.npy"]


FILES = [packed, short_header, code_first, small_bytes]


def predictions(out, data):
    text = run(command("predict", "--checkpoint", out, "--data", data[0])).stdout
    return np.array(text.split(), float)


@pytest.mark.parametrize("write", FILES)
def test_an_old_run_predicts_and_resumes_as_it_did(tmp_path, write):
    data, out = write(tmp_path), tmp_path / "run"
    out.mkdir()
    shutil.copyfile(FIXTURES / f"{write.__name__}.h5", out / "checkpoint.h5")
    before, after = np.loadtxt(FIXTURES / f"{write.__name__}.txt")
    np.testing.assert_allclose(predictions(out, data), before, rtol=1e-4, atol=1e-5)
    for steps in (6, 8):
        train(out, "--resume", "--data", *data, "--steps", steps)
    np.testing.assert_allclose(predictions(out, data), after, rtol=1e-4, atol=1e-5)

    train(tmp_path / "new", "--data", *data, *FLAGS, "--steps", 8)
    assert not np.allclose(predictions(tmp_path / "new", data), after, rtol=1e-3)
