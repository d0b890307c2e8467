"""Models that are large enough for slices, a server's threads and oneDNN."""

import os
import re
import signal

import h5py
import numpy as np
import pytest
from harness import (
    TOY,
    check_same_model,
    command,
    finish,
    freeze,
    needs_open_mpi_4,
    rank_pids,
    saved_step,
    started,
    state_bits,
    stored_config,
    table,
    train,
    wait_for,
    weights,
)

# 1.1 million parameters, which make five slices.
WIDE = ("--data", "synthetic:classification,rows=400,features=64,classes=3")
WIDE += ("--model", "mlp:1024,1024", "--batch", 8, "--lr", 1e-3, "--threads", 1, "--device", "cpu")


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (2, "--server-threads 3"),
        (4, "--servers 3 --shared-memory off --optimizer nesterov --l2 1e-3"),
        (3, "--servers 2 --compress bf16 --compress-replies fp16"),
        (4, "--servers 2 --group-size 2"),
    ],
)
@pytest.mark.parametrize("sync", ["async", "ssp"])
def test_slices_give_what_whole_pushes_do(tmp_path, ranks, flags, sync):
    """With one worker or group nothing is stale, and bsp takes each push whole."""
    flags = (*WIDE, "--steps", 6, *flags.split())
    train(tmp_path / "whole", *flags, "--sync", "bsp", "--server-threads", 1, ranks=ranks)
    train(tmp_path / "sliced", *flags, "--sync", sync, ranks=ranks)
    assert state_bits(tmp_path / "sliced") == state_bits(tmp_path / "whole")


def test_slices_are_clipped_by_the_whole_gradients_norm(tmp_path):
    flags = (*WIDE, "--steps", 6, "--optimizer", "sgd", "--lr", 1, "--clip-norm", 0.1)
    train(tmp_path / "whole", *flags, "--sync", "bsp", ranks=2)
    train(tmp_path / "sliced", *flags, ranks=2)
    check_same_model(tmp_path / "sliced", tmp_path / "whole")


def test_a_checkpoint_never_holds_part_of_a_push(tmp_path):
    """Every step shrinks the weights of a feature that is always zero by the same factor."""
    x = np.zeros((30, 2000), np.float32)
    x[:, 0] = 1
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", np.ones(30, np.float32))
    flags = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "y.npy", "--model", "mlp:600")
    flags += ("--task", "regression", "--standardise", "no", "--batch", 1, "--schedule", "constant")
    flags += ("--optimizer", "sgd", "--l2", 0.1, "--servers", 2, "--device", "cpu")
    train(tmp_path / "start", *flags, "--steps", 1, "--lr", 1e-30, ranks=5)
    flags += ("--lr", 0.01, "--steps", 400, "--checkpoint-every", 0.05, "--keep-checkpoints", 99)
    train(tmp_path / "run", *flags, ranks=5)
    start = weights(tmp_path / "start")["0.weight"][:, 1:]
    saved = list((tmp_path / "run/checkpoints").glob("*.h5"))
    assert len(saved) > 2
    for path in saved:
        with h5py.File(path) as file:
            shrunk = start * 0.999 ** file["progress"].attrs["steps"]
            np.testing.assert_allclose(file["model/0.weight"][:, 1:], shrunk, rtol=1e-4)


@needs_open_mpi_4
def test_a_run_outlives_a_worker_that_is_lost_among_its_slices(tmp_path):
    flags = (*WIDE, "--servers", 2, "--steps", 10**6, "--tolerate-failures", "--timeout", 3)
    flags += ("--checkpoint-every", 0.2, "--shared-memory", "off")
    with started(command("train", "--out", tmp_path, *flags, ranks=5)) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        pids = rank_pids(job)
        freeze(pids[3])
        frozen_at = saved_step(tmp_path)
        wait_for(lambda: saved_step(tmp_path) > frozen_at + 300)
        os.kill(pids[0], signal.SIGTERM)
        result = finish(job, None)
    assert [lost["worker"] for lost in result.summary["lost"]] == [1]
    assert all(np.isfinite(values).all() for values in weights(tmp_path).values())


@pytest.mark.parametrize("how", ["fp16", "bf16"])
def test_compressed_replies_halve_the_bytes_and_keep_exact_weights(tmp_path, how):
    flags = (*TOY, "--sync", "bsp", "--steps", 200, "--servers", 2)
    exact = train(tmp_path / "exact", *flags, ranks=4).summary
    rounded = train(tmp_path / how, *flags, "--compress-replies", how, ranks=4).summary
    assert exact["train_loss"] != rounded["train_loss"] == pytest.approx(exact["train_loss"], 0.02)
    pulled = [table(tmp_path / run, "train")["bytes_pulled"].sum() for run in ("exact", how)]
    assert pulled[0] == 2 * pulled[1]
    assert (weights(tmp_path / how)["0.weight"].view(np.uint32) & 0xFF).any()
    assert stored_config(tmp_path / how)["compress-replies"] == how


def test_a_table_refuses_compressed_replies(tmp_path):
    flags = ("--data", "synthetic:sparse", "--model", "fm:2", "--compress-replies", "bf16")
    assert "leave --compress-replies out" in train(tmp_path, *flags, status=2).error


def test_bf16_is_close_or_says_that_it_falls_back(tmp_path):
    flags = (*WIDE, "--batch", 200, "--steps", 3)
    exact = train(tmp_path / "fp32", *flags).summary["train_loss"]
    old = train(tmp_path / "old", *flags, "--math", "bf16", env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert re.search("falls back to fp32 for 1 worker: .* neither AMX nor AVX-512", old.stderr)
    assert old.summary["train_loss"] == pytest.approx(exact, rel=1e-3)
    here = train(tmp_path / "bf16", *flags, "--math", "bf16")
    assert (here.summary["train_loss"] == exact) == ("falls back" in here.stderr)
    assert here.summary["train_loss"] == pytest.approx(exact, rel=0.05)
