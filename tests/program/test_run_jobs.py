"""The life of a `drover run` job: its batches, crashes, stops, refusals and sweeps."""

import os
import shutil
import signal

import h5py
import numpy as np
import pytest
from harness import (
    DROVER,
    ROOT,
    TOY,
    alive,
    command,
    descendants,
    finish,
    full,
    rank_pids,
    run,
    saved_step,
    started,
    stored_summary,
    table,
    train,
    wait_for,
    weights,
)
from scripts import COUNTER, WITH_PACKAGE, counting, run_script, script_command, told, write_script


def counts(folder):
    return weights(folder / "out")["weight"].ravel()


CRASH = 'RANK == 1 and seen == 2 and once("crashed") and os.kill(os.getpid(), 9)'
WAIT_FOR_CRASH = 'while RANK == 0 and seen == 9 and not os.path.exists("crashed"): time.sleep(0.01)'


def test_each_row_is_trained_on_once_an_epoch_through_a_crash(tmp_path):
    script = counting(f"{CRASH}\n            {WAIT_FOR_CRASH}", epochs="[1, 2]")
    result = run_script(tmp_path, script, "--servers", 2, ranks=4)
    assert (counts(tmp_path) == 3).all() and result.summary["restarts"] == 1
    assert told(tmp_path, 0)["weights"] == told(tmp_path, 1)["weights"] == [3] * 103
    assert "worker 1 (rank 3 on" in result.stderr and "signal 9" in result.stderr


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        (("--sync", "bsp"), 3),
        full(("--sync", "ssp", "--max-staleness", 1), 3),
        full(("--sync", "bsp", "--participants", 2, "--select", "random", "--local-steps", 4), 4),
        full(("--sync", "bsp", "--group-size", 2, "--local-steps", 3), 4),
    ],
    ids=str,
)
def test_and_so_when_workers_wait_for_one_another(tmp_path, flags, ranks):
    script = counting(f"{CRASH}; time.sleep(0.01)", epochs="[1, 1, 1]")
    summary = run_script(tmp_path, script, *flags, ranks=ranks).summary
    assert (summary["samples"], summary["epochs"], summary["restarts"]) == (309, 3, 1)
    assert counts(tmp_path).min() >= 0.4
    for worker in range(ranks - 1):
        assert told(tmp_path, worker)["weights"] == counts(tmp_path).tolist()


@pytest.mark.full
def test_a_fast_worker_gets_more_batches_and_oort_prefers_it(tmp_path):
    script = counting("time.sleep(0.2 if RANK == 0 else 0.002)")
    run_script(tmp_path, script)
    assert told(tmp_path, 1)["seen"] > 3 * told(tmp_path, 0)["seen"]
    run_script(tmp_path, script, "--overwrite", "--participants", 1, "--oort-criterion", "speed")
    assert np.mean(table(tmp_path / "out", "selection")["client"]) > 0.7
    assert (counts(tmp_path) == 3).all()


@pytest.mark.full
def test_ssp_holds_the_fast_worker_to_its_bound(tmp_path):
    script = counting("time.sleep(0.05 if RANK == 0 else 0)")
    run_script(tmp_path, script, "--sync", "ssp", "--max-staleness", 3)
    assert told(tmp_path, 1)["seen"] - told(tmp_path, 0)["seen"] <= 6  # With the last batches.


SAMPLERS = f"""{COUNTER}
import random, numpy as np
from torch.utils.data import DistributedSampler, RandomSampler

class Shuffled(list):
    def __iter__(self):
        return iter(np.random.permutation(random.sample(range(103), 103)).tolist())

own = RandomSampler(range(103), generator=torch.Generator().manual_seed(RANK))
with Worker(model, optimizer) as worker:
    for sampler in (Shuffled(range(103)), own, DistributedSampler(range(103), 2, RANK)):
        try:
            for rows in worker.batches(range(103), 4, sampler=sampler):
                (-model(rows).sum()).backward()
                worker.step()
        except ValueError as error:
            tell(error=str(error))
"""


@pytest.mark.full
def test_all_workers_draw_the_same_order_from_a_sampler(tmp_path):
    run_script(tmp_path, SAMPLERS)
    assert (counts(tmp_path) == 2).all() and "DistributedSampler" in told(tmp_path)["error"]


SHORT_EPOCHS = f"""{COUNTER}
import itertools
replayed = []
with Worker(model, optimizer) as worker:
    for epoch in range(3):
        for rows in itertools.islice(worker.batches(range(103), 4), 5):
            model(rows).sum().backward()
            worker.step()
        replayed.append(worker.replaying)
tell(replayed=replayed)
"""


@pytest.mark.full
def test_a_resume_replays_the_epochs_that_were_cut_short(tmp_path):
    run_script(tmp_path, SHORT_EPOCHS, "--steps", 11, ranks=2)
    summary = run_script(tmp_path, SHORT_EPOCHS, "--resume", "--steps", 99, ranks=2).summary
    assert summary["steps"] == 16 and told(tmp_path)["replayed"] == [True, True, False]


@pytest.mark.full
def test_a_slow_worker_takes_fewer_local_steps(tmp_path):
    script = counting("time.sleep(0.05 if RANK == 0 else 0.005)", epochs="[12]")
    run_script(tmp_path, script, "--algorithm", "async-diloco", "--local-steps", 10)
    rows = table(tmp_path / "out", "workers")
    slow, fast = (
        rows["samples"][rows["worker"] == w].sum() / rows["pushes"][rows["worker"] == w].sum()
        for w in (0, 1)
    )
    assert slow < fast / 2


STUCK = 'seen == 5 and not os.path.exists("resumed") and once(f"stuck-{RANK}") and time.sleep(999)'


def test_a_signal_saves_at_once_and_the_run_resumes_on_more_workers(tmp_path):
    with started(script_command(tmp_path, counting(STUCK)), WITH_PACKAGE, cwd=tmp_path) as job:
        wait_for(lambda: len(list(tmp_path.glob("stuck-*"))) == 2)
        processes = descendants(job.pid)
        os.kill(rank_pids(job)[1], signal.SIGTERM)
        summary = finish(job, 75).summary
    assert (summary["status"], summary["steps"]) == ("interrupted", 8)
    wait_for(lambda: not any(map(alive, processes)))
    assert not list(tmp_path.glob("told-*"))

    (tmp_path / "resumed").touch()
    other = counting().replace("range(103), 4", "range(103), 5")
    assert "same dataset and batch size" in run_script(tmp_path, other, "--resume", status=1).error
    write_script(tmp_path, counting())
    resumed = run(
        command("run", "--out", "out", "--resume", ranks=4), cwd=tmp_path, env=WITH_PACKAGE
    )
    assert (counts(tmp_path) == 3).all() and resumed.summary["steps"] == 78


def test_no_script_outlives_a_rank_that_is_killed(tmp_path):
    argv = script_command(tmp_path, counting(STUCK), "--checkpoint-every", 0.1)
    with started(argv, WITH_PACKAGE, cwd=tmp_path) as job:
        wait_for(lambda: saved_step(tmp_path / "out") == 8)
        processes = descendants(job.pid)
        for pid in rank_pids(job):
            os.kill(pid, signal.SIGKILL)
        finish(job, None)
    wait_for(lambda: not any(map(alive, processes)))


OWN_LOADER = f"""{COUNTER}
with Worker(model, optimizer) as worker:
    for row in range(3 if RANK == 0 else 8):
        (-model.weight[worker.rank]).backward()
        worker.step(samples=1)
    if RANK == 0:
        sys.exit(0)
print("worker", RANK, "says", *sys.argv[1:])
"""


def test_a_script_that_leaves_early_hangs_nothing(tmp_path):
    result = run_script(tmp_path, OWN_LOADER, "--sync", "bsp", arguments=("--help", "a b", "--"))
    assert counts(tmp_path)[:2].tolist() == [1.5, 6.5] and result.summary["steps"] == 8
    assert result.stdout.splitlines()[0] == "worker 1 says --help a b --"


def test_an_exception_ends_the_job_once_with_what_was_trained_saved(tmp_path):
    result = run_script(tmp_path, counting("1 / (4 - seen)"), status=1)
    assert result.stderr.count("Traceback") == 1 and "1 / (4 - seen)" in result.error
    assert "(rank " in result.error and "ZeroDivisionError" in result.error
    assert saved_step(tmp_path / "out") == stored_summary(tmp_path / "out")["steps"] >= 3


@pytest.mark.parametrize(
    ("before", "flags", "words"),
    [
        ("os._exit(3)", ("--max-restarts", 1), "exited with status 3, after 1 restart"),
        (
            "RANK == 1 and time.sleep(999)",
            ("--stall-timeout", 30, "--checkpoint-every", 1),
            "the script of worker 1",
        ),
        ("model.weight.register_hook(lambda g: g / 0)", (), "are not finite"),
        full(
            "optimizer.add_param_group(dict(params=nn.Linear(1, 1).weight))", (), "that it lacked"
        ),
    ],
    ids=["crashes", "hangs", "diverges", "grows"],
)
def test_a_script_that_cannot_go_on(tmp_path, before, flags, words):
    assert words in run_script(tmp_path, counting(before), *flags, status=1).error


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("nn.init.ones_(model.weight); list(worker.batches(DATA))", "before entering the Worker"),
        full(
            "list(worker.batches(DATA, 99)), list(worker.batches(range(5 + RANK)))", "same dataset"
        ),
    ],
    ids=["weights", "datasets"],
)
def test_mistakes_that_would_go_unseen(tmp_path, body, words):
    script = f"{COUNTER}with Worker(model, optimizer) as worker: {body}"
    assert words in run_script(tmp_path, script, status=1).error


def entering(model="nn.Linear(2, 2)", optimizer="optim.SGD(model.parameters(), lr=1)"):
    return f"model = {model}\nwith Worker(model, {optimizer}) as worker: pass"


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        (
            entering("nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2 + RANK))"),
            2,
            "1.weight (float32 [3, 2]",
        ),
        full(
            entering(optimizer="optim.Adam(model.parameters(), amsgrad=True)"),
            2,
            "amsgrad; add --local-steps",
        ),
        (entering(optimizer="optim.Adamax(model.parameters())"), 2, "Adamax: they run"),
        full(entering("nn.Linear(2, 2).double()"), 1, "call model.float()"),
    ],
    ids=["differs", "option", "optimizer", "double"],
)
def test_refused_models_leave_no_folder(tmp_path, script, status, words):
    assert words in run_script(tmp_path, script, status=status).error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ((), 2, "then give the command"),
        (("python3", "x.py"), 2, "the command after --"),
        (("--", "no-such-program"), 2, "cannot start no-such-program"),
        (("--", "true"), 2, "ended without connecting"),
        (("--stall-timeout", 1, "--", "sleep", 999), 1, "to make a drover.torch.Worker"),
        (("--", "sh", "-c", "echo 0123456789 >&3; sleep 999"), 1, "wrote to descriptor 3"),
        (("--", "python3", "-c", "import absent"), 1, "No module named 'absent'"),
        (
            ("--", "sh", "-c", "[ $DROVER_WORKER = 0 ] && sleep 999; ls absent"),
            1,
            "ls: cannot access",
        ),
        (("--sync", "allreduce", "--", "true"), 2, "use --sync bsp"),
        (("--server-lr", 1, "--", "true"), 2, "--local-steps"),
        (("--metric", "score", "--", "true"), 2, "which way is better"),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, tuple) else "",
)
def test_commands_that_never_train(tmp_path, words, status, said):
    result = run(command("run", "--out", "out", *words, ranks=3), status, cwd=tmp_path)
    assert result.error and result.stderr.count(said) == 1 and not (tmp_path / "out").exists()


def test_a_package_of_another_protocol_is_refused(tmp_path):
    link = shutil.copytree(ROOT / "python", tmp_path / "python") / "drover/link.py"
    link.write_text(link.read_text().replace("PROTOCOL = 1", "PROTOCOL = 2"))
    env = {"PYTHONPATH": str(tmp_path / "python")}
    assert "speaks protocol 2" in run_script(tmp_path, entering(), env=env, ranks=2, status=2).error


TRIAL = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.5)
model = nn.Linear(6, 3)
with Worker(model, optim.SGD(model.parameters(), lr=parser.parse_args().lr)) as worker:
    for x, y in worker.batches(DATA, 20, epochs=2):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        worker.step(loss)
        if worker.steps % 4 == 0:
            worker.log(**{"val/loss": F.cross_entropy(model(X), Y)})
            worker.log(**{"<hump>": -abs(worker.steps - 32)})
"""


def test_a_sweep_varies_the_scripts_own_flags(tmp_path):
    flags = ("--out", "sweep", "--grid", "lr=0.5,1e-5", "--metric", "val_loss", "--halving", 2)
    argv = command("sweep", *flags, "--", "run", "--", *write_script(tmp_path, TRIAL))
    summary = run(argv, cwd=tmp_path, env=WITH_PACKAGE).summary
    assert summary["best_flags"] == {"lr": 0.5} and summary["stopped"] == 1
    assert summary["best_command"].endswith("train.py --lr 0.5") and summary["best_score"] < 0.4


def test_a_logged_figure_chooses_the_best_and_other_commands_read_the_run(tmp_path):
    summary = run_script(
        tmp_path, TRIAL, "--metric", "max:<hump>", "--tensorboard", ranks=2
    ).summary
    assert (summary["best_step"], summary["best_score"]) == (32, 0)
    with h5py.File(tmp_path / "out/best.h5") as file:
        assert file["progress"].attrs["steps"] == 32

    def drover(*words, status=0):
        return run([DROVER, *map(str, words)], status, cwd=tmp_path)

    shown = drover("inspect", "out").stdout
    assert "Linear, with 21 trained parameters" in shown and "logged val_loss" in shown
    drover("report", "out", "--out", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&#60;hump&#62;" in page and "<hump>" not in page
    assert (
        "drover.torch.load" in drover("evaluate", "--checkpoint", "out", *TOY[:2], status=2).error
    )
    assert "drover.torch.load" in drover("train", "--init-from", "out", *TOY[:2], status=2).error
    assert "a run of drover run" in train(tmp_path / "out", "--resume", status=2).error
    error = run_script(tmp_path, entering("nn.Linear(6, 4)"), "--resume", ranks=2, status=2).error
    assert "weight (float32 [3, 6]" in error
