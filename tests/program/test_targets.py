"""Several targets, weights, and the losses and figures, against NumPy."""

import h5py
import numpy as np
import pytest
from harness import command, run, state_bits, train, weights, write_libsvm
from test_recommenders import write_csv

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4))
UNITS = np.array([1e-3, 1, 1e4])
Y = (X @ RANDOM.normal(size=(4, 3)) + RANDOM.normal(0, 0.3, (400, 3)) + 7) * UNITS
W = RANDOM.integers(0, 4, 400)
CONVERGE = ("--model", "linear", "--batch", "all", "--sync", "bsp", "--steps", 600, "--lr", 0.05)


def saved(folder, **arrays):
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    return [folder / f"{name}.npy" for name in arrays]


def predict(out, data, *flags, **options):
    return run(command("predict", "--checkpoint", out, "--data", data, *flags, **options))


def predicted(out, data, *flags, **options):
    return np.loadtxt(predict(out, data, *flags, **options).stdout.splitlines())


def least_squares(y, w=None):
    x, root = np.c_[X, np.ones(len(X))], np.sqrt(np.ones(len(X)) if w is None else w)
    return x @ np.linalg.lstsq(x * root[:, None], (y.T * root).T, rcond=None)[0]


def columns(prefix, values):
    return {f"{prefix}{i}": column for i, column in enumerate(values.T)}


@pytest.mark.parametrize("form", ["array", "fortran", "csv", "streamed", "ids"])
def test_targets_of_any_units_reach_least_squares(tmp_path, form):
    data, labels = saved(tmp_path, x=X, y=np.asfortranarray(Y) if form == "fortran" else Y)
    flags = ["--labels", labels, "--test", data, "--test-labels", labels]
    if form in ("csv", "ids"):
        data = write_csv(tmp_path / "a.csv", **columns("y", Y), **columns("x", X), k=[1] * 400)
        flags = ["--label-column", "y0..y2", "--test", data]
        flags += ["--id-columns", "k", "--l2", 0, "--optimizer", "adam"] * (form == "ids")
    if form == "streamed":
        flags[1] = saved(tmp_path, y8=np.tile(Y, (8, 1)))[0]
        flags += ["--max-data-memory", "64K", "--data", *saved(tmp_path, x8=np.tile(X, (8, 1)))]
    else:
        flags += ["--data", data]
    summary = train(tmp_path / "run", *flags, *CONVERGE, ranks=3).summary
    got = predicted(tmp_path / "run", data, ranks=2)
    np.testing.assert_allclose(got / UNITS, least_squares(Y) / UNITS, atol=2e-3)
    assert summary["test_mse"] == pytest.approx(np.mean((got - Y) ** 2), rel=1e-4)
    assert summary["test_mae"] == pytest.approx(np.mean(abs(got - Y)), rel=1e-4)
    assert summary["test_r2"] == pytest.approx(np.mean(1 - ((got - Y) ** 2).mean(0) / Y.var(0)))


def test_a_field_keeps_its_shape_through_shards_a_resume_and_predictions(tmp_path):
    field = 3e5 + 40 * np.einsum(
        "ni,ijk->njk", X, np.random.default_rng(1).normal(size=(4, 10, 12))
    )
    field[:, 0] = 3e5  # A boundary.
    for shard in range(4):
        with h5py.File(tmp_path / f"s{shard}.h5", "w") as file:
            file["x"], file["y"] = X[shard::4], field[shard::4]
    flags = ("--data", tmp_path / "s*.h5:/x", "--labels", tmp_path / "s*.h5:/y", "--epochs", 60)
    flags += (
        "--model",
        "mlp:32",
        "--sync",
        "bsp",
        "--batch",
        16,
        "--lr",
        0.01,
        "--test-split",
        0.2,
    )
    assert train(tmp_path / "whole", *flags, ranks=3).summary["test_r2"] > 0.99
    train(tmp_path / "parts", *flags, "--steps", 50, ranks=3)
    train(tmp_path / "parts", *flags, "--resume", ranks=3)
    assert state_bits(tmp_path / "parts") == state_bits(tmp_path / "whole")

    x, y, wrong = saved(tmp_path, x=X, y=field, wrong=field.reshape(400, 12, 10))
    predict(tmp_path / "whole", x, "--out", tmp_path / "p.h5", ranks=3)
    with h5py.File(tmp_path / "p.h5") as file:
        r2 = 1 - ((file["predictions"][()] - field) ** 2).mean() / field.var(0).mean()
    argv = command("evaluate", "--checkpoint", tmp_path / "whole", "--data", x, "--labels", ranks=2)
    assert run([*argv, y]).summary["test_r2"] == pytest.approx(r2, rel=1e-6)
    assert "12x10 labels, but the training data's have 10x12" in run([*argv, wrong], 2).error

    flags = ("--data", x, "--labels", *saved(tmp_path, three=Y), "--init-from", tmp_path / "whole")
    assert "3 labels" in train(tmp_path / "new", *flags, status=2).error
    train(tmp_path / "new", *flags, "--new-head", "--steps", 1)
    assert predicted(tmp_path / "new", x).shape == (400, 3)


def test_one_hot_labels_are_classes(tmp_path):
    classes = X[:, :3].argmax(1)
    x, plain, hot = saved(tmp_path, x=X, plain=classes, hot=np.eye(3)[classes])
    for labels in (plain, hot):
        train(tmp_path / labels.stem, "--data", x, "--labels", labels, "--steps", 30)
    assert state_bits(tmp_path / "hot") == state_bits(tmp_path / "plain")
    assert predict(tmp_path / "hot", x).stdout == predict(tmp_path / "plain", x).stdout


def test_any_of_several_labels(tmp_path):
    tags = (X[:, :3] > 0).astype(int)
    data = write_csv(tmp_path / "a.csv", **columns("x", X), **columns("is", tags))
    flags = ("--data", data, "--label-column", "is0,is1,is2", "--test", data, "--model", "logistic")
    summary = train(tmp_path / "run", *flags, "--steps", 300, ranks=3).summary
    p = predicted(tmp_path / "run", data, "--probabilities")
    assert summary["test_loss"] == pytest.approx(-np.log(np.where(tags, p, 1 - p)).mean(), rel=1e-4)
    assert summary["test_accuracy"] == pytest.approx(((p > 0.5) == tags).mean())
    assert summary["test_auc"] == pytest.approx((p[tags == 1][:, None] > p[tags == 0]).mean(), 1e-3)
    assert summary["test_accuracy"] > 0.95
    predict(tmp_path / "run", data, "--out", tmp_path / "p.csv")
    header, first = (tmp_path / "p.csv").read_text().splitlines()[:2]
    assert header == "prediction_is0,prediction_is1,prediction_is2"
    assert first == ",".join(str(int(each > 0.5)) for each in p[0])
    assert "not one-hot" in train(tmp_path / "b", *flags, "--loss", "cross-entropy", status=2).error


def weighted_forms(folder, form, w):
    x, y, given = saved(folder, x=X, y=Y[:, 1], w=w)
    if form == "array":
        return x, "--labels", y, "--weights-from", given
    if form == "libsvm":
        return write_libsvm(folder / "a.libsvm", X, Y[:, 1]), "--weights-from", given
    if form == "csv":
        return (
            write_csv(folder / "a.csv", w=w, **columns("x", X), target=Y[:, 1]),
            "--weight-column",
            "w",
        )
    pairs = [" ".join(f"{j}:{value}" for j, value in enumerate(row)) for row in X]
    line = "{} {} |n {}\n" if form == "vw" else "{}:{} {}\n"
    (folder / "a.txt").write_text("".join(map(line.format, Y[:, 1], w, pairs)))
    return folder / "a.txt", "--format", form, "--optimizer", "adam"


FORMS = ["array", "libsvm", "csv", "vw", "weighted-libsvm"]


@pytest.mark.parametrize("form", FORMS)
def test_weights_give_weighted_least_squares(tmp_path, form):
    data, *flags = weighted_forms(tmp_path, form, 100 * W)
    summary = train(tmp_path / "run", "--data", data, *flags, *CONVERGE, ranks=4).summary
    want = least_squares(Y[:, 1], W)
    assert abs(want - least_squares(Y[:, 1])).max() > 0.03
    named = ("--format", form) if form in ("vw", "weighted-libsvm") else ()
    np.testing.assert_allclose(predicted(tmp_path / "run", data, *named), want, atol=2e-3)
    assert summary["train_loss"] == pytest.approx(
        np.average((want - Y[:, 1]) ** 2 / 2, weights=W), 1e-3
    )


@pytest.mark.parametrize(
    ("form", "place"), list(zip(FORMS, ["w.npy, row 8"] * 2 + [":9:", ":8:", ":8:"]))
)
def test_a_negative_weight_is_refused_with_its_place(tmp_path, form, place):
    flags = weighted_forms(tmp_path, form, np.where(np.arange(400) == 7, -2, W))
    error = train(tmp_path / "run", "--data", *flags, "--model", "linear", ranks=3, status=2).error
    assert place in error and "-2" in error and "is no weight" in error


@pytest.mark.parametrize(("count", "says"), [(399, "more rows"), (401, "fewer rows")])
def test_there_must_be_a_weight_for_each_row(tmp_path, count, says):
    flags = weighted_forms(tmp_path, "libsvm", np.ones(count))
    assert says in train(tmp_path / "run", "--data", *flags, ranks=4, status=2).error


def test_held_out_rows_count_by_their_weights_and_not_their_classes(tmp_path):
    label = (X[:, 0] + X[:, 3] ** 2 > 2).astype(int)
    balanced = W / np.bincount(label, W)[label]
    data = write_csv(tmp_path / "a.csv", w=W, b=balanced, x=X[:, 0], target=label)
    flags = ("--data", data, "--test", data, "--model", "logistic", "--steps", 40)
    summary = train(
        tmp_path / "a",
        *flags,
        "--weight-column",
        "w",
        "--ignore-columns",
        "b",
        "--class-weight",
        "balanced",
    ).summary
    train(tmp_path / "b", *flags, "--weight-column", "b", "--ignore-columns", "w")
    np.testing.assert_allclose(
        weights(tmp_path / "a")["0.bias"], weights(tmp_path / "b")["0.bias"], 1e-4
    )
    right = predicted(tmp_path / "a", data) == label
    assert summary["test_accuracy"] == pytest.approx(np.average(right, weights=W))
    assert 'names "2"' in train(tmp_path / "c", *flags, "--class-weight", "1=3,2=1", status=2).error


@pytest.mark.parametrize("loss", ["mae", "huber", "poisson"])
def test_each_loss_ends_where_its_gradient_is_zero(tmp_path, loss):
    counts = np.random.default_rng(2).poisson(np.exp(X[:, 0] + 2)).astype(float)
    x, y = saved(tmp_path, x=X, y=counts)
    flags = ("--data", x, "--labels", y, "--test", x, "--test-labels", y, "--loss", loss)
    summary = train(tmp_path / "run", *flags, *CONVERGE).summary
    p = predicted(tmp_path / "run", x)
    error, delta = p - counts, counts.std()
    clipped = error.clip(-delta, delta)
    value, slope = {
        "mae": (abs(error), np.sign(error)),
        "huber": (clipped * (error - clipped / 2), clipped / delta),
        "poisson": (error + counts * np.log(np.maximum(counts, 1) / abs(p)), error / delta),
    }[loss]
    assert summary["test_loss"] == pytest.approx(value.mean(), rel=1e-4)
    assert abs(slope @ np.c_[X, np.ones(400)]).max() / 400 < (0.02 if loss == "mae" else 1e-4)
    assert summary["metric"] == "test_loss"


@pytest.mark.parametrize(
    ("labels", "flags", "says"),
    [
        (Y[:399], (), "399 rows of labels"),
        (Y.T, (), "transposed"),
        (Y, ("--task", "classification"), "must be written as 0 and 1"),
        (Y[:, 0], ("--loss", "multilabel"), "needs a 0 or 1 for each class"),
        (-Y, ("--loss", "poisson"), "negative label"),
        (Y, ("--class-weight", "balanced"), "needs one class for each row"),
        (np.where(np.arange(1200).reshape(400, 3) == 16, np.nan, Y), (), "row 6"),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, labels, flags, says):
    x, y = saved(tmp_path, x=X, y=labels)
    assert says in train(tmp_path / "run", "--data", x, "--labels", y, *flags, status=2).error


def test_each_rank_writes_its_part_and_an_id_is_carried_through(tmp_path):
    names = [f"00{row}" for row in range(399)] + ["=1+1"]
    for part, rows in enumerate((slice(101), slice(101, None))):
        write_csv(tmp_path / f"d{part}.csv", id=names[rows], x=X[rows, 0], target=Y[rows, 1])
    data, out = tmp_path / "d*.csv", tmp_path / "run"
    train(out, "--data", data, "--ignore-columns", "id", "--steps", 5)
    predict(out, data, "--keep-columns", "id", "--out", tmp_path / "whole.csv", ranks=2)
    header, *whole = (tmp_path / "whole.csv").read_text().splitlines()
    assert header == "id,prediction" and [line.split(",")[0] for line in whole] == [
        *names[:-1],
        "'=1+1",
    ]

    flags = ("--keep-columns", "id", "--out", tmp_path / "part-*.csv")
    predict(out, data, *flags, ranks=4)
    assert (
        "--overwrite"
        in run(command("predict", "--checkpoint", out, "--data", data, *flags), 2).error
    )
    predict(out, data, *flags, "--overwrite", ranks=3)
    parts = [path.read_text().splitlines() for path in tmp_path.glob("part-*.csv")]
    assert [part[0] for part in parts] == ["row,id,prediction"] * 3
    got = sorted(
        (int(row), name, float(p))
        for part in parts
        for row, name, p in (line.split(",") for line in part[1:])
    )
    assert got == [
        (row, line.split(",")[0], pytest.approx(float(line.split(",")[1]), 1e-5))
        for row, line in enumerate(whole)
    ]
