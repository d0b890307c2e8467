"""inspect, report and --tensorboard."""

import csv
import io
import json
import os
import re
import shutil
from html.parser import HTMLParser

import h5py
import numpy as np
import pytest
from harness import (
    ROOT,
    TOY,
    command,
    impala,
    run,
    saved_step,
    started,
    table,
    train,
    wait_for,
    weights,
    write_libsvm,
)

HOSTILE = "<script>\"a\"&'b'\x1b[31m"

FM = ("--data", "synthetic:sparse,rows=900,features=5000", "--model", "fm:8")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    train(folder / "mlp", *TOY, "--epochs", 30, ranks=3)
    train(folder / "oort", *TOY, "--epochs", 30, "--select", "oort", "--lr", 0.01, ranks=5)
    impala(folder / "pole", "--env", "cartpole", "--steps", 300, "--device", "cpu", ranks=3)
    data = write_libsvm(folder / f"{HOSTILE}.txt", np.eye(4), [0.5, 1, 2, 3])
    train(folder / HOSTILE, "--data", data, "--model", "linear", "--steps", 1)
    return folder


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.figures = [], "", {}
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        attributes = dict(attributes)
        assert not {"src", "href"} & set(attributes) and not re.search(
            "nan|inf", attributes.get("d", "")
        )
        if tag == "svg":
            self.marks = self.figures.setdefault(attributes["aria-label"], [])
        elif tag == "rect" or attributes.get("class") == "line":
            self.marks.append(attributes)

    def handle_data(self, data):
        self.text += data


def inspect(*arguments, status=0):
    return run(command("inspect", *arguments), status)


def report(page, *folders):
    assert run(command("report", *folders, "--out", page)).stdout == f"{page}\n"
    return Page(page)


def test_inspect_describes_a_run_and_its_tensors(runs):
    summary = json.loads((runs / "mlp/summary.json").read_text())
    text = inspect(runs / "mlp").stdout
    assert (
        re.search(r"state +completed", text)
        and f"{summary['steps']} steps and 15,000 samples" in text
    )
    assert re.search(rf"test_accuracy +{summary['test_accuracy']:.4g}\n", text)
    w = weights(runs / "mlp")["0.weight"]
    assert re.search(rf"0.weight +16 x 20 +{w.min():.4g} +{w.max():.4g}", text)
    assert re.search(r"state +one checkpoint", inspect(runs / "mlp/best.h5").stdout)
    assert re.search(r"mean_return +\d.*bottleneck +\w+: ", inspect(runs / "pole").stdout, re.S)
    assert "\x1b" not in inspect(runs / HOSTILE).stdout


@pytest.mark.parametrize(
    ("flags", "ranks", "waits", "advice"),
    [
        (TOY, 3, True, "add --servers, or raise --batch, or raise --local-steps"),
        (TOY, None, True, "raise --batch, or raise --local-steps"),
        ((*TOY, "--sync", "allreduce", "--batch", "all"), 2, True, "raise --local-steps"),
        (FM, 3, True, "add --servers, or raise --batch"),
        ((*TOY, "--device", "cpu"), None, False, "add ranks or cores, or use --device cuda"),
        (FM, None, False, "add ranks or cores"),
    ],
)
def test_advice_holds_only_what_the_run_can_use(tmp_path, flags, ranks, waits, advice):
    train(tmp_path, "--steps", 50, "--sync", "bsp", *flags, ranks=ranks)
    with h5py.File(tmp_path / "metrics.h5", "r+") as file:
        file["workers/wait_seconds"][:], file["workers/compute_seconds"][:] = waits, not waits
    (tmp_path / "summary.json").unlink()  # It may name stragglers.
    assert f"busy): {advice}\n" in inspect(tmp_path).stdout


FIXTURES = sorted(path.parent for path in ROOT.glob("tests/fixtures/format-*/*/checkpoint.h5"))


@pytest.mark.parametrize("fixture", FIXTURES, ids=str)
def test_every_released_format_is_shown(tmp_path, fixture):
    assert f"of step {saved_step(fixture):,}" in inspect(fixture).stdout
    assert report(tmp_path / "page.html", fixture).figures["Training loss"]


def test_a_run_can_be_read_while_it_goes_on(tmp_path):
    with started(
        command("train", "--out", tmp_path, *TOY, "--epochs", 1e7, "--checkpoint-every", 0.01)
    ) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        for _ in range(20):
            assert f"running, or killed, as process {job.pid}" in inspect(tmp_path).stdout


@pytest.mark.parametrize(
    ("name", "group"), [("mlp", "eval"), ("oort", "selection"), ("pole", "rl")]
)
def test_csv_holds_a_table_exactly(runs, name, group):
    rows = list(csv.DictReader(io.StringIO(inspect(runs / name, "--csv", group).stdout)))
    assert list(rows[0])[:2] == ["step", "seconds"]
    for column, values in table(runs / name, group).items():
        got = [float(row[column] or "nan") for row in rows]
        np.testing.assert_array_equal(got, np.where(np.isfinite(values), values, np.nan))


def test_a_name_in_a_file_stays_text_in_a_spreadsheet(runs, tmp_path):
    out = shutil.copytree(runs / "mlp", tmp_path / "run")
    with h5py.File(out / "metrics.h5", "r+") as file:
        file['eval/=CMD("a",1)'] = file["eval/step"][()]
    assert '\'=CMD("a",1)' in next(csv.reader(io.StringIO(inspect(out, "--csv", "eval").stdout)))


def test_a_report_overlays_runs_and_draws_their_values(runs, tmp_path):
    page = report(tmp_path / "page.html", runs / "mlp", runs / "oort", runs / "pole")
    counts = {title: len(marks) for title, marks in page.figures.items()}
    wanted = {
        "Training loss": 3,
        "Test accuracy": 2,
        "Samples a second": 2,
        "Staleness, in updates": 2,
    }
    wanted |= {
        "Mean return of the last 100 episodes": 1,
        "Where each worker's time went": 2 * (2 + 4),
        "Where each actor's time went": 4 * 2,
    }
    assert counts.items() >= wanted.items() and counts["Who was selected when"] > 10
    assert "bottleneck" in page.text and "--lr0.0020.01" in page.text

    drawn = np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", page.figures["Test loss"][0]["d"]), float)
    rows = table(runs / "mlp", "eval")
    assert np.corrcoef(drawn[:, 0], rows["seconds"])[0, 1] > 0.999
    assert np.corrcoef(drawn[:, 1], rows["test_loss"])[0, 1] < -0.999  # Pixels count downwards.


def test_one_report_holds_sweeps_and_runs(runs, tmp_path):
    for name in ("a", "b"):
        flags = ("--grid", "lr=0.1,0.01", "--", "train", *TOY, "--steps", 5)
        run(command("sweep", "--out", tmp_path / name, *flags))
    page = report(tmp_path / "page.html", tmp_path / "a", runs / "mlp", tmp_path / "b")
    assert page.tags.count("table") == 3 and len(page.figures["Test loss"]) == 5
    assert all(str(tmp_path / name) in page.text for name in ("a/trial-000", "b/trial-001"))


def test_users_text_stays_text_in_a_report(runs, tmp_path):
    page = report(tmp_path / "page.html", runs / HOSTILE, runs / "mlp")
    assert "script" not in page.tags and page.text.count("<script>\"a\"&'b'\\x1b[31m") >= 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("inspect",), "name a run folder"),
        (("inspect", "absent"), "there is no such checkpoint"),
        (("inspect", "mlp/summary.json"), "not a whole Drover checkpoint"),
        (("inspect", "mlp", "--csv", "rl"), "choose eval, train or workers"),
        (("inspect", "mlp", "pole"), "takes one run"),
        (("report", "mlp", "--out", "mlp/checkpoint.h5"), "ends in .html"),
        (("report", "mlp", "--ot", "a.html"), "did you mean --out"),
    ],
)
def test_bad_input(runs, arguments, message):
    assert message in run(command(*arguments), status=2, cwd=runs).error


def test_the_manuals_snippet_reads_the_metrics(runs, tmp_path, monkeypatch, capsys):
    shutil.copytree(runs / "mlp", tmp_path / "runs/mlp")
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/files.md").read_text(), re.S)[2])
    assert (
        float(capsys.readouterr().out.split()[-2])
        == table(runs / "mlp", "eval")["test_accuracy"][-1]
    )


READ_EVENTS = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
log = EventAccumulator(sys.argv[1], size_guidance={"scalars": 0}).Reload()
tags = log.Tags()["scalars"]
print(json.dumps({tag: [(e.step, e.value) for e in log.Scalars(tag)] for tag in tags}))
"""


def check_tensorboard_has(out, *tags):
    python = os.environ.get("DROVER_PYTHON", "python3")
    scalars = json.loads(run([python, "-c", READ_EVENTS, out / "tensorboard"]).stdout)
    for tag in tags:
        group, column = tag.split("/")
        rows = table(out, group)
        np.testing.assert_allclose(
            scalars[tag], np.stack([rows["step"], rows[column]], 1), rtol=1e-6
        )


def test_tensorboard_reads_each_step_once_across_resumes_and_a_fall_back(tmp_path):
    train(tmp_path, *TOY, "--epochs", 3)
    for epochs in (6, 9):
        train(tmp_path, "--resume", "--epochs", epochs, "--tensorboard")
    (tmp_path / "checkpoint.h5").write_bytes(b"")
    train(tmp_path, "--resume", "--epochs", 8, "--lr", 0.05)
    check_tensorboard_has(tmp_path, "train/loss", "eval/test_accuracy")
    assert len(table(tmp_path, "eval")["step"]) == 8

    impala(tmp_path, "--env", "cartpole", "--steps", 500, "--tensorboard", "--overwrite")
    check_tensorboard_has(tmp_path, "rl/mean_return", "train/loss")
