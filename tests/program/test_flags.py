"""The command line, --config and --help."""

import re
import sys

import pytest
from harness import ROOT, TOY, command, run, stored_config, train


def test_flags_win_over_the_config_file_however_it_was_saved(tmp_path):
    config = tmp_path / "job.cfg"
    lines = ["\ufeff# A job", 'data = "synthetic:regression,rows=50"', "model=linear  # plain", ""]
    lines += ["--steps 4", "clip_norm\t=\t2", "lr = 0.5", "no-bias"]
    lines += ["resume", "sync = ssp", "max-staleness = 1", "beta1 = 0.5"]
    config.write_bytes("\r\n".join(lines).encode())
    flags = ("--overwrite", "--sync", "bsp", "--optimizer", "sgd")
    train(tmp_path / "run", "--lr=9", "--config", config, "--lr", 0.25, *flags, ranks=2)
    expected = {"model": "linear", "steps": 4, "clip-norm": 2, "lr": 0.25, "no-bias": True}
    assert stored_config(tmp_path / "run").items() >= expected.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr = 1\nepoch = 3\n", 'job.cfg:2: unknown flag "--epoch"; did you mean --epochs?'),
        ("\nlr = 0,5\n", 'job.cfg:2: --lr takes a number from 0, not "0,5"'),
        ("lr = 1\nlr = 2\n", "job.cfg:2: lr is set twice"),
        ('{"lr": 1}', "job.cfg:1: "),
        ('model = "cnn\n', "check its quotes"),
    ],
)
def test_a_bad_config_file_is_refused_at_its_line(tmp_path, text, message):
    (tmp_path / "job.cfg").write_text(text)
    assert message in train(tmp_path, *TOY, "--config", tmp_path / "job.cfg", status=2).error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--batch-size 3", "did you mean --batch?"),
        ("--optimiser=sgd", "did you mean --optimizer?"),
        ("--learning-rate 1", "did you mean --lr?"),
        ("--test-labels x", "needs --test"),
        ("--frobnicate", "--help lists them"),
        ("-lr 3", '"-lr" belongs to no flag'),
        ("--lr", "--lr"),
        ("--lr --batch 3", "--lr"),
        ("--lr -1", "--lr takes a number from 0"),
        ("--lr nan", "--lr takes a number from 0"),
        ("--batch 0", "a whole number from 1"),
        ("--steps 1.5", "a whole number from 1"),
        ("--steps 1e30", "at most"),
        ("--servers 0", "--servers takes"),
        ("--target-accuracy 88", "a fraction from 0 to 1"),
        ("--max-time 1:99", "seconds or H:MM:SS"),
        ("--sync fast", "async, ssp, bsp or allreduce"),
        ("--optimizer lion", "sgd, momentum, nesterov"),
        ("--model mlp:8,x", '"x" is not a width'),
        ("--max-staleness 2", "add --sync ssp"),
        ("--momentum 0.5", "--momentum is not a setting of adam"),
        ("--model linear --task classification", "does not go with"),
        ("--model linear --target-accuracy 0.5", "use --target-loss"),
        ("--resume --overwrite", "give only one"),
        ("--data synthetic:moons", "choose classification, regression"),
        ("--data synthetic:sparse,row=3", '"row" is not expected'),
    ],
)
def test_bad_flags(tmp_path, flags, message):
    result = train(tmp_path / "run", *TOY, *flags.split(), status=2)
    assert message in result.error and result.stdout == ""
    assert not (tmp_path / "run").exists()


def test_commands():
    assert "did you mean train?" in run(command("trian"), status=2).error
    assert "a command is required" in run(command(), status=2).error
    assert "--data is required" in run(command("train"), status=2).error
    version = run(command("--version", ranks=2)).stdout
    assert re.fullmatch(
        r"drover \d+\.\d+\.\d+\nCPU .*\nGPU .*\nMPI .*\nHDF5 .*\ncompiler .*\n", version
    )


def test_help_is_grouped_with_defaults_and_the_docs_use_real_flags():
    text = run(command("train", "--help", ranks=2)).stdout
    assert text.count("Usage:") == 1 and "\nOptimizer:\n" in text and "\nOutput:\n" in text
    assert re.search(r"--batch N.*\[default: auto\]", text)
    assert re.search(r"--seed N.*\[default: 1\]", text)
    known = set(re.findall(r"^  (--[a-z0-9-]+)", text, re.M)) | {"--help"}
    manual = "".join(
        (ROOT / "docs" / page).read_text() for page in ("training.md", "data.md", "files.md")
    )
    assert set(re.findall(r"`(--[a-z0-9-]+)", manual)) <= known


@pytest.mark.parametrize("name", ["train", "rl", "impala", "run"])
def test_on_a_terminal_help_fits_one_screen_and_the_rest_is_by_topic(name):
    def shown(*words):
        terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
        return run([sys.executable, "-c", terminal, *command(name, "--help", *words)]).stdout

    screen, whole = shown(), run(command(name, "--help")).stdout
    assert len(screen.splitlines()) <= 23 and "--out DIR" in screen and "When to stop;" in screen
    assert whole.startswith(screen) and shown("all") == whole
    assert "--max-time" in shown("stop") and "--lr" not in shown("stop")
