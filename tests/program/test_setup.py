"""The set-up scripts, on machines that are mocked by their PATH."""

import os
import shutil

import pytest
from harness import ROOT, run

BASH = shutil.which("bash")


@pytest.fixture
def machine(tmp_path):
    """A folder for PATH with no compiler and no package manager."""
    for tool in ("bash", "dirname", "env"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    return tmp_path


def test_without_apt_what_is_missing_is_named(machine):
    env = {"PATH": str(machine), "FASHION_MNIST": str(machine / "absent"), "CXX": "c++"}
    log = run([BASH, ROOT / "jobs/quickstart.sh"], env=env, status=1).stderr
    assert "apt-get install g++ cmake ninja-build openmpi-bin dataset-fashion-mnist\n" in log


def test_with_apt_it_is_installed_through_sudo_unless_root(machine):
    for name, then in (("apt-get", ""), ("sudo", '"$@"')):
        (machine / name).write_text(f'#!{BASH}\necho {name} "$@" >>"{machine}/calls"\n{then}\n')
        (machine / name).chmod(0o755)
    eigen = "Eigen (Debian and Ubuntu: libeigen3-dev)"
    script = f'source "{ROOT}/jobs/setup.sh"; install_packages "{eigen}"'
    run([BASH, "-euc", script], env={"PATH": str(machine)})
    calls = (machine / "calls").read_text()
    assert calls.endswith("install -y --no-install-recommends libeigen3-dev\n")
    assert ("sudo" in calls) == (os.geteuid() != 0)


def test_cmake_names_every_missing_library(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Eigen3", "HDF5", "MPI")]
    run(["cmake", "-S", ROOT, "-B", tmp_path, *hidden], status=1)
    packages = [line.split(": ")[1] for line in (tmp_path / "missing.txt").read_text().splitlines()]
    assert packages == ["libopenmpi-dev)", "libeigen3-dev)", "libhdf5-dev)"]


def test_an_absent_mpi_is_not_replaced_by_another(tmp_path):
    run(["cmake", "-S", ROOT, "-B", tmp_path, "-DMPI_EXECUTABLE_SUFFIX=.absent"], status=1)
    assert (tmp_path / "missing.txt").read_text() == "MPI (Debian and Ubuntu: libabsent-dev)\n"
