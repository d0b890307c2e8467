"""Targets and float images in the user's own units, whatever the format."""

import h5py
import numpy as np
import pytest
import reference
from harness import command, run, train, write_libsvm

WORSE = "worse than always predicting the mean"


def predictions(model, data):
    return np.loadtxt(run(command("predict", "--checkpoint", model, "--data", data)).stdout.split())


def fields(folder, rows=200):
    """Images of a temperature and a pressure, and a target that follows from them."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(rows, 1, 1, 2)) + 0.1 * rng.normal(size=(rows, 6, 6, 2))
    x, y = (z * [15, 900] + [285, 1e5]).astype(np.float32), 3e4 + z.mean((1, 2)) @ [900, -700]
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)
    return x, y, ("--data", folder / "x.npy", "--labels", folder / "y.npy")


@pytest.mark.parametrize("flags", ["linear", "linear --weights table", "mlp:16 --lr 0.03", "fm:2"])
def test_a_libsvm_target_is_fitted_at_any_scale(tmp_path, flags):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4)).round(3)
    y = (3e5 + x @ [4e4, -2e4, 0, 1e4] + rng.normal(0, 1000, 300)).round()
    path = write_libsvm(tmp_path / "a", x, y)
    data = ("--data", path, "--test", path, "--task", "regression")
    result = train(tmp_path / "run", *data, "--model", *flags.split())
    assert result.summary["test_mse"] < 1.5 * 1000**2 and WORSE not in result.stderr
    mse = np.mean((predictions(tmp_path / "run", path) - y) ** 2)
    assert result.summary["test_mse"] == pytest.approx(mse, rel=1e-3)


def test_float_images_are_standardised_by_channel_as_the_checkpoint_says(tmp_path):
    x, y, data = fields(tmp_path)
    out = tmp_path / "run"
    summary = train(
        out, *data, "--model", "conv:4:3,relu", "--steps", 600, "--sync", "bsp", ranks=4
    ).summary
    assert 2 * summary["train_loss"] < 0.02 * y.var()

    with h5py.File(out / "checkpoint.h5") as file:
        mean, scale = file["data/channel_mean"][()], file["data/channel_scale"][()]
        target = file["data"].attrs["target_mean"], file["data"].attrs["target_scale"]
    np.testing.assert_allclose(mean, x.mean((0, 1, 2), dtype=float), rtol=1e-6)
    np.testing.assert_allclose(scale, x.std((0, 1, 2), dtype=float), rtol=1e-5)
    np.testing.assert_allclose(target, (y.mean(), y.std()), rtol=1e-5)
    outputs = reference.outputs(out, ((x - mean) / scale).transpose(0, 3, 1, 2))[:, 0]
    np.testing.assert_allclose(
        predictions(out, data[1]), target[0] + target[1] * outputs, rtol=1e-5
    )

    flags = ("--model", "linear", "--steps", 1, "--max-data-memory", "64K")
    fields(tmp_path, 600)
    scalings = []
    for ranks in (None, 3):
        train(out, *data, *flags, "--overwrite", ranks=ranks)
        with h5py.File(out / "checkpoint.h5") as file:
            scalings.append((list(file["data/channel_mean"]), file["data"].attrs["target_scale"]))
    assert scalings[0] == scalings[1]


def test_a_model_without_biases_still_passes_through_the_origin(tmp_path):
    x = np.random.default_rng(0).uniform(1, 2, (100, 1)).round(3)
    path = write_libsvm(tmp_path / "a", x, 5000 * x[:, 0])
    train(tmp_path / "run", "--data", path, "--model", "linear", "--no-bias")
    (tmp_path / "b").write_text("0 0:0\n0 0:3\n")
    np.testing.assert_allclose(predictions(tmp_path / "run", tmp_path / "b"), [0, 15000], rtol=1e-3)


@pytest.mark.parametrize("split", [(), ("--validation-split", 0.2)])
def test_a_run_that_ends_worse_than_the_mean_says_so(tmp_path, split):
    flags = (*fields(tmp_path)[2], *split, "--model", "linear", "--steps", 200)
    assert WORSE in train(tmp_path / "raw", *flags, "--standardise", "no", "--lr", 0).stderr
    assert WORSE not in train(tmp_path / "standardised", *flags).stderr


def test_a_table_can_be_left_as_it_is(tmp_path):
    (tmp_path / "a.csv").write_text("a,target\n" + "".join(f"{a},{2 * a}\n" for a in (1, 2, 6)))
    flags = ("--data", tmp_path / "a.csv", "--model", "linear", "--no-bias", "--lr", 0.1)
    train(tmp_path / "run", *flags, "--standardise", "no")
    assert reference.outputs(tmp_path / "run", np.ones((1, 1))) == pytest.approx(2, rel=1e-3)
    (tmp_path / "b.csv").write_text("a,other\nNA,0\n10,0\n")  # A gap still takes the mean.
    np.testing.assert_allclose(
        predictions(tmp_path / "run", tmp_path / "b.csv"), [6, 20], rtol=1e-3
    )
    assert (
        "--standardise no"
        in train(tmp_path / "run", "--resume", "--standardise", "yes", status=2).error
    )
