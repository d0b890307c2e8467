"""A launch loses nothing of an earlier run, whatever fails and whenever."""

import itertools
import json
import os
import re
import resource
import shutil

import h5py
import pytest
from harness import (
    TOY,
    command,
    datasets,
    finish,
    full,
    has_trained,
    run,
    saved_step,
    started,
    state_bits,
    train,
    wait_for,
)

POLE = ("--env", "cartpole", "--device", "cpu")
TRIAL = ("--halving", "off", "--", "train", *TOY, "--steps", 8, "--device", "cpu")
DRAWS = ("--sample", "lr=log:1e-3:1e-1", "--trials")

# For each command: the earlier launch, one that replaces it, and one that continues it.
LAUNCHES = {
    "train": (
        (*TOY, "--steps", 8, "--tensorboard"),
        ("--overwrite", *TOY, "--steps", 12, "--seed", 2, "--device", "cpu"),
        ("--resume", "--steps", 12, "--device", "cpu"),
    ),
    "impala": (
        (*POLE, "--steps", 8),
        ("--overwrite", *POLE, "--steps", 12, "--seed", 2),
        ("--resume", "--steps", 12, "--device", "cpu"),
    ),
    "sweep": (
        (*DRAWS, 1, *TRIAL),
        ("--overwrite", "--grid", "lr=0.5", *TRIAL),
        ("--resume", *DRAWS, 2, *TRIAL),
    ),
}


def launch(name, out, flags, status=0, **options):
    return run(command(name, "--out", out, *flags), status, **options)


def contents(folder):
    return {
        str(path.relative_to(folder)): None if path.is_dir() else path.read_bytes()
        for path in folder.rglob("*")
    }


def holds(folder, earlier):
    return earlier.items() <= contents(folder).items()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    for name, (flags, _, _) in LAUNCHES.items():
        launch(name, folder / name, flags)
    return folder


def failing_launches(name, flags, original, out, fault="once"):
    """Over a fresh copy of the original each time, the first change fails, then the second, ..."""
    for number in itertools.count(1):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(original, out)
        env = {"LD_PRELOAD": os.environ["FAULTY_DISK"], "FAIL_UNDER": str(out)}
        env |= {"FAIL_FROM": str(number), "FAIL_TO": str(number if fault == "once" else 10**9)}
        env |= {"FAIL_BY_KILL": "1"} if fault == "kill" else {}
        result = launch(name, out, flags, status=None, env=env)
        if "faulty disk" not in result.stderr:
            assert result.status == 0 and number > 10
            assert not [path for path in contents(out) if "replaced" in path or "partial" in path]
            return
        assert fault == "kill" or result.status == 0 or "No space left" in result.error
        assert result.status != 2 or contents(out) == contents(original), result.stderr
        yield result


def has_new_run(name, out):
    if name != "sweep":
        return saved_step(out) == 12
    return json.loads((out / "summary.json").read_text())["best_flags"] == {"lr": 0.5}


@pytest.mark.parametrize(
    ("name", "fault"),
    [*((name, "once") for name in LAUNCHES), full("train", "for good"), ("train", "kill")],
)
def test_an_overwritten_run_is_whole_until_its_successor_is_saved(finished, tmp_path, name, fault):
    earlier, out = contents(finished / name), tmp_path / "out"
    for result in failing_launches(name, LAUNCHES[name][1], finished / name, out, fault):
        if (out / "old.partial").exists():  # It was half set aside, which any launch mends.
            launch(name, out, ("--resume", "--data", "absent"), status=2)
        if holds(out / "replaced-run", earlier):
            assert fault == "kill" or f"is kept in {out}/replaced-run" in result.error
        else:
            assert holds(out, earlier) or has_new_run(name, out), result.stderr


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_resumed_run_loses_nothing_and_can_be_resumed_again(finished, tmp_path, name):
    earlier, out, flags = contents(finished / name), tmp_path / "out", LAUNCHES[name][2]
    lasting = {path: data for path, data in earlier.items() if "step-" in path or "trial-" in path}
    for result in failing_launches(name, flags, finished / name, out):
        assert holds(out, lasting) and list(out.glob("summary.json*"))
        for path in earlier:
            assert not path.endswith(".h5") or datasets(out / path, "")
        if name == "train":
            with h5py.File(out / "best.h5") as best:
                shown = run(command("inspect", out)).stdout
                assert re.search(rf"best .* at step {best['progress'].attrs['steps']}\n", shown)
        if result.status != 0:
            result = launch(name, out, flags)
        assert result.summary["status"] == "completed"
        assert result.summary["completed"] == 2 if name == "sweep" else saved_step(out) == 12


@pytest.mark.parametrize("flags", LAUNCHES["train"][1:], ids=["overwrite", "resume"])
def test_a_limit_on_file_sizes_changes_nothing(finished, tmp_path, flags):
    out = shutil.copytree(finished / "train", tmp_path / "out")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16384, 16384))  # noqa: E731
    env = {"PMIX_MCA_gds": "hash"}  # MPI's own store is a larger file than that.
    assert "File too large" in launch("train", out, flags, 2, preexec_fn=limit, env=env).error
    assert contents(out) == contents(finished / "train")


def test_a_sweep_whose_trials_are_all_refused_changes_nothing(finished, tmp_path):
    out = shutil.copytree(finished / "sweep", tmp_path / "out")
    flags = ("--overwrite", "--grid", "lr=1,2,3", "--", "train", "--data", "typo.csv")
    for folder in (out, tmp_path / "new/deeper"):
        assert "typo.csv" in run(command("sweep", "--out", folder, *flags, ranks=2), 2).error
    assert contents(out) == contents(finished / "sweep") and not (tmp_path / "new").exists()


def test_runs_that_fail_before_saving_keep_what_they_replaced(finished, tmp_path):
    out = shutil.copytree(finished / "train", tmp_path / "out")
    diverging = ("--data", "synthetic:regression", "--optimizer", "sgd", "--lr", 1e9, "--overwrite")
    for _ in range(2):
        assert "is kept in" in train(out, *diverging, status=1).error
    assert contents(out / "replaced-run") == contents(finished / "train")
    train(out, *TOY, "--steps", 1, "--overwrite")
    assert not list(out.glob("replaced*"))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("train", "best.h5"),
        ("train", "metrics.h5"),
        ("impala", "summary.json"),
        ("sweep", "sweep.h5"),
        ("sweep", "summary.json"),
        ("sweep", "trial-007"),
    ],
)
def test_one_file_of_a_run_is_replaced_only_when_asked(tmp_path, name, file):
    (tmp_path / file).write_text("mine")
    for more in ((), ("--resume",)):
        error = launch(name, tmp_path, (*more, *LAUNCHES[name][0]), status=2).error
        assert f"already holds {file}" in error and "--overwrite" in error
    assert contents(tmp_path) == {file: b"mine"}
    launch(name, tmp_path, LAUNCHES[name][1])


def test_other_programs_files_outlast_an_overwrite(finished, tmp_path):
    out = shutil.copytree(finished / "train", tmp_path / "out")
    theirs = ["checkpoints/a.pt", "checkpoints/b.partial", "tensorboard/events.out.tfevents.1.host"]
    for path in theirs:
        (out / path).write_text("mine")
    launch("train", out, LAUNCHES["train"][1])
    assert holds(out, dict.fromkeys(theirs, b"mine"))


def test_a_sweep_on_a_disk_that_fills_fails_and_resumes_to_the_same_result(tmp_path):
    flags, out = ("--grid", "lr=0.1,0.03,0.01", "--grid", "batch=8,16", *TRIAL), tmp_path / "cut"
    env = {"LD_PRELOAD": os.environ["FAULTY_DISK"], "FAIL_UNDER": str(out)}
    result = launch("sweep", out, flags, 1, env=env | {"FAIL_FROM": "80", "FAIL_TO": "1000000"})
    assert result.summary["status"] == "failed" and 0 < result.summary["completed"] < 6
    assert "No space left" in result.error and "--resume continues" in result.error
    assert launch("sweep", out, ("--resume",)).summary["completed"] == 6
    launch("sweep", tmp_path / "whole", flags)
    for trial in out.glob("trial-*"):
        assert state_bits(trial) == state_bits(tmp_path / "whole" / trial.name)


@pytest.mark.parametrize(
    "flags", [("train", *TOY, "--epochs", 1e7), ("impala", *POLE, "--env-steps", 1e12)], ids=str
)
def test_a_folder_that_is_removed_is_made_again(tmp_path, flags):
    out = tmp_path / "out"
    with started(command(*flags, "--out", out, "--checkpoint-every", 0)) as job:
        wait_for(lambda: has_trained(out))
        out.rename(tmp_path / "gone")  # Just after a write, so five seconds before the next.
        job.terminate()
        result = finish(job, 75)
    assert "was removed; making it again" in result.stderr
    assert saved_step(out) == result.summary["steps"] > 0


def test_a_folder_that_is_taken_apart_ends_the_run_at_once(tmp_path):
    with started(command("train", "--out", tmp_path, *TOY, "--epochs", 1e7)) as job:
        wait_for(lambda: (tmp_path / "metrics.h5").exists())
        (tmp_path / "checkpoint.h5").unlink()
        (tmp_path / "lock").unlink()
        assert "its files were removed. No checkpoint is left" in finish(job, 1).error
