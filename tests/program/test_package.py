"""The Python package: its wheel, and what it reads without PyTorch."""

import shutil
import sys
import zipfile

import numpy as np
import pytest
from harness import ROOT, TOY, run, train, weights
from scripts import TORCH_PYTHON

sys.path.insert(0, str(ROOT / "python"))
import drover


def test_the_wheel_is_pure_and_typed_and_imports_no_pytorch(tmp_path):
    pip = [TORCH_PYTHON, "-m", "pip", "-q"]
    run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT])
    (wheel,) = tmp_path.glob("drover-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("METADATA"))).decode()
    assert "drover/py.typed" in names and all(name.startswith("drover") for name in names)
    required = [line for line in metadata.splitlines() if line.startswith("Requires-Dist")]
    assert required == [f"Requires-Dist: {name}" for name in ("cloudpickle", "h5py", "numpy")]
    run([*pip, "install", "--no-deps", "--target", tmp_path / "site", wheel])
    script = "import sys, drover; assert 'torch' not in sys.modules; import drover.torch"
    run([TORCH_PYTHON, "-c", script], cwd=tmp_path / "site")


@pytest.mark.parametrize("run_folder", sorted(ROOT.glob("tests/fixtures/*/policy")), ids=str)
def test_every_format_loads(run_folder):
    np.testing.assert_equal(drover.load(run_folder), weights(run_folder))


def test_what_cannot_be_loaded_is_refused(tmp_path):
    def error(path):
        with pytest.raises(drover.CheckpointError) as caught:
            drover.load(path)
        return str(caught.value)

    train(tmp_path / "mlp", *TOY, "--steps", 1)
    whole = (tmp_path / "mlp/checkpoint.h5").read_bytes()
    damaged = shutil.copy(tmp_path / "mlp/checkpoint.h5", tmp_path / "damaged.h5")
    damaged.write_bytes(whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:])
    assert "is damaged" in error(damaged)
    damaged.write_bytes(whole[:5000])
    assert "not a whole" in error(damaged)
    assert "not a Drover checkpoint" in error(tmp_path / "mlp/metrics.h5")
    train(tmp_path / "fm", "--data", "synthetic:sparse,rows=50", "--model", "fm:2", "--steps", 1)
    assert "sparse table" in error(tmp_path / "fm")
