"""Under mpirun, bad input gives one message, and every rank leaves."""

import gzip
import json

import numpy as np
import pytest
from harness import TOY, saved_step, train, weights, write_idx, write_libsvm

ROWS = "".join(f"{i % 2} 1:{i} 2:0.5\n" for i in range(3000)).encode()


def refusal(tmp_path, *flags, ranks=4):
    result = train(tmp_path / "run", *flags, ranks=ranks, status=2)
    assert result.stdout == "" and not (tmp_path / "run").exists()
    return result.error


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "data: No such file"),
        (b"", "data: the file is empty"),
        (gzip.compress(ROWS)[:-20], "data: the gzip data is cut off"),
        (gzip.compress(ROWS)[:-8] + bytes(8), "data: the gzip data is damaged"),
        (ROWS + b"1 12:0,5\n0 x\n", 'data:3001: "12:0,5" is not index:value'),
        (b"1\n0\n", "labels but no features"),
        (b"1 \x1b[2J:1\n", r'"\x1b[2J:1"'),
    ],
    ids=["missing", "empty", "cut", "damaged", "malformed", "featureless", "escapes"],
)
def test_a_bad_file(tmp_path, contents, message):
    if contents is not None:
        (tmp_path / "data").write_bytes(contents)
    assert message in refusal(tmp_path, "--data", tmp_path / "data")


def test_bad_idx_folders(tmp_path):
    assert "no IDX file like train-images" in refusal(tmp_path, "--data", tmp_path)
    images = write_idx(tmp_path / "train-images-idx3-ubyte", np.ones((9, 4, 4)))
    assert "name them with --labels" in refusal(tmp_path, "--data", tmp_path)
    write_idx(tmp_path / "train-labels-idx1-ubyte", np.arange(9) % 2)
    assert "but the training data has 1x4x4" in refusal(
        tmp_path, "--data", tmp_path, "--test", TOY[1]
    )
    images.write_bytes(images.read_bytes()[:-20])
    assert "cut off after 7 of its 9 rows" in refusal(tmp_path, "--data", tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--epoch", 3), "did you mean --epochs?"),
        (("--servers", 4), "leaves no worker among 4 ranks"),
        (("--model", "mlp:9000000,9000000"), "the model is too large for memory"),
        (("--data", "synthetic:images,rows=1000000000000"), "which is more than its memory"),
        (("--out", "/dev/null/run"), "/dev/null is not a folder"),
        (("--out", "/proc/drover"), "cannot write to --out /proc/drover"),
    ],
)
def test_a_job_that_cannot_run(tmp_path, flags, message):
    assert message in refusal(tmp_path, *TOY, *flags)


@pytest.mark.parametrize("sync", ["async", "bsp"])
def test_a_gradient_that_is_not_finite_is_never_applied(tmp_path, sync):
    x = np.ones((8, 1))
    x[5] = 3e38  # A row of worker 1.
    data = write_libsvm(tmp_path / "data", x, 100 + np.arange(8))
    out = tmp_path / "run"
    flags = ("--data", data, "--model", "linear", "--standardise", "no")
    flags += ("--servers", 2, "--sync", sync)
    result = train(out, *flags, ranks=4, status=1)
    assert "the gradient of worker 1 (rank 3 on " in result.error and " at step " in result.error
    assert "The last good checkpoint, of step 0" in result.error
    assert result.summary == json.loads((out / "summary.json").read_text())
    assert result.summary["status"] == "failed"
    assert all(np.isfinite(w).all() for w in weights(out).values())


def test_a_huge_but_finite_gradient_is_clipped(tmp_path):
    data = write_libsvm(tmp_path / "data", [[1e20], [-1e20]], [1, 0])
    flags = ("--data", data, "--model", "logistic", "--clip-norm", 1, "--steps", 3)
    assert train(tmp_path / "run", *flags).summary["train_loss"] == 0


def test_a_run_that_diverges_keeps_its_last_checkpoint_and_resumes_from_it(tmp_path):
    flags = ("--data", "synthetic:regression,rows=300", "--model", "linear", "--optimizer", "sgd")
    train(tmp_path, *flags, "--steps", 40, ranks=3)
    good = (tmp_path / "checkpoint.h5").read_bytes()
    for lr, steps in ((1000, 400), (1e39, 41), (1e30, 41)):
        error = train(tmp_path, "--resume", "--steps", steps, "--lr", lr, ranks=3, status=1).error
        assert (
            ("not finite" in error or "diverged" in error)
            and "lower --lr" in error
            and "of step 40" in error
        )
        assert (tmp_path / "checkpoint.h5").read_bytes() == good
    train(tmp_path, "--resume", "--steps", 80, ranks=3)
    assert saved_step(tmp_path) == 80
