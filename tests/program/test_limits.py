"""Machines that fall short. Sanitizers cannot run under these limits."""

import platform
import resource
import shutil

import numpy as np
import pytest
from harness import DROVER, TOY, full, run, saved_step, train, write_idx


def limit(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def test_an_older_cpu_is_told_so():
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("needs qemu-x86_64")
    error = run(["qemu-x86_64", "-cpu", "Nehalem", DROVER, "--version"], status=1).error
    assert "built for a newer CPU" in error and "avx2" in error and "-DDROVER_ARCH" in error


def test_a_model_beyond_the_address_space_limit(tmp_path):
    flags = (*TOY, "--model", "mlp:8000,8000")
    error = train(tmp_path, *flags, preexec_fn=limit(resource.RLIMIT_AS, 2**31), status=2).error
    assert "too large for memory" in error


@pytest.mark.parametrize(
    "flags",
    [full("--dry-run"), full("--steps 2"), "--steps 2 --validation-split 0.1 --test-split 0.1"],
)
def test_data_beyond_the_address_space_limit_streams(tmp_path, flags):
    data = ("--data", "synthetic:classification,features=900,rows=156000", "--model", "logistic")
    small = limit(resource.RLIMIT_AS, 800_000 * 1024)
    assert "streams from disk" in train(tmp_path, *data, *flags.split(), preexec_fn=small).stderr


def test_a_checkpoint_that_cannot_be_written(tmp_path):
    flags = (*TOY, "--model", "mlp:900,900", "--steps", 2)
    small_files = limit(resource.RLIMIT_FSIZE, 5 * 2**20)
    assert "File too large" in train(tmp_path, *flags, preexec_fn=small_files, status=2).error
    train(tmp_path, *flags)
    error = train(tmp_path, "--resume", "--steps", 4, preexec_fn=small_files, status=1).error
    assert "checkpoint.h5: File too large" in error
    assert saved_step(tmp_path) == 2 and not list(tmp_path.glob("*.partial"))


def test_a_header_that_claims_huge_rows_costs_no_memory(tmp_path):
    (tmp_path / "x").write_bytes(bytes.fromhex("00000e02 00000001 31323334 35f83738"))
    labels = write_idx(tmp_path / "y", np.ones(1))
    flags = ("--data", tmp_path / "x", "--labels", labels)
    small = limit(resource.RLIMIT_AS, 6 * 2**30)
    assert "cut off" in train(tmp_path / "run", *flags, preexec_fn=small, status=2).error
