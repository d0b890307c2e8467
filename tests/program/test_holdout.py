"""Held-out rows: a fair and stable sample, from which nothing is learnt."""

import json
import shutil

import h5py
import numpy as np
import pytest
from harness import ROOT, command, datasets, run, state_bits, table, train, weights, write_libsvm
from test_reading import save, schema

ONE_STEP = ("--steps", 1, "--lr", 0)


def trained_rows(out, rows, *flags, **options):
    """Which rows were trained on, for data in which row i alone has feature i, and the label 1."""
    flags += ("--model", "linear", "--no-bias", "--weights", "table", "--standardise", "no")
    train(out, *flags, "--epochs", 1, "--sync", "bsp", "--overwrite", **options)
    return np.isin(np.arange(rows), datasets(out / "checkpoint.h5", "table/keys")["table/keys"])


def numbered(path, numbers, padding=""):
    path.write_text("".join(f"1 {i}:1{padding}\n" for i in numbers))
    return path


def held_out_counts(out, path, share, *more, ranks=None):
    """The held-out rows, and the share of them that have the first class."""
    flags = ("--data", path, "--validation-split", share, "--model", "softmax", *ONE_STEP, *more)
    summary = train(out, *flags, "--overwrite", ranks=ranks).summary
    with h5py.File(out / "checkpoint.h5") as file:
        # A model of zeros names the first class, so its accuracy is that class's share.
        return file["data"].attrs["train_rows"], summary["test_accuracy"], schema(out)


@pytest.mark.parametrize("seed", range(6))
def test_a_table_with_repeated_rows_gives_a_fair_sample_on_any_ranks(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows, kinds = rng.integers(3000, 6000), rng.integers(2, 9)
    share = rng.uniform(0.05, 0.5)
    kind = rng.integers(kinds, size=rows)
    y = (rng.random(rows) < rng.uniform(0.1, 0.9, kinds)[kind]).astype(int)
    if seed % 3 == 1:
        order = np.lexsort((kind, y))
        kind, y = kind[order], y[order]
    elif seed % 3 == 2:
        y = (np.arange(rows) % rng.choice([4, 5, 10, 20]) == 0).astype(int)
    cells = [[f"kind {k}", k % 3, label] for k, label in zip(kind, y)]
    path = save(tmp_path / "a.csv", cells, ["kind", "size", "label"])

    alone = held_out_counts(tmp_path / "run", path, share)
    held, first = rows - alone[0], np.mean(y == 0)
    assert abs(held - share * rows) < 2 + 4 * np.sqrt(rows / 20) / 2
    assert abs(alone[1] - first) < 4 * np.sqrt(first * (1 - first) / held)
    more = [(), ("--max-data-memory", "64K"), ("--partition", "dirichlet:0.5")][seed // 2]
    assert held_out_counts(tmp_path / "run", path, share, *more, ranks=3 + seed % 2) == alone


def test_rows_keep_their_side_as_files_grow(tmp_path):
    out, split = tmp_path / "run", ("--validation-split", 0.2)
    before = trained_rows(out, 200, "--data", numbered(tmp_path / "a", range(200)), *split)
    after = trained_rows(out, 333, "--data", numbered(tmp_path / "b", range(333)), *split, ranks=4)
    assert before.sum() == 160 and list(after[:200]) == list(before)

    glob = ("--data", tmp_path / "day-*", *split)
    numbered(tmp_path / "day-2", range(100))
    numbered(tmp_path / "day-3", range(100, 200))
    before = trained_rows(out, 200, *glob)
    numbered(tmp_path / "day-10", range(200, 300))  # It comes first.
    numbered(tmp_path / "day-2", [*range(100), *range(300, 340)])
    assert list(trained_rows(out, 340, *glob, ranks=3)[:200]) == list(before)
    assert list(before[:100]) != list(before[100:])


def test_a_file_that_workers_read_in_blocks_is_split_alike(tmp_path):
    rows, padding = 3400, " # " + "x" * 10_000
    flags = ("--data", numbered(tmp_path / "a", range(rows), padding), "--validation-split", 0.2)
    by_blocks = trained_rows(tmp_path / "run", rows, *flags, ranks=3)
    by_rows = trained_rows(tmp_path / "run", rows, *flags, ranks=4)
    assert list(by_blocks) == list(by_rows) and abs(by_rows.mean() - 0.8) < 0.01
    numbered(tmp_path / "a", range(rows // 2), padding)
    assert list(trained_rows(tmp_path / "run", rows // 2, *flags)) == list(by_rows[: rows // 2])


@pytest.mark.parametrize("form", ["csv", "streamed csv", "array", "images", "libsvm"])
def test_nothing_is_learnt_from_held_out_rows(tmp_path, form):
    rows, split = 200, ("--validation-split", 0.2, "--test-split", 0.1)
    if form == "streamed csv":
        rows, split = 3000, (*split, "--max-data-memory", "64K")
    numbers = numbered(tmp_path / "numbers", range(rows))
    held = ~trained_rows(tmp_path / "run", rows, "--data", numbers, *split)
    rng = np.random.default_rng(0)
    x, y = rng.normal(50, 9, (rows, 5)).round(2), rng.normal(900, 40, rows).round(2)

    def learnt(change):
        other = change * held
        changed, targets = x + 1000 * other[:, None], y - 500 * other
        data = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "y.npy")
        np.save(data[3], targets)
        if form == "libsvm":
            data = ("--data", write_libsvm(tmp_path / "a", np.c_[changed, other], targets))
        elif form in ("array", "images"):
            np.save(data[1], changed if form == "array" else changed[:, :4].reshape(-1, 2, 2))
        else:
            cells = [
                [a if i % 7 else "", "new" if other[i] else "pq"[i % 2], b if other[i] else "", c]
                for i, (a, b, c) in enumerate(zip(changed[:, 0], changed[:, 1], targets))
            ]
            data = ("--data", save(tmp_path / "a.csv", cells, ["a", "word", "b", "target"]))
        flags = (*data, *split, "--model", "mlp:4", "--steps", 9, "--sync", "bsp", "--overwrite")
        summary = train(tmp_path / "run", *flags, ranks=3).summary
        return state_bits(tmp_path / "run"), summary["train_loss"], summary["test_loss"]

    plain, changed = learnt(0), learnt(1)
    assert plain[:2] == changed[:2] and changed[2] > 10 * plain[2]


def test_more_rows_do_not_turn_memorised_rows_into_test_rows(tmp_path):
    rng = np.random.default_rng(0)
    cells = np.c_[rng.random((401, 20)).round(4), rng.integers(2, size=401)].tolist()
    names, split = [*map("x{}".format, range(20)), "label"], ("--validation-split", 0.2)
    flags = ("--data", save(tmp_path / "a.csv", cells[:400], names), "--model", "mlp:64")
    first = train(tmp_path / "first", *flags, *split, "--lr", 0.01, "--steps", 400).summary
    flags = ("--data", save(tmp_path / "b.csv", cells, names), "--init-from", tmp_path / "first")
    again = train(tmp_path / "again", *flags, *split, *ONE_STEP).summary
    assert first["train_loss"] < 0.05
    assert again["test_accuracy"] == pytest.approx(first["test_accuracy"], abs=1 / 80)


def test_a_class_that_was_held_out_altogether_is_named(tmp_path):
    numbers, split = numbered(tmp_path / "numbers", range(60)), ("--validation-split", 0.2)
    y = np.arange(60) % 2
    y[np.argmin(trained_rows(tmp_path / "run", 60, "--data", numbers, *split))] = 7
    flags = ("--data", write_libsvm(tmp_path / "a", np.ones((60, 1)), y), *split, *ONE_STEP)
    log = train(tmp_path / "rare", *flags).stderr
    assert "3 classes" in log and "no training row has the label 7" in log and "--task" in log


def evaluate(model, data):
    return run(command("evaluate", "--checkpoint", model, "--data", data)).summary


@pytest.mark.parametrize("form", ["dense", "table"])
def test_validation_rows_choose_the_model_and_test_rows_score_it(tmp_path, form):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 200, 4))
    y = (x[..., 0] > 0) ^ [[0], [1], [0]]  # The more is learnt, the worse the second file scores.
    data, contrary, test = (write_libsvm(tmp_path / str(i), x[i], y[i]) for i in range(3))
    flags = ("--data", data, "--validation", contrary, "--test", test, "--model", "logistic")
    flags += ("--weights", form, "--epochs", 50, "--eval-every", 1, "--patience", 3)
    out = tmp_path / "run"
    summary = train(out, *flags, "--metric", "loss", "--sync", "bsp", ranks=3).summary

    assert (summary["metric"], summary["epochs"]) == ("validation_loss", 4)
    for name, path in (("validation", contrary), ("test", test)):
        scored = evaluate(out, path)
        for figure in ("loss", "accuracy", "auc"):
            assert summary[f"{name}_{figure}"] == pytest.approx(scored[f"test_{figure}"], rel=1e-5)
            assert table(out, "eval")[f"{name}_{figure}"][-1] == summary[f"{name}_{figure}"]
    if form == "dense":
        assert summary["best_step"] == table(out, "eval")["step"][0]
        best = evaluate(out / "best.h5", test)["test_loss"]
        assert summary["best_test_loss"] == pytest.approx(best, rel=1e-5)


def test_one_file_gives_all_three_and_one_held_out_set_is_the_test_data(tmp_path):
    path = numbered(tmp_path / "a", range(200))
    flags = ("--data", path, "--model", "linear", "--validation-split", 0.2, *ONE_STEP)
    both = train(tmp_path / "both", *flags, "--test-split", 0.1)
    assert "140 training rows, 40 validation rows and 20 test rows" in both.stderr
    assert both.summary["metric"] == "validation_mse"
    one = train(tmp_path / "one", *flags)
    assert "160 training rows and 40 test rows" in one.stderr
    assert one.summary["metric"] == "test_mse" and "validation_mse" not in one.summary
    for more, words in [
        (("--test-split", 0.8), "leave no training rows"),
        (("--validation", path), "leave one out"),
        (("--test-split", 0.1, "--test", path), "leave one out"),
    ]:
        assert words in train(tmp_path / "refused", *flags, *more, status=2).error


DATA = ROOT / "tests/fixtures/data"
SAVED = {
    "csv": ("--data", DATA / "houses.csv"),
    "libsvm": ("--data", DATA / "prices.libsvm"),
    "images": ("--data", DATA / "fields.npy", "--labels", DATA / "depths.npy"),
}


@pytest.mark.parametrize("kind", SAVED)
@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_run_keeps_its_own_split_and_scaling(tmp_path, version, kind):
    fixture, data = ROOT / f"tests/fixtures/format-{version}/{kind}", SAVED[kind]
    was = json.loads((fixture / "summary.json").read_text())
    out = shutil.copytree(fixture, tmp_path / "run")
    launches = [
        train(out, "--resume", *data, "--steps", was["steps"] + 1, "--lr", 0, ranks=3),
        train(out, "--resume", "--steps", was["steps"] + 2),  # From this version's checkpoint.
        train(
            tmp_path / "new", "--init-from", fixture, *data, *ONE_STEP, "--validation-split", 0.25
        ),
    ]
    for launch in launches:
        for key in ("train_loss", "test_mse"):
            assert launch.summary[key] == pytest.approx(was[key], rel=1e-4)
    assert all(np.array_equal(w, weights(fixture)[name]) for name, w in weights(out).items())

    wanted = np.loadtxt(fixture / "predictions.txt")
    for model in (fixture, out):
        answers = run(command("predict", "--checkpoint", model, *data[:2])).stdout
        np.testing.assert_allclose(np.loadtxt(answers.splitlines()), wanted, rtol=1e-4, atol=1e-3)
    scored = run(command("evaluate", "--checkpoint", fixture, *data)).summary["test_loss"]
    assert min(was["train_loss"], was["test_loss"]) < scored
    assert scored < max(was["train_loss"], was["test_loss"])
