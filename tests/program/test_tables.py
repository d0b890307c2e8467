"""Sparse tables, against NumPy that updates every weight in every step."""

import h5py
import numpy as np
import pytest
import reference
from harness import TOY, check_same_model, table_rows, train, write_libsvm

BIAS = 0xB1A5B1A5B1A5B1A5
WIDE = ("--data", f"synthetic:sparse,rows=3000,features={2**62},nonzeros=40", "--model", "logistic")


def write_rows(path, rows, labels):
    lines = [
        " ".join([f"{y:g}", *(f"{k}:{v:g}" for k, v in row.items())])
        for row, y in zip(rows, labels)
    ]
    path.write_text("\n".join(lines))
    return path


def sparse_problem(folder, rows=60, keys=50):
    """Keys from the whole of their range; x has a last column of ones."""
    random = np.random.default_rng(3)
    names = [0, 2**32, 2**64 - 1, *map(int, random.integers(2**64, size=keys - 3, dtype=np.uint64))]
    x = (random.normal(size=(rows, keys)) * (random.random((rows, keys)) < 0.15)).round(2)
    y = (x @ random.normal(size=keys) + 0.5 * random.normal(size=rows) > 0).astype(int)
    entries = [{name: value for name, value in zip(names, row) if value} for row in x]
    return (
        np.column_stack([x, np.ones(rows)]),
        y,
        [*names, BIAS],
        write_rows(folder / "data", entries, y),
    )


def stored_weights(out, names):
    with h5py.File(out / "checkpoint.h5") as file:
        rows = dict(zip(map(int, file["table/keys"]), file["table/weights"]))
        return np.array(
            [rows.get(name, np.zeros(file["table/weights"].shape[1])) for name in names]
        )


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def shrink(w, amount):
    return np.sign(w) * np.maximum(0, np.abs(w) - amount)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "ftrl"])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0, 0.02), (0.004, 0), (0.004, 0.02)])
def test_lazy_updates_equal_eager_ones(tmp_path, optimizer, l1, l2):
    # Each of 3 workers has 2 rows, and its batch is 1. So most keys miss most steps, and the
    # reference can try every order that the shuffles could have taken.
    x, y, names, data = sparse_problem(tmp_path, rows=6, keys=30)
    flags = (
        f"--optimizer {optimizer} --l1 {l1} --l2 {l2} --lr 0.5 --schedule constant --clip-norm 0.4"
    )
    flags += " --model logistic --sync bsp --batch 1 --steps 4 --servers 2"
    flags += " --epsilon 0.1" * (optimizer != "sgd")
    summary = train(tmp_path / "run", "--data", data, *flags.split(), ranks=5).summary

    def eager(batches):
        w, n, z = np.zeros((3, 31))
        for t, rows in enumerate(batches, 1):
            g = x[rows].T @ (sigmoid(x[rows] @ w) - y[rows]) / 3
            g *= min(1, 0.4 / np.linalg.norm(g))
            before, n = n, n + g * g
            if optimizer == "ftrl":
                z += (
                    g
                    - ((np.sqrt(n) + 0.1) * (n > 0) - (np.sqrt(before) + 0.1) * (before > 0))
                    / 0.5
                    * w
                )
                w = -shrink(z, t * l1) / ((np.sqrt(n) + 0.1) / 0.5 + t * l2)
            else:
                lr = 0.5 if optimizer == "sgd" else 0.5 / (np.sqrt(n) + 0.1)
                w = (w - lr * g) * np.exp(-lr * l2)
                w = shrink(w, l1 * (-np.expm1(-lr * l2) / l2 if l2 else lr))
        return w

    def orders(bits):
        flips = [np.array([(bits >> (3 * p + i)) & 1 for i in range(3)]) for p in range(2)]
        return [np.arange(3) + 3 * (flip ^ half) for flip in flips for half in range(2)]

    got = stored_weights(tmp_path / "run", names)[:, 0]
    w = min((eager(orders(bits)) for bits in range(64)), key=lambda w: abs(w - got).max())
    np.testing.assert_allclose(got, w, atol=2e-6)
    loss = np.mean(np.logaddexp(0, x @ w) - y * (x @ w))
    assert summary["train_loss"] == pytest.approx(
        loss + l1 * abs(w).sum() + l2 / 2 * w @ w, rel=1e-5
    )


def factorization_machine(x, rows):
    """Pair by pair, where the program has a quicker way."""
    pairs = np.triu(rows[:, 1:] @ rows[:, 1:].T, 1)
    return x @ rows[:, 0] + np.einsum("ni,ij,nj->n", x, pairs, x)


def test_a_factorization_machine_follows_its_gradient(tmp_path):
    x, y, names, data = sparse_problem(tmp_path, keys=12)
    flags = (
        "--data",
        data,
        "--model",
        "fm:3",
        "--optimizer",
        "sgd",
        "--batch",
        "all",
        "--sync",
        "bsp",
    )
    train(tmp_path / "run", *flags, "--schedule", "constant", "--lr", 2, "--steps", 100, ranks=3)
    rows = stored_weights(tmp_path / "run", names).astype(float)
    train(tmp_path / "run", "--resume", "--steps", 101)

    def loss(rows):
        z = factorization_machine(x, rows)
        return np.mean(np.logaddexp(0, z) - y * z)

    nudges = 1e-6 * np.eye(rows.size).reshape(-1, *rows.shape)
    g = np.reshape([(loss(rows + e) - loss(rows - e)) / 2e-6 for e in nudges], rows.shape)
    g[-1, 1:] = 0  # The bias has no factors.
    assert abs(g[:, 1:]).max() > 1e-3 and not rows[-1, 1:].any()
    np.testing.assert_allclose(stored_weights(tmp_path / "run", names), rows - 2 * g, atol=1e-5)


def test_factors_learn_what_no_linear_model_can(tmp_path):
    random = np.random.default_rng(4)
    users, items = random.integers(30, size=(2, 4000))
    rows = [{u: 1, 10**12 + i: 1} for u, i in zip(users, items)]
    labels = (users + items) % 2
    flags = ("--data", write_rows(tmp_path / "train", rows[:3000], labels[:3000]))
    flags += ("--test", write_rows(tmp_path / "test", rows[3000:], labels[3000:]))
    assert train(tmp_path / "fm", *flags, "--model", "fm:4", ranks=3).summary["test_auc"] > 0.99
    assert train(tmp_path / "linear", *flags, "--model", "logistic").summary["test_auc"] < 0.6


@pytest.mark.parametrize("model", ["logistic", "fm:2"])
def test_scores_are_those_of_the_saved_table_and_add_no_rows(tmp_path, model):
    x, y, names, data = sparse_problem(tmp_path, rows=400, keys=300)
    (tmp_path / "train").write_text("\n".join(data.read_text().split("\n")[:15]))
    flags = ("--data", tmp_path / "train", "--test", data, "--model", model, "--l2", 1e-3)
    summary = train(tmp_path / "run", *flags, "--epochs", 20, "--servers", 2, ranks=5).summary
    assert sum(summary["table_keys"]) == x[:15].any(0).sum() < 301

    z = factorization_machine(x, stored_weights(tmp_path / "run", names))
    assert summary["test_loss"] == pytest.approx(np.mean(np.logaddexp(0, z) - y * z), rel=1e-5)
    assert summary["test_auc"] == pytest.approx(reference.auc(z, y), abs=1e-4)


@pytest.mark.parametrize("model", ["linear", "logistic", "softmax --no-bias"])
def test_a_table_and_a_dense_model_agree(tmp_path, model):
    random = np.random.default_rng(5)
    x = random.normal(size=(90, 25)) * (random.random((90, 25)) < 0.1)
    data = write_libsvm(
        tmp_path / "data", x, random.integers(2 if model == "logistic" else 4, size=90)
    )
    flags = (
        "--data",
        data,
        "--test",
        data,
        "--model",
        *model.split(),
        "--sync",
        "bsp",
        "--batch",
        4,
    )
    flags += ("--optimizer", "adagrad", "--lr", 0.1, "--epsilon", 1e-3, "--epochs", 3)
    dense = train(tmp_path / "dense", *flags, ranks=3).summary
    table = train(tmp_path / "table", *flags, "--weights", "table", ranks=3).summary
    check_same_model(tmp_path / "table", tmp_path / "dense")
    assert "table_keys" not in dense and table["staleness_max"] == 0
    assert table.get("test_auc") == pytest.approx(dense.get("test_auc"))


@pytest.mark.parametrize(
    "flags", ["--optimizer adagrad --l2 1e-3", "--optimizer ftrl --l1 1e-4", "--model fm:2"]
)
def test_bsp_resumes_to_the_same_bits_on_other_servers(tmp_path, flags):
    job = (*WIDE, "--sync", "bsp", "--epochs", 2, "--clip-norm", 0.1, *flags.split())
    train(tmp_path / "whole", *job, ranks=3)
    train(tmp_path / "parts", *job, "--steps", 17, "--servers", "colocated", ranks=2)
    again = ("--resume", "--epochs", 2, "--servers", 3)
    keys = train(tmp_path / "parts", *again, ranks=5).summary["table_keys"]
    assert table_rows(tmp_path / "parts") == table_rows(tmp_path / "whole")
    assert sum(keys) == 120_001 and min(keys) > 39_000


@pytest.mark.parametrize("sync", ["async", "ssp", "ssp --max-staleness 0"])
def test_a_worker_moves_only_its_batchs_distinct_keys(tmp_path, sync):
    data = write_rows(
        tmp_path / "data", [{7: 1, 10**15 + i: 1} for i in range(240)], np.arange(240) % 2
    )
    flags = (
        "--data",
        data,
        "--model",
        "logistic",
        "--batch",
        10,
        "--epochs",
        3,
        "--sync",
        *sync.split(),
    )
    summary = train(tmp_path / "run", *flags, "--servers", 2, ranks=5).summary
    keys = 12 * summary["steps"]  # With the common key and the bias.
    assert (summary["samples"], summary["bytes_pulled"]) == (720, 4 * keys)
    assert 0 <= summary["bytes_pushed"] - (8 + 8 + 4) * keys <= 3 * 12 * 8  # Each asked ahead once.


def test_a_full_table_saves_and_resumes_on_more_servers(tmp_path):
    job = (
        *WIDE,
        "--data",
        WIDE[1].replace("3000", "30000"),
        "--epochs",
        3,
        "--max-server-memory",
        "12M",
    )
    result = train(tmp_path, *job, ranks=3, status=1)
    assert "server 0 is full" in result.error and "more --servers" in result.error
    assert f"checkpoint, of step {result.summary['steps']}," in result.error
    assert 0 < result.summary["samples"] < 90_000
    saved = (tmp_path / "checkpoint.h5").read_bytes()
    error = train(tmp_path, *job, "--resume", "--max-server-memory", "4M", status=1).error
    assert "is full" in error and (tmp_path / "checkpoint.h5").read_bytes() == saved
    summary = train(tmp_path, *job, "--resume", "--servers", 4, ranks=6).summary
    assert summary["samples"] == 90_000 and max(summary["table_bytes"]) < 12 * 2**20


def test_rows_without_features_and_workers_without_rows(tmp_path):
    data = write_rows(tmp_path / "data", [{}, {2**40: 1}], [0, 1])
    for sync in ("async", "bsp"):
        flags = ("--data", data, "--model", "fm:2", "--no-bias", "--sync", sync, "--steps", 30)
        assert train(tmp_path / sync, *flags, ranks=4).summary["train_loss"] < np.log(2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model mlp:4", "a table has no hidden layers"),
        ("--weights dense", "--weights dense is set"),
        ("--sync allreduce", "no servers to hold one"),
        ("--algorithm ls-sgd", "local steps need a copy"),
        ("--compress fp16", "would grow with the table"),
        ("--group-size node", "a group sums whole gradients"),
        ("--optimizer momentum", "use --optimizer adagrad, adam, ftrl"),
        ("--optimizer ftrl --schedule cosine", "ftrl needs a constant"),
        ("--model fm:0", "factors"),
        (f"--model fm:4 --data {TOY[1]}", "needs sparse rows"),
    ],
)
def test_what_a_table_cannot_do(tmp_path, flags, message):
    assert message in train(tmp_path / "run", *WIDE, *flags.split(), status=2).error
