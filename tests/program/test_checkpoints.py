"""What a run folder keeps, and what it survives."""

import os
import random
import re
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from harness import (
    TOY,
    command,
    datasets,
    finish,
    freeze,
    impala,
    run,
    saved_step,
    started,
    state_bits,
    table,
    table_rows,
    train,
    wait_for,
    weights,
    write_libsvm,
)

ENDLESS = (*TOY, "--epochs", 1e7, "--checkpoint-every", 0.05)
TABLE = ("--data", "synthetic:sparse,rows=900,features=5000", "--model", "fm:3")
POLE = ("--env", "cartpole", "--device", "cpu")


def kept_steps(out):
    return sorted(int(path.stem[5:]) for path in out.glob("checkpoints/*.h5"))


def train_in_stages(out, *flags, job=train):
    for steps in (10, 20, 30, 40):
        job(out, *flags, "--steps", steps, "--resume")


def test_the_last_few_are_kept_and_overwrite_clears_them(tmp_path):
    train_in_stages(tmp_path, *TOY)
    assert kept_steps(tmp_path) == [20, 30, 40]
    train(tmp_path, "--resume", "--steps", 50, "--keep-checkpoints", 1)
    assert kept_steps(tmp_path) == [50]
    assert train(tmp_path, *TOY, "--steps", 5, "--overwrite").summary["best_step"] <= 5
    assert kept_steps(tmp_path) == [0, 5]


def test_the_best_is_the_best_evaluation_of_all_launches(tmp_path):
    flags = (*TOY, "--model", "mlp:200", "--lr", 0.02, "--schedule", "constant", "--batch", 20)
    for epochs in (15, 30):
        summary = train(tmp_path, *flags, "--epochs", epochs, "--resume").summary
    rows = table(tmp_path, "eval")
    assert summary["best_step"] == rows["step"][rows["test_accuracy"].argmax()] < summary["steps"]
    scored = run(command("evaluate", "--checkpoint", tmp_path / "best.h5", *TOY[:2])).summary
    assert (scored["steps"], scored["test_accuracy"]) == (
        summary["best_step"],
        rows["test_accuracy"].max(),
    )


def damage(data, how, rng):
    at = rng.randrange(len(data))
    if how == "flip":
        return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
    return data[: at // 2] if how == "cut" else data[:at].ljust(len(data), b"\0")


@pytest.mark.parametrize("how", ["flip", "cut", "zero"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_says_so(tmp_path, how):
    flags = (*TOY, "--sync", "bsp", "--epochs", 20, "--threads", 1)
    whole = tmp_path / "whole"
    train_in_stages(whole, *flags)
    for seed in range(6):
        out = shutil.copytree(whole, tmp_path / str(seed))
        broken = damage((out / "checkpoint.h5").read_bytes(), how, random.Random(seed))
        for path in (out / "checkpoint.h5", max(out.glob("checkpoints/*.h5"))):
            path.write_bytes(broken)
        result = train(out, *flags, "--steps", 40, "--resume")
        assert re.search("is damaged .*; falling back to the checkpoint of step 30", result.stderr)
        assert state_bits(out) == state_bits(whole)
        assert (out / "checkpoint.h5.damaged").read_bytes() == broken
        assert table(out, "train")["samples"].sum() == result.summary["samples"]


@pytest.mark.parametrize(
    ("job", "flags"), [(train, TABLE), (impala, POLE)], ids=["table", "policy"]
)
def test_every_kind_of_run_falls_back(tmp_path, job, flags):
    train_in_stages(tmp_path, *flags, job=job)
    (tmp_path / "checkpoint.h5").write_bytes(b"")  # And so is its link in the history.
    assert "not a whole" in run(command("evaluate", "--checkpoint", tmp_path), status=2).error
    result = job(tmp_path, "--resume", "--steps", 35, ranks=3)
    assert "resuming at step 30" in result.stderr and kept_steps(tmp_path) == [20, 30, 35]


def test_a_damaged_best_is_replaced(tmp_path):
    train(tmp_path, *TOY, "--steps", 30)
    (tmp_path / "best.h5").unlink()
    (tmp_path / "best.h5").write_text("noise")
    assert "best.h5 is damaged" in train(tmp_path, "--resume", "--steps", 31, "--lr", 0).stderr
    run(command("evaluate", "--checkpoint", tmp_path / "best.h5", *TOY[:2]))


def test_an_edit_with_h5py_is_not_damage(tmp_path):
    train(tmp_path, *TOY, "--steps", 3)
    with h5py.File(tmp_path / "checkpoint.h5", "r+") as file:
        file["model/0.bias"][0] = 7
    assert "damaged" not in train(tmp_path, "--resume", "--steps", 4, "--lr", 0).stderr
    assert weights(tmp_path)["0.bias"][0] == 7


def test_other_values_in_data_of_the_same_size_are_refused(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    flags = ("--data", write_libsvm(tmp_path / "a", x, y), "--model", "logistic", "--resume")
    train(tmp_path / "run", *flags, "--steps", 2)
    train(
        tmp_path / "run",
        "--resume",
        "--data",
        write_libsvm(tmp_path / "b", x[::-1], y[::-1]),
        ranks=4,
    )
    x[17, 1] += 0.01
    write_libsvm(tmp_path / "a", x, y)
    assert "have other values" in train(tmp_path / "run", *flags, status=2).error


@pytest.mark.parametrize(
    ("job", "flags"),
    [(train, TOY), (train, TABLE), (impala, POLE)],
    ids=["dense", "table", "policy"],
)
def test_init_from_takes_the_weights_and_nothing_else(tmp_path, job, flags):
    old, new = tmp_path / "old", tmp_path / "new"
    job(old, *flags, "--steps", 30)
    more = ("--init-from", old, "--resume")
    assert job(new, *flags, *more, "--steps", 1, "--lr", 0, ranks=3).summary["steps"] == 1
    if flags is TABLE:
        assert table_rows(new)["table/weights"] == table_rows(old)["table/weights"]
    else:
        assert all(np.array_equal(w, weights(old)[name]) for name, w in weights(new).items())
    state = datasets(min(new.glob("checkpoints/*.h5")), "optimizer/")
    assert state and not any(values.any() for values in state.values())

    other = ("--model", "fm:4" if flags is TABLE else "mlp:5")
    assert "its model is" in job(tmp_path / "other", *flags, *more, *other, status=2).error
    assert "within --out" in job(old, *flags, *more[:2], "--overwrite", status=2).error
    shutil.rmtree(old)  # A restart no longer needs it.
    assert job(new, *more, "--steps", 2).summary["steps"] == 2


def test_a_table_is_saved_as_it_was_while_training_goes_on(tmp_path):
    flags = (
        *TABLE,
        "--sync",
        "bsp",
        "--epochs",
        150,
        "--eval-every",
        1e3,
        "--threads",
        1,
        "--servers",
        2,
    )
    train(tmp_path / "a", *flags, "--checkpoint-every", 0.01, "--keep-checkpoints", 99, ranks=4)
    step = kept_steps(tmp_path / "a")[1]
    assert 0 < step < saved_step(tmp_path / "a")
    shutil.copy(sorted(tmp_path.glob("a/checkpoints/*.h5"))[1], tmp_path / "checkpoint.h5")
    train(tmp_path / "b", *flags, "--steps", step, ranks=4)
    assert table_rows(tmp_path) == table_rows(tmp_path / "b")


def test_a_live_job_keeps_a_second_out_and_a_killed_one_does_not(tmp_path):
    with started(command("train", "--out", tmp_path, *ENDLESS)) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        assert f"in use by process {job.pid} on" in train(tmp_path, "--resume", status=2).error
        assert job.poll() is None
    assert (tmp_path / "lock").exists()
    train(tmp_path, "--resume", "--steps", saved_step(tmp_path) + 1)
    assert not (tmp_path / "lock").exists()


def test_a_job_on_another_host_is_judged_by_its_beat_and_cannot_write_once_replaced(tmp_path):
    elsewhere = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*elsewhere, "true"]).returncode != 0:
        pytest.skip("needs namespaces")
    hang = tmp_path / "hang"
    env = {"LD_PRELOAD": os.environ["FAULTY_DISK"], "HANG_IF": str(hang)}
    with started(command("train", "--out", tmp_path, *ENDLESS), env=env) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        second = [*elsewhere, *command("train", "--out", tmp_path, "--resume", "--max-time", 0)]
        assert f"in use by process {job.pid}" in run(second, status=2).error
        # The worst moment: a checkpoint is written and the lock checked, and the rename is next.
        while not (hang.exists() and (tmp_path / "checkpoint.h5.partial").exists()):
            hang.unlink(missing_ok=True)
            step = saved_step(tmp_path)
            wait_for(lambda: saved_step(tmp_path) > step)  # noqa: B023
            time.sleep(random.random() / 20)
            hang.touch()
            wait_for(lambda: hang.stat().st_size > 0)
        freeze(job.pid)
        hang.unlink()
        run(second, status=75)
        before = {
            path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.suffix != ".partial"
        }
        job.send_signal(signal.SIGCONT)
        assert finish(job, 1).summary["status"] == "failed"
    assert {path: path.read_bytes() for path in before} == before


def test_a_resumed_job_spares_the_note_that_launch_writes_once_it_has_begun(tmp_path):
    out, hang = tmp_path / "run", tmp_path / "hang"
    train(out, *TOY, "--steps", 10)
    hang.touch()
    env = {"LD_PRELOAD": os.environ["FAULTY_DISK"], "HANG_IF": str(hang)}
    with started(command("train", "--out", out, "--resume", "--steps", 20), env=env) as job:
        wait_for(lambda: hang.stat().st_size > 0)
        assert (out / "metrics.h5.partial").exists()  # Its rename tells launch that it has begun.
        (out / "restarts.json.partial").write_text("[]")
        hang.unlink()
        finish(job, 0)
    assert (out / "restarts.json.partial").exists()


def test_a_file_system_without_locks_or_links(tmp_path):
    train_in_stages(
        tmp_path,
        *TOY,
        job=lambda *flags: train(*flags, env={"LD_PRELOAD": os.environ["FAULTY_DISK"]}),
    )
    assert (
        kept_steps(tmp_path) == [20, 30, 40] and (tmp_path / "checkpoint.h5").stat().st_nlink == 1
    )


def test_a_write_that_hangs_ends_the_job(tmp_path):
    env = {"LD_PRELOAD": os.environ["FAULTY_DISK"], "HANG_IF": str(tmp_path / "hang")}
    with started(
        command("train", "--out", tmp_path, *ENDLESS, "--stall-timeout", 3, ranks=2), env=env
    ) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        (tmp_path / "hang").touch()
        assert f"is still writing to {tmp_path} after 3 s" in finish(job, 1).error
    train(tmp_path, "--resume", "--steps", saved_step(tmp_path) + 1)


@pytest.mark.parametrize(
    "flags",
    [(*TOY, "--model", "mlp:300,100"), (*TABLE, "--model", "fm:12")],
    ids=["dense", "table"],
)
def test_a_full_disk_is_a_clear_error_and_the_earlier_checkpoint_stays_whole(tmp_path, flags):
    disk = tmp_path / "disk"
    disk.mkdir()
    script = f"mount -t tmpfs -o size=2m none {disk} || exit; "
    script += f'"$@"; status=$?; cp -r {disk} {tmp_path}/copy; exit $status'
    flags += ("--out", disk, "--epochs", 1e7, "--checkpoint-every", 0.05, "--keep-checkpoints", 99)
    argv = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        *command("train", *flags),
    ]
    result = run(argv, status=None)
    if "drover" not in result.stderr:
        pytest.skip("needs namespaces")
    assert result.status == 1 and "No space left on device" in result.error
    out, step = tmp_path / "copy", result.summary["checkpoint_step"]
    assert saved_step(out) == step > 0 and not list(out.rglob("*.partial"))
    assert "damaged" not in train(out, "--resume", "--steps", step + 1).stderr
