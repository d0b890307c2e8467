"""Slurm's job arrays, as the variables that their tasks have."""

import shlex

import pytest
from harness import TOY, command, finish, run, saved_step, started

JOBS = {
    "train": ("--steps", 3, *TOY),
    "impala": ("--steps", 3, "--env", "cartpole"),
    "sweep": ("--grid", "lr=0.1", "--", "train", "--steps", 3, *TOY),
}


def task(index, array=70):
    variables = {"ARRAY_JOB_ID": array, "ARRAY_TASK_ID": index, "JOB_ID": array + 1 + index}
    variables |= {"JOB_END_TIME": 2**32}
    return {f"SLURM_{name}": str(value) for name, value in variables.items()}


def launch(name, out, *flags, status=0, **options):
    return run(command(name, "--out", out, *flags, *JOBS[name]), status, **options)


@pytest.mark.parametrize("name", JOBS)
def test_out_is_expanded_as_sbatch_would(tmp_path, name):
    summary = launch(name, tmp_path / "%A/%a-%3a-%j-5%x%", env=task(4)).summary
    assert summary["out"] == str(tmp_path / "70/4-004-75-5%x%")
    assert (tmp_path / summary["out"] / "summary.json").exists()


def test_outside_an_array_there_is_no_index_and_outside_a_job_nothing_is_expanded(tmp_path):
    job = {"SLURM_JOB_ID": "9", "SLURM_JOB_END_TIME": str(2**32)}
    launch("train", tmp_path / "%A-%j-%a", env=job)
    launch("train", tmp_path / "%A-%j-%a")
    assert {path.name for path in tmp_path.iterdir()} == {"9-9-%a", "%A-%j-%a"}


@pytest.mark.parametrize("name", JOBS)
def test_another_tasks_folder_is_refused_with_a_line_that_works(tmp_path, name):
    out = tmp_path / "my run"
    launch(name, out, "--resume", env=task(0))
    before = (out / "summary.json").read_bytes()
    for flags in ((), ("--overwrite",), ("--resume",)):
        error = launch(name, out, *flags, env=task(1), status=2).error
        assert "belongs to task 0 of job array 70, and this is task 1" in error
    assert (out / "summary.json").read_bytes() == before
    assert run(shlex.split(error.splitlines()[1]), env=task(1)).summary["out"] == f"{out}-1"

    launch(name, out, "--resume", env=task(0))  # As after a requeue.
    launch(name, out, "--resume")
    launch(name, out, "--resume", env=task(1, array=80))
    assert "task 1 of job array 80" in launch(name, out, env=task(0, array=80), status=2).error


def test_of_tasks_that_start_together_one_gets_the_folder(tmp_path):
    argv = command("train", "--out", tmp_path / "run", "--resume", *JOBS["train"])
    with started(argv, env=task(0)) as first, started(argv, env=task(1)) as second:
        won, lost = sorted((finish(job, None) for job in (first, second)), key=lambda r: r.status)
    assert (won.status, lost.status, saved_step(tmp_path / "run")) == (0, 2, 3)
    assert "belongs to task" in lost.error
