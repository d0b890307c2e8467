"""The installed package, moved elsewhere, and users' programs built against it."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import DROVER, MPIEXEC, ROOT, TOY, check_same_model, run, state_bits, weights

OWN_TEST = """
add_executable(users_program users_program.cpp)
target_link_libraries(users_program PRIVATE drover::drover)
add_library(as_library SHARED users_program.cpp)
target_link_libraries(as_library PRIVATE drover::drover)
"""
EXACT = ("--data", "synthetic:classification,rows=203,classes=3", "--epochs", 2, "--batch", 25)
DEVICES = [{}]
if "EMULATED_MODULE" in os.environ:
    DEVICES += [{"DROVER_CUDA_MODULE": os.environ["EMULATED_MODULE"]}]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(["cmake", "--install", Path(DROVER).parent, "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def programs(tmp_path_factory, prefix):
    source = tmp_path_factory.mktemp("user") / "source"
    shutil.copytree(prefix / "share/doc/drover/docs/examples", source)
    shutil.copy(ROOT / "tests/support/users_program.cpp", source)
    with open(source / "CMakeLists.txt", "a") as file:
        file.write(OWN_TEST)
    run(["cmake", "-S", source, "-B", source / "build", f"-Ddrover_ROOT={prefix}"])
    run(["cmake", "--build", source / "build", "--parallel", "2"])
    return source / "build"


def launch(program, *arguments, ranks=1, **options):
    return run([MPIEXEC, "-n", str(ranks), program, *map(str, arguments)], **options)


def test_nothing_installed_names_the_source_or_the_prefix(prefix):
    for path in (prefix / "lib/cmake").rglob("*.cmake"):
        assert str(ROOT) not in path.read_text() and str(prefix.parent) not in path.read_text()
    assert not list(prefix.rglob("*emulat*"))


def test_the_module_is_found_from_the_new_place(prefix, programs):
    module = prefix / "lib/drover/libdrover_cuda.so"
    assert module.exists() == Path(DROVER).with_name(module.name).exists()
    for program in (prefix / "bin/drover", programs / "own_model"):
        assert (str(module) in run([program, "--version"]).stdout) == module.exists()


def test_the_man_page_and_completion_have_every_flag(prefix):
    page = (prefix / "share/man/man1/drover.1").read_text().replace("\\-", "-")

    def complete(*words):
        script = (
            'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _drover; echo "${COMPREPLY[@]}"'
        )
        file = prefix / "share/bash-completion/completions/drover"
        return set(run(["bash", "-c", script, file, "drover", *words]).stdout.split())

    for name in complete("") - {"--help", "--version"}:
        flags = set(re.findall(r"^  (--[\w-]+)", run([DROVER, name, "--help"]).stdout, re.M))
        assert flags and complete(name, "--") == flags | {"--help"}
        section = page.split(f'.SH "drover {name}"')[1].split(".SH")[0]
        assert set(re.findall(r"\\fB\\&(--[\w-]+)", section)) == flags
    assert complete("sw") == {"sweep"}
    assert complete("sweep", "--grid", "lr=1", "--", "impala", "--unr") == {"--unroll"}
    assert complete("train", "--data", "") == set()  # Which leaves it to file names.


def test_it_links_into_a_shared_library(programs):
    load = "import ctypes, sys; print(hasattr(ctypes.CDLL(sys.argv[1]), 'main'))"
    assert run([sys.executable, "-c", load, programs / "libas_library.so"]).stdout == "True\n"


def test_own_model(tmp_path, programs):
    program, data = programs / "own_model", ("--data", "synthetic:images,rows=2000")
    flags = (*data, "--model", "leaky", "--epochs", 6, "--out", tmp_path / "run")
    accuracy = launch(program, "train", *flags, ranks=3).summary["test_accuracy"]
    slopes = weights(tmp_path / "run")["1.weight"]
    assert accuracy > 0.9 and slopes.shape == (64,) and np.mean(slopes != 0) > 0.5
    scored = launch(program, "evaluate", *data, "--checkpoint", tmp_path / "run").summary
    assert scored["test_accuracy"] == pytest.approx(accuracy)
    flags = ("--grid", "model=leaky,mlp:8", "--out", tmp_path / "sweep", "--", "train", *data)
    summary = launch(program, "sweep", *flags, "--epochs", 1).summary
    assert summary["failed"] == 0 and summary["best_command"].startswith("own_model train")


def test_own_optimizer_resumes_exactly(tmp_path, programs):
    flags = (*TOY, "--optimizer", "lion", "--lr", 0.003, "--sync", "bsp", "--epochs", 50)
    for out, more in (("whole", ()), ("parts", ("--steps", 9)), ("parts", ())):
        argv = ("train", *flags, *more, "--resume", "--out", tmp_path / out)
        summary = launch(programs / "own_optimizer", *argv, ranks=3).summary
    assert summary["train_loss"] < 0.5
    assert state_bits(tmp_path / "parts") == state_bits(tmp_path / "whole")
    assert "optimizer/exp_avg/0.weight" in state_bits(tmp_path / "whole")


def test_an_own_optimizer_with_momentum_looks_ahead_as_a_built_in_one_does(tmp_path, programs):
    """Logical clients make stale pushes in an order that repeats."""
    flags = (
        "train",
        *TOY,
        "--clients",
        8,
        "--participants",
        4,
        "--select",
        "random",
        "--steps",
        30,
    )
    for name, rule, ahead in (("own", "heavy", 1), ("built", "momentum", 1), ("plain", "heavy", 0)):
        more = ("--optimizer", rule, "--lr", 0.02, "--lookahead", ahead, "--out", tmp_path / name)
        launch(programs / "users_program", *flags, *more)
    check_same_model(tmp_path / "own", tmp_path / "built")
    with pytest.raises(AssertionError):
        check_same_model(tmp_path / "plain", tmp_path / "built")


def test_own_environment(tmp_path, programs):
    flags = ("--env", "homing", "--target-return", 0.8, "--out", tmp_path)
    summary = launch(programs / "own_environment", "impala", *flags, ranks=3).summary
    assert summary["status"] == "target_reached"


def test_servers_alone(programs):
    mean, steps = re.findall(r"[\d.]+", launch(programs / "servers_alone", ranks=4).stdout)
    assert abs(float(mean) - 1) < 0.05 and steps == "3000"


def test_own_layer_keeps_a_name_that_drover_took_later(tmp_path, programs):
    for layer in ("gelu", "squash"):
        flags = ("--model", f"dense:4,{layer}", "--out", tmp_path / layer)
        launch(programs / "users_program", "train", *EXACT, *flags)
    check_same_model(tmp_path / "gelu", tmp_path / "squash")


@pytest.mark.parametrize("device", DEVICES, ids=len)
@pytest.mark.parametrize(("ranks", "sync"), [(1, "async"), (3, "bsp"), (2, "allreduce")])
def test_own_parts_equal_the_built_in_ones(tmp_path, programs, device, ranks, sync):
    flags = (*EXACT, "--sync", sync, "--l2", 0.01, "--clip-norm", 0.5, "--lr", 0.02)
    env = device | {"CUDA_VISIBLE_DEVICES": "0,1"}
    for layer, rule in (("tanh", "adagrad"), ("squash", "copy")):
        own = (
            "--model",
            f"{layer},dense:200,{layer}",
            "--optimizer",
            rule,
            "--out",
            tmp_path / rule,
        )
        result = launch(programs / "users_program", "train", *flags, *own, ranks=ranks, env=env)
        assert not device or result.summary["gpu_workers"] > 0
    check_same_model(tmp_path / "copy", tmp_path / "adagrad")


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (("train", *EXACT, "--model", "dense:4,squash:5"), r"rank [12] on .*: the layer wore out"),
        (("train", *EXACT, "--optimizer", "broken"), r"rank 0 on .*: no step"),
        (("impala", "--env", "brittle"), r"rank [12] on .*the world ended"),
    ],
)
def test_an_exception_ends_the_job_with_its_message_and_rank(tmp_path, programs, flags, wanted):
    result = launch(programs / "users_program", *flags, "--out", tmp_path, ranks=3, status=1)
    assert re.search(wanted, result.error) and (tmp_path / "checkpoint.h5").exists()
