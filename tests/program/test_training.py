"""What is learnt, against NumPy."""

import h5py
import numpy as np
import pytest
import reference
from harness import TOY, state_bits, stored_config, table, train, weights, write_idx, write_libsvm


def regression_file(folder, rows):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, 4)).astype(np.float32)
    y = (x @ [1, -2, 0, 3] + 0.5 + 0.1 * random.normal(size=rows)).round(3)
    return np.column_stack([x, np.ones(rows)]), y, write_libsvm(folder / "data", x, y)


def linear_weights(out):
    """In the target's own units."""
    stored = weights(out)
    with h5py.File(out / "checkpoint.h5") as file:
        mean, scale = (file["data"].attrs[f"target_{name}"] for name in ("mean", "scale"))
    return np.append(scale * stored["0.weight"], mean + scale * stored["0.bias"])


@pytest.mark.parametrize(("ranks", "servers"), [(None, 1), (4, 1), (3, "colocated")])
def test_full_batch_bsp_is_gradient_descent(tmp_path, ranks, servers):
    x, y, data = regression_file(tmp_path, 23)
    flags = "--model linear --sync bsp --batch 99 --optimizer nesterov --momentum 0.5 --lr 0.3"
    flags += " --schedule cosine --warmup 3 --steps 12 --l2 0.1 --clip-norm 2 --standardise no"
    summary = train(
        tmp_path / "run", "--data", data, "--servers", servers, *flags.split(), ranks=ranks
    ).summary

    w, v = np.zeros(5), np.zeros(5)
    for step in range(12):
        g = x.T @ (x @ w - y) / len(y)
        g = g * min(1, 2 / np.linalg.norm(g)) + 0.1 * w
        v = 0.5 * v + g
        w -= 0.3 * min(1, (step + 1) / 3) * (1 + np.cos(np.pi * step / 12)) / 2 * (g + 0.5 * v)
    np.testing.assert_allclose(linear_weights(tmp_path / "run"), w, atol=1e-5)
    objective = np.mean((x @ w - y) ** 2) / 2 + 0.1 / 2 * w @ w
    assert summary["train_loss"] == pytest.approx(objective, rel=1e-5)
    assert (summary["steps"], summary["samples"]) == (12, 12 * 23)


@pytest.mark.parametrize(
    "optimizer", ["sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "adamw"]
)
def test_each_optimizer_finds_least_squares_with_its_defaults(tmp_path, optimizer):
    x, y, data = regression_file(tmp_path, 400)
    flags = ("--data", data, "--test", data, "--model", "linear", "--optimizer", optimizer)
    summary = train(tmp_path / "run", *flags).summary
    best = np.linalg.lstsq(x, y, rcond=None)[0]
    np.testing.assert_allclose(linear_weights(tmp_path / "run"), best, atol=0.03)
    mse = np.mean((x @ linear_weights(tmp_path / "run") - y) ** 2)
    assert summary["test_mse"] == pytest.approx(mse, rel=1e-3)


@pytest.mark.parametrize("labels", [(-1, 1), (-7, 2.5, 1000)])
def test_logistic_takes_any_labels_and_scores_each_test_row_once(tmp_path, labels):
    random = np.random.default_rng(2)
    classes = np.sort(random.integers(len(labels), size=607))
    x = (random.normal(size=(607, 6)) + 3 * np.eye(6)[classes]).astype(np.float32)
    y = np.array(labels)[classes]
    data = write_libsvm(tmp_path / "train.gz", x[:, :5], y)  # The test rows are wider.
    test = write_libsvm(tmp_path / "test", x[::3], y[::3])
    flags = ("--data", data, "--test", test, "--model", "logistic")
    summary = train(tmp_path / "run", *flags, ranks=4).summary

    logits = reference.outputs(tmp_path / "run", x[::3, :5])
    if len(labels) == 2:
        logits = np.column_stack([0 * logits, logits])
    assert summary["test_accuracy"] == np.mean(logits.argmax(1) == classes[::3]) > 0.9
    loss = reference.cross_entropy(logits, classes[::3])
    assert summary["test_loss"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("bias", [(), ("--no-bias",)])
def test_a_layer_list_is_saved_in_pytorchs_layouts(tmp_path, bias):
    random = np.random.default_rng(3)
    classes = random.integers(3, size=150)
    images = (
        random.integers(100, size=(150, 11, 9, 3)) + 100 * np.eye(3, dtype=int)[classes, None, None]
    )
    for split in ("train", "t10k"):
        write_idx(tmp_path / f"{split}-images-idx4-ubyte.gz", images)
        write_idx(tmp_path / f"{split}-labels-idx1-ubyte", classes)
    model = "pad:1:2,conv:5:4:stride=2,tanh,maxpool:3:2:1,conv:4:2:pad=1,dropout:0.1,dense:7,relu"
    flags = ("--data", tmp_path, "--model", model, "--steps", 150, "--batch", 16, "--lr", 0.01)
    summary = train(tmp_path / "run", *flags, *bias, ranks=3).summary

    logits = reference.outputs(tmp_path / "run", images.transpose(0, 3, 1, 2) / 255)
    assert summary["test_loss"] == pytest.approx(reference.cross_entropy(logits, classes), abs=1e-5)
    assert summary["test_accuracy"] > 0.9


@pytest.mark.parametrize("clip", [0, 0.3])
def test_bsp_gives_the_same_bits_on_any_servers(tmp_path, clip):
    flags = (*TOY, "--model", "dense:70,relu,dropout:0.2", "--sync", "bsp", "--batch", 32)
    flags += ("--epochs", 3, "--threads", 1, "--clip-norm", clip)
    layouts = [(4, 1, "on"), (5, 2, "on"), (6, 3, "on"), (5, 2, "off"), (3, "colocated", "on")]
    results = []
    for index, (ranks, servers, shared) in enumerate(layouts):
        out = tmp_path / str(index)
        summary = train(
            out, *flags, "--servers", servers, "--shared-memory", shared, ranks=ranks
        ).summary
        results.append((state_bits(out), summary["train_loss"], summary["staleness_max"]))
    assert all(result == results[0] for result in results)
    train(tmp_path / "seed", *flags, "--seed", 2, ranks=4)
    assert state_bits(tmp_path / "seed") != results[0][0]


@pytest.mark.parametrize("sync", ["async", "ssp", "bsp"])
@pytest.mark.parametrize(("rows", "ranks", "servers"), [(2, 7, 3), (13, 5, 1)])
def test_uneven_shards_and_fewer_rows_than_workers(tmp_path, sync, rows, ranks, servers):
    _, y, data = regression_file(tmp_path, rows)
    flags = ("--data", data, "--model", "linear", "--batch", 3, "--epochs", 20, "--sync", sync)
    summary = train(tmp_path / "run", *flags, "--servers", servers, ranks=ranks).summary
    assert (summary["status"], summary["samples"]) == ("completed", 20 * rows)
    assert summary["train_loss"] < np.mean(y**2) / 2


def test_staleness_is_measured_and_ssp_bounds_it(tmp_path):
    flags = (*TOY, "--batch", 8, "--steps", 600)
    assert train(tmp_path / "one", *flags).summary["staleness_max"] == 0
    summary = train(
        tmp_path / "ssp", *flags, "--sync", "ssp", "--max-staleness", 1, ranks=5
    ).summary
    assert summary["steps"] == 600
    # Between a read and a push, each of the 3 others can go from 1 behind to 2 ahead.
    assert 0 < summary["staleness_mean"] <= summary["staleness_max"] <= 3 * 3
    assert table(tmp_path / "ssp", "train")["staleness_max"].max() == summary["staleness_max"]


@pytest.mark.parametrize(
    ("flag", "key", "sign"),
    [("--target-accuracy", "test_accuracy", 1), ("--target-loss", "train_loss", -1)],
)
def test_a_target_stops_the_run_at_the_first_evaluation_that_meets_it(tmp_path, flag, key, sign):
    target = 0.9 if sign > 0 else 0.2
    summary = train(
        tmp_path, *TOY, flag, target, "--epochs", 200, "--eval-every", 1, ranks=3
    ).summary
    history = table(tmp_path, "eval")[key]
    assert summary["status"] == "target_reached" and summary[key] == history[-1]
    assert list(sign * history >= sign * target) == [False] * (len(history) - 1) + [True]


@pytest.mark.parametrize("kind", ["classification", "sparse,features=100", "images,side=8"])
def test_synthetic_data_can_be_learnt(tmp_path, kind):
    summary = train(
        tmp_path, "--data", f"synthetic:{kind},rows=2000", "--model", "logistic"
    ).summary
    assert summary["test_accuracy"] > 0.8


@pytest.mark.parametrize("sync", ["bsp", "async"])
def test_64_ranks(tmp_path, sync):
    x, y, data = regression_file(tmp_path, 600)
    flags = f"--model linear --sync {sync} --servers 4 --batch 10 --optimizer sgd --epochs 20"
    flags += f" --schedule constant --device cpu --lr {0.3 if sync == 'bsp' else 0.005}"
    summary = train(tmp_path / "run", "--data", data, *flags.split(), ranks=64).summary
    assert (summary["workers"], summary["samples"]) == (60, 20 * 600)

    w = np.append(np.zeros(4), y.mean())  # Zeros predict the mean.
    for _ in range(20):
        w -= 0.3 * x.T @ (x @ w - y) / len(y)
    tolerance = 1e-5 if sync == "bsp" else 0.1
    np.testing.assert_allclose(linear_weights(tmp_path / "run"), w, atol=tolerance)


@pytest.mark.parametrize(
    ("workers", "flags", "batch"),
    [
        (4, "--epochs 1", 128),
        (8, "--epochs 1", 64),
        (9, "--epochs 1", 32),
        (9, "--epochs 200", 64),
        (9, "--epochs 1000", 128),
        (9, "--epochs 1 --batch 128", 128),
        (9, "--epochs 1 --sync bsp", 128),
        (9, "", 128),
    ],
)
def test_many_asynchronous_workers_take_smaller_batches(tmp_path, workers, flags, batch):
    data = ("--data", "synthetic:classification,rows=4000", "--model", "mlp:4", "--steps", 20)
    train(tmp_path, *data, *flags.split(), ranks=workers + 1)
    assert int(stored_config(tmp_path)["batch"]) == batch
    train(tmp_path, "--resume", "--steps", 25, "--epochs", 1000)
    assert int(stored_config(tmp_path)["batch"]) == batch
