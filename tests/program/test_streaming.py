"""Data beyond --max-data-memory."""

import numpy as np
import pytest
from harness import (
    MPIEXEC,
    check_same_model,
    command,
    run,
    state_bits,
    train,
    weights,
    write_libsvm,
)

SMALL = ("--max-data-memory", "64K")
KINDS = {
    "floats": ("--data", "synthetic:classification,rows=3000", "--model", "mlp:8"),
    "bytes": ("--data", "synthetic:images,rows=1500,side=12", "--model", "softmax"),
    "sparse": ("--data", "synthetic:sparse,rows=3000", "--model", "logistic"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_pass_holds_every_row_once(tmp_path, kind):
    whole = (*KINDS[kind], "--batch", 3000, "--steps", 3, "--optimizer", "sgd", "--lr", 0.1)
    held = train(tmp_path / "held", *whole)
    streamed = train(tmp_path / "streamed", *whole, *SMALL)
    assert "streams from disk" in streamed.stderr and "streams" not in held.stderr
    check_same_model(tmp_path / "streamed", tmp_path / "held")
    assert streamed.summary["test_loss"] == pytest.approx(held.summary["test_loss"], rel=1e-4)


@pytest.mark.parametrize("form", ["dense", "table"])
def test_shuffled_batches_reach_each_row_once(tmp_path, form):
    """Each row has a feature of its own, whose weight counts the visits."""
    rows = 2000
    path = tmp_path / "a.svm"
    path.write_text("".join(f"{1 + i % 2} {i}:1\n" for i in range(rows)))
    flags = ("--model", "linear", "--no-bias", "--weights", form, "--optimizer", "sgd")
    flags += ("--lr", 25, "--schedule", "constant", "--warmup", 0, "--batch", 50, "--epochs", 1)
    for name, more in (("held", ()), ("streamed", SMALL)):
        train(tmp_path / name, "--data", path, *flags, *more)
    held, streamed = (
        run(command("predict", "--checkpoint", tmp_path / name, "--data", path, *more)).stdout
        for name, more in (("held", ()), ("streamed", SMALL))
    )
    assert streamed == held and len(held.split()) == rows


def test_a_file_sorted_by_label_is_shuffled(tmp_path):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(4), 2000)
    path = write_libsvm(tmp_path / "a.svm", rng.normal(size=(8000, 4)) + 2 * np.eye(4)[y], y)
    flags = ("--data", path, "--validation-split", 0.2, "--model", "softmax", "--epochs", 0.25)
    summary = train(tmp_path / "run", *flags, "--lr", 0.05, *SMALL).summary
    assert summary["test_accuracy"] > 0.78


def test_a_resumed_run_takes_up_its_place(tmp_path):
    flags = (*KINDS["floats"], *SMALL, "--sync", "bsp", "--schedule", "constant", "--warmup", 0)
    train(tmp_path / "whole", *flags, "--steps", 40, ranks=3)
    train(tmp_path / "parts", *flags, "--steps", 17, ranks=3)
    train(tmp_path / "parts", "--resume", "--steps", 40, ranks=3)
    assert state_bits(tmp_path / "parts") == state_bits(tmp_path / "whole")


def test_the_scratch_file_needs_a_folder_and_leaves_nothing(tmp_path):
    scratch, flags = tmp_path / "scratch", (*KINDS["floats"], *SMALL, "--steps", 1)
    # Only the rank is told, for Open MPI 5 would make the folder for its own files.
    argv = [MPIEXEC, "-n", "1", "env", f"TMPDIR={scratch}"]
    argv += command("train", "--out", tmp_path / "run", *flags)
    assert "TMPDIR" in run(argv, status=1).error
    scratch.mkdir()
    run(argv)
    assert weights(tmp_path / "run") and not list(scratch.glob("drover*"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("clients", "ranks"), [(2, None), (40, 3)])
def test_each_logical_client_streams_its_own_rows(tmp_path, kind, clients, ranks):
    """Only some take part in a round, so a row of another client's would change the model."""
    flags = (*KINDS[kind], "--clients", clients, "--partition", "dirichlet:1", "--select", "random")
    flags += ("--participants", clients // 2, "--overcommit", 1, "--sync", "bsp", "--batch", "all")
    flags += ("--steps", 4, "--optimizer", "sgd", "--lr", 0.1, "--validation-split", 0.1)
    train(tmp_path / "held", *flags, ranks=ranks)
    assert "streams from disk" in train(tmp_path / "streamed", *flags, *SMALL, ranks=ranks).stderr
    check_same_model(tmp_path / "streamed", tmp_path / "held")
