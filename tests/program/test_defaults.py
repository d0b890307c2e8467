"""The defaults that Drover fits to the data give good answers, and yield to the user's flags."""

import numpy as np
import pytest
from harness import state_bits, stored_config, train, write_libsvm
from test_recommenders import write_csv
from test_targets import columns, predicted

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=(600, 8))
SIGNAL = X @ RANDOM.normal(size=8) / 3
NOISY = SIGNAL + RANDOM.normal(size=600)


def test_a_libsvm_table_in_its_own_units_reaches_least_squares(tmp_path):
    x = (X + np.arange(8)) * 10.0 ** np.arange(-3, 5) * (RANDOM.random(X.shape) < 0.9)
    data = write_libsvm(tmp_path / "a.libsvm", x, NOISY)
    flags = ("--data", data, "--model", "linear", "--sync", "bsp")
    train(tmp_path / "run", *flags, ranks=3)
    ones = np.c_[x, np.ones(600)]
    best = ones @ np.linalg.lstsq(ones, NOISY, rcond=None)[0]
    error = np.mean((predicted(tmp_path / "run", data) - NOISY) ** 2)
    assert error == pytest.approx(np.mean((best - NOISY) ** 2), rel=2e-3)

    train(tmp_path / "parts", *flags, "--steps", 30, "--epochs", 9, ranks=3)
    train(tmp_path / "parts", "--resume", ranks=3)
    train(tmp_path / "whole", *flags, "--epochs", 9, ranks=3)
    assert state_bits(tmp_path / "parts") == state_bits(tmp_path / "whole")


def test_the_default_mlp_does_not_fit_a_small_tables_noise(tmp_path):
    def r2(name, y, *flags):
        sides = [
            write_csv(tmp_path / f"{side}.csv", **columns("x", X[rows]), target=y[rows])
            for side, rows in (("train", slice(300)), ("test", slice(300, None)))
        ]
        flags += ("--data", sides[0], "--test", sides[1])
        return train(tmp_path / name, *flags).summary["test_r2"]

    possible = 1 - np.mean((NOISY - SIGNAL)[300:] ** 2) / NOISY[300:].var()
    assert r2("default", NOISY) > possible - 0.08
    assert r2("plain", NOISY, "--l2", 0) < possible - 0.2
    assert r2("clean", SIGNAL) > 0.99


@pytest.mark.parametrize(
    ("flags", "l2"), [((), 12 / 4 / 600), (("--lr", 0.1), 0), (("--l2", 0.5), 0.5)]
)
def test_a_sparse_table_has_a_penalty_unless_it_is_tuned_by_hand(tmp_path, flags, l2):
    data = write_libsvm(tmp_path / "a.libsvm", (X > 0) / 2, NOISY > 0)
    train(tmp_path / "run", "--data", data, "--model", "logistic", "--weights", "table", *flags)
    assert float(stored_config(tmp_path / "run")["l2"]) == pytest.approx(l2)
