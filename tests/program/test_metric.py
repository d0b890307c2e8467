"""--metric chooses best.h5, drives --patience and ranks a sweep."""

import html
import json
import re

import numpy as np
import pytest
from harness import TOY, command, run, table, train, write_libsvm

NOISY = ("--data", "synthetic:classification,rows=300,classes=2,noise=6", "--model", "mlp:200")
NOISY += ("--lr", 0.01, "--schedule", "constant", "--eval-every", 1)


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    """One row in twenty is positive, and no row is likelier to be than not."""
    folder, rng = tmp_path_factory.mktemp("rare"), np.random.default_rng(0)
    for name in ("train", "test"):
        x = rng.integers(0, 2, (4000, 3))
        write_libsvm(folder / name, x, rng.random(4000) < 0.005 + 0.18 * x[:, 0] * x[:, 1])
    return ("--data", folder / "train", "--test", folder / "test", "--model", "logistic")


def best_of(out, metric):
    rows = table(out, "eval")
    row = np.argmin(rows[metric]) if "loss" in metric else np.argmax(rows[metric])
    return rows["step"][row], rows[metric][row]


@pytest.mark.parametrize(
    ("given", "metric"),
    [
        ("accuracy", "test_accuracy"),
        ("test_auc", "test_auc"),
        ("loss", "test_loss"),
        ("train_loss", "train_loss"),
    ],
)
def test_it_chooses_the_best_and_counts_the_patience(tmp_path, given, metric):
    summary = train(tmp_path, *NOISY, "--epochs", 40, "--metric", given, "--patience", 4).summary
    step, score = best_of(tmp_path, metric)
    assert (summary["metric"], summary["best_step"], summary["best_score"]) == (metric, step, score)
    later = np.sum(table(tmp_path, "eval")["step"] > step)
    assert later == 4 or (later < 4 and summary["epochs"] == 40)
    scored = run(command("evaluate", "--checkpoint", tmp_path / "best.h5", *NOISY[:2])).summary
    assert scored["steps"] == step


@pytest.mark.parametrize("ranks", [None, 3])
def test_the_loss_decides_on_rare_labels(tmp_path, rare, ranks):
    summary = train(tmp_path, *rare, "--epochs", 8, "--patience", 2, ranks=ranks).summary
    assert len(set(table(tmp_path, "eval")["test_accuracy"])) == 1
    assert summary["metric"] == "test_loss" and summary["epochs"] == 8
    assert (summary["best_step"], summary["best_score"]) == best_of(tmp_path, "test_loss")


def test_the_loss_breaks_a_tie_unless_accuracy_was_asked_for(tmp_path):
    path = write_libsvm(tmp_path / "a", np.eye(2)[[0, 1] * 20], [0, 1] * 20)
    flags = ("--data", path, "--test", path, "--model", "logistic", "--epochs", 9)
    usual = train(tmp_path / "usual", *flags).summary
    assert (usual["metric"], usual["best_score"], usual["best_step"]) == ("test_accuracy", 1, 9)
    assert train(tmp_path / "asked", *flags, "--metric", "accuracy").summary["best_step"] == 1


def test_a_sweep_on_rare_labels_does_not_crown_the_untrained_trial(tmp_path, rare):
    flags = ("--grid", "lr=0,0.0001,0.1", "--", "train", *rare, "--epochs", 5)
    summary = run(command("sweep", "--out", tmp_path, *flags)).summary
    assert (summary["metric"], summary["best_flags"]) == ("test_loss", {"lr": 0.1})


@pytest.mark.parametrize("side", [0, 1])
def test_a_sweep_and_its_trials_have_one_metric(tmp_path, side):
    flags = [["--grid", "lr=0.1,0.01"], ["train", *NOISY[:4], "--steps", 20]]
    flags[side] += ["--metric", "auc"]
    summary = run(command("sweep", "--out", tmp_path, *flags[0], "--", *flags[1])).summary
    trial = json.loads((tmp_path / summary["best_out"] / "summary.json").read_text())
    assert summary["metric"] == trial["metric"] == "test_auc"
    assert summary["best_score"] == trial["test_auc"]
    flags[1 - side] += ["--metric", "loss"]
    assert "only once" in run(command("sweep", *flags[0], "--", *flags[1]), 2, cwd=tmp_path).error


def test_it_is_kept_by_a_resume_and_may_be_changed(tmp_path):
    train(tmp_path, *NOISY, "--epochs", 20, "--metric", "loss")
    summary = train(tmp_path, "--resume", "--epochs", 25).summary
    assert (summary["best_step"], summary["best_score"]) == best_of(tmp_path, "test_loss")
    assert summary["best_step"] < summary["steps"]
    result = train(tmp_path, "--resume", "--epochs", 26, "--metric", "train_loss")
    assert "was chosen by test_loss, and from now on train_loss decides" in result.stderr
    assert result.summary["best_step"] == result.summary["steps"]


def test_a_best_that_an_earlier_drover_chose_stands(tmp_path):
    train(tmp_path, *NOISY, "--epochs", 20, "--metric", "accuracy")
    note = tmp_path / "checkpoints/best.json"
    step, score = best_of(tmp_path, "test_accuracy")
    note.write_text(json.dumps({"step": int(step), "score": score}))
    summary = train(tmp_path, "--resume", "--epochs", 21, "--lr", 0).summary
    assert (summary["best_step"], summary["best_score"]) == (step, score)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((*TOY, "--metric", "f1"), "--metric takes accuracy, auc"),
        ((*TOY, "--metric", "auc"), "; choose --metric test_accuracy, test_loss or"),
        (("--data", "synthetic:regression", "--metric", "accuracy"), "choose --metric test_mse"),
    ],
)
def test_one_that_the_run_lacks_is_refused(tmp_path, flags, message):
    assert message in train(tmp_path / "out", *flags, status=2).error
    assert not (tmp_path / "out").exists()


def test_the_report_draws_it_first_and_gives_the_best_beside_the_last(tmp_path):
    summary = train(tmp_path, *NOISY, "--epochs", 20, "--metric", "auc").summary
    run(command("report", tmp_path, "--out", tmp_path / "page.html"))
    page = html.unescape((tmp_path / "page.html").read_text())
    assert re.search("<figcaption>(.*?)<", page)[1] == "Test area under the ROC curve"
    best = f"{summary['best_score']:.4g} at step {summary['best_step']}"
    assert f"<th>best<td>{best}\n<tr><th>last<td>{summary['test_auc']:.4g}\n" in page
    assert re.search(f"best +{best}", run(command("inspect", tmp_path)).stdout)
