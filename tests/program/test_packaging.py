"""From a clone to a prefix and to a .deb. Both must work once the clone is gone."""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import MPIEXEC, ROOT, TOY, run
from scripts import TORCH_PYTHON

NOBODY = 65534
AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture(scope="module")
def folder():
    """Of the committed sources. Unlike pytest's own folders, any user can enter it."""
    if platform.machine() != "x86_64" or not shutil.which("dpkg-shlibdeps"):
        pytest.skip("needs x86-64 and dpkg-dev")
    with tempfile.TemporaryDirectory() as name:
        folder, clone = Path(name), Path(name, "clone")
        folder.chmod(0o777)
        run(["git", "clone", "-q", f"file://{ROOT}", clone])
        for step in (
            ["cmake", "--preset", "deb"],
            ["cmake", "--build", "--preset", "deb", "--parallel", str(os.cpu_count())],
            ["cmake", "--install", "build-deb", "--prefix", folder / "prefix"],
            ["cpack", "--config", "build-deb/CPackConfig.cmake", "-B", folder],
        ):
            subprocess.run(step, cwd=clone, check=True)
        shutil.rmtree(clone)
        yield folder


def check_that_a_user_trains(program, folder):
    home = Path(tempfile.mkdtemp(dir=folder))
    home.chmod(0o777)
    options = {"cwd": home, "env": {"HOME": str(home), "TMPDIR": str(home)}, **AS_USER}
    assert "x86-64-v3" in run([program, "--version"], **options).stdout
    argv = [MPIEXEC, "-n", "3", program, "train", *TOY, "--out", "runs/first"]
    assert run(argv, **options).summary["test_accuracy"] > 0.8
    package = {"PYTHONPATH": str(program.parents[1] / "lib/python3/dist-packages")}
    argv = [program, "run", "--", TORCH_PYTHON, ROOT / "benchmarks/gpu/script_check.py", "cpu"]
    assert run(argv, cwd=home, env=package).summary["logged"]["agreement"] > 5
    if python := os.environ.get("DROVER_PYTHON"):  # Gymnasium's host is in the program.
        flags = ["--env", "gym:CartPole-v1", "--steps", "3", "--python", python]
        assert run([program, "impala", *flags], cwd=home).summary["steps"] >= 3


def test_from_a_prefix(folder):
    check_that_a_user_trains(folder / "prefix/bin/drover", folder)


def test_from_the_deb(folder):
    (package,) = folder.glob("*.deb")
    depends = run(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert "openmpi-bin" in depends and "hdf5" in depends and "cublas" not in depends
    run(["dpkg-deb", "--extract", package, folder / "root"])
    assert list((folder / "root/usr/share/man/man1").glob("drover.1*"))
    check_that_a_user_trains(folder / "root/usr/bin/drover", folder)


def test_the_python_package_installs_from_a_git_url(tmp_path):
    pip = [TORCH_PYTHON, "-m", "pip", "install", "--no-deps", "--target", tmp_path]
    run([*pip, f"git+file://{ROOT}"])
    run([TORCH_PYTHON, "-c", "import drover.torch"], cwd=tmp_path)
