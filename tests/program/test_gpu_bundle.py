"""The bundle for a GPU machine, unpacked away from the project and rehearsed on the emulator."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import DROVER, ROOT, run

pytestmark = pytest.mark.skipif(
    "Open MPI v4" not in run([DROVER, "--version"]).stdout, reason="the bundle needs Open MPI 4"
)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    run([ROOT / "benchmarks/gpu/bundle.sh", Path(DROVER).parent, folder])
    assert (folder / "drover-gpu.tar.xz").stat().st_size < 54 << 20  # With room for the sources.
    run(["tar", "xf", "drover-gpu.tar.xz"], cwd=folder)
    return folder / "drover-gpu"


def check(bundle, out, *flags, env=None, status=None):
    python = os.environ.get("TORCH_PYTHON", sys.executable)
    env = {"PYTHON": python, "CUDAARCHS": "75", "CUDA_VISIBLE_DEVICES": "0,1,2,3"} | (env or {})
    run([bundle / "run.sh", "--out", out, *flags], status, env=env)
    return json.loads((out / "summary.json").read_text())["steps"]


def move_libraries_to_wheels(folder):
    """Makes a copy of the toolkit without cuBLAS, cuDNN and NCCL, and wheels that have them."""
    # The nvcc on the path may be a script that starts the toolkit's.
    said = run([os.environ["NVCC"], "--dryrun", "-x", "cu", "-c", os.devnull]).stderr
    toolkit = Path(re.search(r"^#\$ TOP=(.*)", said, re.M)[1]).resolve()
    run(["cp", "-rsL", toolkit, folder / "cuda"])
    (folder / "cuda/bin/nvcc").unlink()  # It finds the toolkit from where it really lies.
    shutil.copy(toolkit / "bin/nvcc", folder / "cuda/bin")
    for name in ("cublas", "cudnn", "nccl"):
        for kind, pattern in (("include", f"{name}*.h"), ("lib", f"lib{name}*")):
            wheel = folder / "site/nvidia" / name / kind
            wheel.mkdir(parents=True)
            for file in (folder / "cuda").rglob(pattern):
                # A wheel has only the names with a version.
                if "stubs" not in file.parts and not file.name.endswith((".so", ".a")):
                    file.replace(wheel / file.name)
                file.unlink(missing_ok=True)


def test_it_compiles_with_libraries_from_wheels(bundle, tmp_path):
    move_libraries_to_wheels(tmp_path)
    env = {"CUDACXX": str(tmp_path / "cuda/bin/nvcc"), "PYTHONPATH": str(tmp_path / "site")}
    steps = check(bundle, tmp_path / "out", "--stages", "build", "--patience", "9", env=env)
    assert {step["status"] for step in steps} == {"passed"}, (
        tmp_path / "out/build.log"
    ).read_text()
    assert f"{tmp_path}/site/nvidia/cublas/lib/libcublasLt.so" in (
        run(["ldd", bundle / "build/libdrover_cuda.so"], env={"LD_LIBRARY_PATH": ""}).stdout
    )


@pytest.mark.full
def test_without_cudnn_the_module_builds_and_says_so(tmp_path):
    build, version = tmp_path / "build", run([DROVER, "--version"]).stdout.split()[1]
    options = ("-DDROVER_CUDNN=OFF", "-DCMAKE_CUDA_ARCHITECTURES=75", f"-DDROVER_VERSION={version}")
    said = run(["cmake", "-S", ROOT / "jobs/cuda", "-B", build, *options]).stdout
    assert "Without cuDNN, GPUs will convolve by unfolding images" in said
    run(["cmake", "--build", build, "--parallel", "2"])
    assert "cudnn" not in run(["ldd", build / "libdrover_cuda.so"]).stdout.replace(str(build), "")


def test_a_stage_that_hangs_or_fails_stops_no_other(bundle, tmp_path):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text("#!/bin/sh\necho stuck\nexec sleep 1000\n")
    sanitizer.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "EMULATED_FAULT": "no_device"}
    flags = ("--stages", "sanitizer", "nccl", "--patience", "0.1")
    flags += ("--rehearse", os.environ["EMULATED_MODULE"])
    steps = check(bundle, tmp_path / "out", *flags, env=env, status=1)
    assert [step["stage"] for step in steps] == ["sanitizer", "nccl", "nccl"]
    assert steps[0]["status"] == "timed out" and "passed" not in str(steps)
    assert "stuck" in (tmp_path / "out/sanitizer.log").read_text()
    assert "timed out sanitizer" in (tmp_path / "out/summary.txt").read_text()


@pytest.mark.full
def test_a_rehearsal_passes(bundle, tmp_path):
    stages = ["conformance", "nccl", "training", "scripts", "timings"]
    flags = ("--stages", *stages, "--patience", "9", "--rehearse", os.environ["EMULATED_MODULE"])
    steps = check(bundle, tmp_path, *flags)
    assert all(step["status"] == "passed" for step in steps), steps
    assert {step["stage"] for step in steps} == {log.stem for log in tmp_path.glob("*.log")}
    assert {step["stage"] for step in steps} == set(stages)
