"""Columns of dates and times."""

import numpy as np
import pytest
from harness import state_bits, train
from test_recommenders import write_csv

START = np.datetime64("2031-01-01T00:00:00")


def sales(path, first, count):
    """A trend, and a cycle in each day and in each week."""
    hours = np.arange(first, first + count) * 5
    target = hours / 1000 + np.sin(2 * np.pi * hours / 24 + 1) + np.cos(2 * np.pi * hours / 168)
    return write_csv(path, when=START + hours * 3600, target=target.round(4))


@pytest.mark.parametrize("flags", ["", "--weights table --l2 0", "--standardise no"])
def test_a_trend_and_cycles_carry_on_into_the_future(tmp_path, flags):
    data = (
        "--data",
        sales(tmp_path / "a.csv", 0, 600),
        "--test",
        sales(tmp_path / "b.csv", 600, 200),
    )
    result = train(tmp_path / "run", *data, "--model", "linear", *flags.split(), ranks=3)
    assert '1 of times ("when")' in result.stderr and result.summary["test_mse"] < 1e-3


def test_every_notation_of_a_time_gives_the_same_model(tmp_path):
    times = START + np.arange(100) * 27_900
    notations = {
        "plain": times,
        "spaced": [str(time).replace("T", " ")[:-3] for time in times],
        "slashes": [str(time).replace("-", "/") + ".000Z" for time in times],
        "ahead": [f"{time + 19_800}+05:30" for time in times],
        "behind": [f"{time - 3600} -0100" for time in times],
    }
    for name, cells in notations.items():
        data = write_csv(tmp_path / f"{name}.csv", when=cells, target=np.arange(100) / 7)
        train(tmp_path / name, "--data", data, "--model", "linear", "--steps", 3)
        assert state_bits(tmp_path / name) == state_bits(tmp_path / "plain"), name


@pytest.mark.parametrize("days", [["1/2/2031", "3/2/2031"], ["2031-02-01", "2031-02-30"]])
def test_dates_that_cannot_be_read_are_words_with_a_warning(tmp_path, days):
    data = write_csv(tmp_path / "data.csv", day=days * 9, target=np.arange(18) / 7)
    assert '"day" was read as words' in train(tmp_path / "run", "--data", data, "--steps", 1).stderr


def test_a_bad_date_in_the_test_data_is_refused_with_its_place(tmp_path):
    test = write_csv(tmp_path / "b.csv", when=["2031-05-01", "", "soon"], target=[1, 2, 3])
    error = train(
        tmp_path / "run", "--data", sales(tmp_path / "a.csv", 0, 50), "--test", test, status=2
    ).error
    assert 'b.csv:4: "soon" in "when" is not a date' in error


def test_many_ambiguous_dates_are_refused_with_the_notation_to_use(tmp_path):
    days = [f"{day}/1/2031" for day in range(1, 31)]
    data = write_csv(tmp_path / "data.csv", day=days, target=np.arange(30) / 7)
    assert (
        "write every cell as YYYY-MM-DD" in train(tmp_path / "run", "--data", data, status=2).error
    )
