"""A job of tasks as a whole: how it ends, what it reports, and the manual's examples."""

import html
import os
import signal

import numpy as np
import pytest
from harness import (
    DROVER,
    MPIEXEC,
    ROOT,
    alive,
    command,
    descendants,
    finish,
    rank_pids,
    run,
    started,
    stored_summary,
    wait_for,
)
from scripts import WITH_PACKAGE
from task_scripts import PYTHON, job, script, tasks


def test_launch_runs_a_killed_script_again_but_not_one_that_failed(tmp_path):
    text = """
    print("began")
    if is_first("killed"):
        os.kill(os.getpid(), 9)
    sys.exit(3)
    """
    argv = command("launch", "-n", 2, "--", *job(tmp_path, text)[1:])
    result = run(argv, 1, env=WITH_PACKAGE | {"DROVER_MPIRUN": MPIEXEC})
    assert result.stdout.count("began") == 2 and result.summary["script_failed"]


def test_a_deadlock_is_named(tmp_path):
    text = """
    @remote(cpus=2)
    class Greedy:
        def ping(self): pass

    greedy = Greedy.remote()
    get(greedy.ping.remote())
    get(echo.remote())
    """
    result = tasks(tmp_path, text, "--stall-timeout", 1, status=1)
    assert "echo needs cpus=1 and gpus=0, which actors or waiting tasks hold" in result.error


LINGERS = """
import subprocess

@remote
def linger():
    subprocess.Popen(["sleep", "600"])
    (HERE / "running").touch()
    time.sleep(600)

future = linger.remote()
until("end")
"""


@pytest.mark.parametrize("how", ["ends", "script killed", "rank killed", "interrupted", "no job"])
def test_nothing_outlives_the_script(tmp_path, how):
    argv = script(tmp_path, LINGERS) if how == "no job" else job(tmp_path, LINGERS, ranks=2)
    with started(argv, env=WITH_PACKAGE | {"DROVER": DROVER, "TMPDIR": str(tmp_path)}) as process:
        wait_for((tmp_path / "running").exists)
        everything = descendants(process.pid)
        if how == "ends":
            (tmp_path / "end").touch()
            assert "the script ended before 1 task had" in finish(process, 0).stderr
        elif how == "script killed":
            os.kill(descendants(rank_pids(process)[0])[0], 9)
            assert "the script" in finish(process, 1).error
        elif how == "interrupted":
            os.kill(rank_pids(process)[0], signal.SIGUSR1)
            finish(process, None)
            assert stored_summary(tmp_path / "out")["status"] == "interrupted"
        else:
            os.kill(process.pid if how == "no job" else rank_pids(process)[0], 9)
            assert finish(process, None).status != 0
    wait_for(lambda: not any(map(alive, everything)))


def test_python_alone_runs_tasks_on_the_local_cores(tmp_path):
    argv = script(
        tmp_path, "print(get(echo.remote(5)), get(remote(os.getpid).remote()) != os.getpid())"
    )
    assert run(argv, env=WITH_PACKAGE | {"DROVER": DROVER}).stdout == "5 True\n"


def test_the_report_draws_the_tasks_and_keeps_their_names_as_text(tmp_path):
    text = """
    get([echo.options(name="<b>&x").remote() for _ in range(3)])
    drover.report(loss=0.25)
    """
    assert tasks(tmp_path, text).summary["logged"] == {"loss": 0.25}
    for folder in tmp_path / "out", ROOT / "tests/fixtures/format-2/tasks":
        run(command("report", folder, "--out", tmp_path / "page.html"))
        page = (tmp_path / "page.html").read_text()
        assert "<b>&x" in html.unescape(page) and "<b>&x" not in page and "<rect" in page
        assert "3 tasks in" in run(command("inspect", folder)).stdout
    assert "--overwrite" in tasks(tmp_path, text, status=2).error


def test_a_sweep_tunes_any_command_and_halves_the_bad_trials(tmp_path):
    text = """
    x = float(sys.argv[sys.argv.index("--x") + 1])
    for step in range(1, 10):
        (HERE / f"{x}").write_text(str(step))
        drover.report(step / 9, loss=(x - 2) ** 2 + 1 / step)
    """
    space = ("--grid", "x=2,1.5,3,4,5,6", "--halving", 3)
    argv = command("sweep", "--out", tmp_path / "out", *space, "--", *script(tmp_path, text))
    result = run(argv, env=WITH_PACKAGE)
    assert result.summary["best_flags"] == {"x": 2} and result.summary["stopped"] == 5
    reached = [int((tmp_path / f"{x}").read_text()) for x in (2.0, 5.0)]
    assert reached == [9, 1]


def example(folder, name, *arguments, python=PYTHON):
    words = (python, ROOT / "docs/examples" / name, *arguments)
    argv = command("tasks", "--out", folder / "out", "--", *words, ranks=3)
    return run(argv, env=WITH_PACKAGE, cwd=folder)


def test_the_word_count_example(tmp_path):
    words = np.random.default_rng(0).zipf(1.5, 30_000).astype(str)
    for i, part in enumerate(np.split(words, 3)):
        lines = (" ".join(line) + "é\n" for line in part.reshape(-1, 10))
        (tmp_path / f"{i}.txt").write_text("".join(lines))
    all_words = np.array("".join(path.read_text() for path in tmp_path.glob("*.txt")).split())
    distinct, counts = np.unique(all_words, return_counts=True)
    printed = example(tmp_path, "word_count.py", "--piece", 1001, "0.txt", "1.txt", "2.txt").stdout
    assert printed.startswith(f"30000 words, {len(distinct)} distinct\n{counts.max()} 1\n")


def test_the_preprocessing_example_gives_files_to_train_on(tmp_path):
    example(tmp_path, "preprocess.py", "features")
    argv = command("train", "--data", tmp_path / "features", "--out", tmp_path / "model", ranks=3)
    assert run([*argv, "--test-split", "0.2"]).summary["test_accuracy"] > 0.95


def test_the_parameter_server_example_learns(tmp_path):
    python = os.environ.get("TORCH_PYTHON") or pytest.skip("needs PyTorch")
    summary = example(tmp_path, "actor_server.py", python=python).summary
    assert summary["logged"]["accuracy"] > 0.95
