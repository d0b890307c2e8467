"""drover doctor, and what happens where CUDA cannot be used."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness import DROVER, OPEN_MPI, TOY, command, run, train


def test_alone():
    report = run(command("doctor", "--device", "cpu")).stdout
    assert "HDF5 1." in report or "HDF5 2." in report
    assert "not tried" in report and report.endswith("All checks passed.\n")


@pytest.mark.parametrize("shared", ["on", "off"])
def test_under_mpirun(shared):
    lines = run(command("doctor", "--shared-memory", shared, "--device", "cpu", ranks=3)).stdout
    assert [line.split()[0] for line in lines.splitlines()[2:7]] == [*"012", "allreduce", "push,"]
    assert "through MPI" in lines and lines.count("iB/s") == 2
    assert all("shared memory" in line for line in lines.splitlines()[2:5])


@pytest.mark.skipif(not OPEN_MPI, reason="it chooses Open MPI's transport")
@pytest.mark.parametrize(("btl", "shown"), [("self,tcp", "TCP"), ("self,vader", "shared memory")])
def test_it_names_the_transport_that_mpi_was_given(btl, shown):
    env = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": btl}
    lines = run(command("doctor", "--device", "cpu", ranks=2), env=env).stdout.splitlines()
    assert [line.rsplit("  ", 1)[1] for line in lines[2:4]] == [shown, shown]


def test_it_takes_only_its_own_flags():
    assert "unknown flag" in run(command("doctor", "--lr", 1), status=2).error
    assert "--device" in run(command("doctor", "--help")).stdout


def test_without_a_module(tmp_path):
    program = shutil.copy(DROVER, tmp_path)
    for words in (["train", "--out", tmp_path / "run", *TOY], ["doctor"]):
        assert "there is no CUDA module" in run([program, *words, "--device", "cuda"], 2).error
        result = run([program, *words])
        assert "cpu, because there is no CUDA module" in result.stdout + result.stderr


def test_with_a_file_that_is_no_module(tmp_path):
    env = {"DROVER_CUDA_MODULE": __file__}
    assert "does not load" in train(tmp_path, *TOY, "--device", "cuda", env=env, status=2).error


def test_with_no_gpu_in_sight(tmp_path):
    if not (Path(DROVER).parent / "libdrover_cuda.so").exists():
        pytest.skip("the CUDA module was not built")
    error = train(
        tmp_path, *TOY, "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""}, status=2
    ).error
    assert "there is no NVIDIA driver" in error or "there is no CUDA device" in error


def test_the_program_links_no_cuda_library():
    libraries = subprocess.check_output(["objdump", "-p", DROVER], text=True)
    needed = [line.split()[1] for line in libraries.splitlines() if "NEEDED" in line]
    assert any("mpi" in name for name in needed)
    assert not [name for name in needed if name.startswith(("libcuda", "libcublas", "libnccl"))]
