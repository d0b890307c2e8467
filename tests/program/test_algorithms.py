"""The presets, local steps and compression, against NumPy. With --batch all, a worker's every
batch is its whole share, so the reference need not know the shuffles."""

import numpy as np
import pytest
from harness import (
    TOY,
    check_same_model,
    state_bits,
    stored_config,
    table,
    train,
    weights,
    write_libsvm,
)

WORKERS = 3


class Problem:
    """Least squares, on shares that are unequal, and that disagree if `skew` says so."""

    def __init__(self, folder, skew=0.0):
        random = np.random.default_rng(1)
        x = random.normal(size=(32, 40)).astype(np.float32) / 4
        own = skew * random.normal(size=(WORKERS, 40))[np.arange(32) % WORKERS]
        self.y = (x * (random.normal(size=40) + own)).sum(1).round(3)
        self.x = np.column_stack([x, np.ones(32)])
        self.data = write_libsvm(folder / "data", x, self.y)
        self.out = folder / "run"
        self.shares = np.array([len(self.y[p::WORKERS]) for p in range(WORKERS)]) / 32

    def gradient(self, w, worker):
        x, y = self.x[worker::WORKERS], self.y[worker::WORKERS]
        return x.T @ (x @ w - y) / len(y)

    def moves(self, w, steps, lr, l2=0, proximal=0, clip=np.inf):
        """How far each worker's local steps go."""
        local = np.tile(w, (WORKERS, 1))
        for p in range(WORKERS):
            for _ in range(steps):
                g = self.gradient(local[p], p)
                g *= min(1, clip / np.linalg.norm(g))
                local[p] -= lr * (g + l2 * local[p] + proximal * (local[p] - w))
        return w - local

    def train(self, flags, ranks=WORKERS + 1):
        common = ("--data", self.data, "--model", "linear", "--standardise", "no", "--batch", "all")
        self.summary = train(self.out, *common, *flags.split(), ranks=ranks).summary
        stored = weights(self.out)
        return np.append(stored["0.weight"], stored["0.bias"])


class Oaa:
    def __init__(self, beta, beta_over, kappa):
        self.v, self.a, self.constants = 0, 1, (beta, beta_over, kappa)

    def __call__(self, g):
        beta, beta_over, kappa = self.constants
        self.s = np.sign(g) * np.sign(self.v)
        self.a = np.clip(self.a * np.exp(kappa * self.s), 0.001, 10)
        b = np.where(self.s < 0, beta_over, beta)
        self.v = b * self.v + g
        return self.a * (g + b * self.v)


def check(got, want):
    np.testing.assert_allclose(got, want, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0.05), (0.02, 0)])
def test_mllib_sgd(tmp_path, l1, l2):
    problem, w = Problem(tmp_path), np.zeros(41)
    for t in range(1, 101):
        h = 1 / np.sqrt(t)
        w = (1 - h * l2) * w - h * problem.shares @ problem.moves(w, 1, 1)
        w = np.sign(w) * np.maximum(0, np.abs(w) - h * l1)
    check(problem.train(f"--algorithm mllib-sgd --l1 {l1} --l2 {l2}"), w)
    objective = np.mean((problem.x @ w - problem.y) ** 2) / 2 + l2 / 2 * w @ w + l1 * abs(w).sum()
    assert problem.summary["train_loss"] == pytest.approx(objective, rel=1e-4)
    assert (np.count_nonzero(w) < 41) == (l1 > 0)


def test_oaa_sgd(tmp_path):
    problem, w, oaa = Problem(tmp_path), np.zeros(41), Oaa(0.98, 0.96, 0.01)
    for _ in range(40):
        w = w - 0.01 * oaa(problem.shares @ problem.moves(w, 1, 1))
    check(problem.train("--algorithm oaa-sgd --steps 40"), w)


@pytest.mark.parametrize(
    ("flags", "ranks", "steps", "options"),
    [
        ("--algorithm ls-sgd", 4, 16, {}),
        ("--algorithm ls-sgd --local-steps 1 --schedule inverse-sqrt", 4, 1, {}),
        ("--algorithm fedavg --l2 0.1 --clip-norm 0.3", 4, 20, {"l2": 0.1, "clip": 0.3}),
        ("--algorithm fedavg --sync allreduce", 3, 20, {}),
        ("--algorithm fedavg --group-size 2 --servers 2", 5, 20, {}),
        ("--algorithm fedprox", 4, 20, {"proximal": 0.1}),
    ],
)
def test_averaging_local_steps(tmp_path, flags, ranks, steps, options):
    problem, w = Problem(tmp_path, skew=1), np.zeros(41)
    for t in range(1, 7):
        lr = 0.3 / np.sqrt(t) if "sqrt" in flags else 0.3
        w = w - problem.shares @ problem.moves(w, steps, lr, **options)
    check(problem.train(f"{flags} --lr 0.3 --steps 6", ranks), w)
    assert problem.summary["samples"] == 6 * steps * 32


@pytest.mark.parametrize(("flags", "ranks"), [("", 4), ("--group-size 3 --servers 2", 5)])
def test_diloco_keeps_each_workers_adamw_across_a_resume(tmp_path, flags, ranks):
    problem, w, velocity, t = Problem(tmp_path, skew=1), np.zeros(41), 0, 0
    m, v = np.zeros((2, WORKERS, 41))
    for _ in range(6):
        local = np.tile(w, (WORKERS, 1))
        for _ in range(5):
            t += 1
            g = np.array([problem.gradient(local[p], p) for p in range(WORKERS)])
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            local -= 0.05 * (0.01 * local + m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8))
        move = problem.shares @ (w - local)
        velocity = 0.9 * velocity + move
        w = w - 0.7 * (move + 0.9 * velocity)
    flags += " --algorithm diloco --local-steps 5 --lr 0.05 --schedule constant --resume"
    problem.train(f"{flags} --steps 2", ranks)
    check(problem.train(f"{flags} --steps 6", ranks), w)


def test_async_diloco_gives_a_slow_worker_fewer_local_steps(tmp_path):
    flags = ("--algorithm", "async-diloco", "--batch", 10, "--epochs", 400, "--slowdown", "0:20")
    summary = train(tmp_path, *TOY, *flags, ranks=3).summary
    rows = table(tmp_path, "workers")
    slow, fast = (
        rows["samples"][rows["worker"] == w].sum() / rows["pushes"][rows["worker"] == w].sum()
        for w in (0, 1)
    )
    assert slow < fast / 2 and summary["test_accuracy"] > 0.8


@pytest.mark.parametrize("name", ["fedadam", "fedyogi"])
def test_adaptive_servers(tmp_path, name):
    problem, w, m, u = Problem(tmp_path, skew=1), np.zeros(41), 0, 0
    for _ in range(25):
        d = -problem.shares @ problem.moves(w, 20, 0.3)
        m = 0.9 * m + 0.1 * d
        u = 0.99 * u + 0.01 * d**2 if name == "fedadam" else u - 0.01 * d**2 * np.sign(u - d**2)
        w = w + 0.01 * m / (np.sqrt(u) + 1e-3)
    check(problem.train(f"--algorithm {name} --lr 0.3 --steps 25"), w)


@pytest.mark.parametrize(
    ("flags", "ranks", "lr", "first"),
    [
        ("--algorithm adaptive-ls-sgd --local-steps auto:2", 4, 0.05, 2),
        ("--algorithm olp-sgd --servers colocated", 3, 1, 16),
        ("--local-steps auto:32", 4, 1, 32),
    ],
)
def test_the_count_of_local_steps_adapts(tmp_path, flags, ranks, lr, first):
    problem, w, oaa = Problem(tmp_path, skew=1), np.zeros(41), Oaa(0.95, 0.8, 0.05)
    steps, batches = first, 0
    for _ in range(4):
        r, q = [], []
        for _ in range(5):
            moves = problem.moves(w, steps, lr)
            d = problem.shares @ moves
            w, batches = w - oaa(d), batches + steps
            r += [np.mean(oaa.s[oaa.s != 0] < 0)] if oaa.s.any() else []
            q += [d @ d / (problem.shares**2 @ (moves**2).sum(1))]
        if np.mean(q) < 0.25 or np.mean(r) > 0.62:
            steps = max(2, steps // 2)
        elif np.mean(q) > 0.8 and np.mean(r) < 0.56:
            steps = min(64, steps * 2)
    check(problem.train(f"{flags} --lr {lr} --steps 20", ranks), w)
    assert (problem.summary["local_steps"], problem.summary["samples"]) == (steps, 32 * batches)
    assert batches != 20 * first


def test_top_k_sends_the_largest_and_keeps_the_rest(tmp_path):
    problem, w, residuals = Problem(tmp_path), np.zeros(41), np.zeros((WORKERS, 41))
    for _ in range(15):
        residuals += problem.moves(w, 1, 1)
        sent = residuals * (abs(residuals) >= np.sort(abs(residuals))[:, [-8]])
        residuals -= sent
        w = w - 0.2 * problem.shares @ sent
    flags = "--sync bsp --optimizer sgd --lr 0.2 --schedule constant --steps 15"
    check(problem.train(f"{flags} --compress topk:0.125"), w)  # Of 64 floats, with the padding.
    pushes = 15 * WORKERS
    assert problem.summary["bytes_pushed"] == pushes * 8 * 8
    assert problem.summary["bytes_pulled"] == pushes * 64 * 4
    assert table(problem.out, "workers")["bytes_pushed"].sum() == pushes * 8 * 8


@pytest.mark.parametrize("how", ["fp16", "bf16"])
def test_half_precision_halves_the_pushes_and_loses_little(tmp_path, how):
    flags = (*TOY, "--sync", "bsp", "--optimizer", "sgd", "--steps", 50, "--group-size", 2)
    plain = train(tmp_path / "plain", *flags, ranks=4).summary
    half = train(tmp_path / "half", *flags, "--compress", how, ranks=4).summary
    assert 2 * half["bytes_pushed"] == plain["bytes_pushed"]
    assert plain["train_loss"] != half["train_loss"] == pytest.approx(plain["train_loss"], rel=1e-3)


@pytest.mark.parametrize(
    "flags",
    [
        "--algorithm olp-sgd --local-steps auto:4",
        "--algorithm fedyogi --local-steps 3",
        "--algorithm fedbuff --sync bsp --local-steps 3 --buffer 5",
        "--sync bsp --compress topk:0.05",
        "--algorithm oaa-sgd --compress bf16 --group-size 2",
    ],
)
def test_state_resumes_to_the_same_bits_on_other_servers(tmp_path, flags):
    job = (
        *TOY,
        "--model",
        "dense:40,relu,dropout:0.2",
        "--batch",
        32,
        "--epochs",
        99,
        *flags.split(),
    )
    train(tmp_path / "whole", *job, "--steps", 23, "--threads", 1, ranks=4)
    train(tmp_path / "parts", *job, "--steps", 8, "--threads", 1, ranks=4)
    grouped = ("--group-size", 2) if "group" in flags else ()
    again = ("--resume", "--epochs", 99, "--steps", 23, "--threads", 1, "--servers", 2, *grouped)
    train(tmp_path / "parts", *again, ranks=5)
    assert state_bits(tmp_path / "parts") == state_bits(tmp_path / "whole")


@pytest.mark.parametrize(
    "flags", ["--algorithm fedbuff", "--local-steps 4", "--sync ssp --compress topk:0.1"]
)
def test_asynchronous_variants_learn(tmp_path, flags):
    summary = train(tmp_path, *TOY, "--batch", 16, "--epochs", 60, *flags.split(), ranks=5).summary
    assert summary["test_accuracy"] > 0.9 and summary["staleness_max"] > 0


def test_a_flag_wins_over_its_preset_and_takes_the_presets_settings_along(tmp_path):
    train(tmp_path / "a", *TOY, "--algorithm", "olp-sgd", "--local-steps", 4, "--optimizer", "sgd")
    train(tmp_path / "b", *TOY, "--algorithm", "ls-sgd", "--local-steps", 4, "--batch", 32)
    check_same_model(tmp_path / "a", tmp_path / "b")
    error = train(tmp_path / "a", "--resume", "--algorithm", "fedavg", status=2).error
    assert "another --algorithm" in error


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ("--algorithm oaa-sgd", "--local-steps 4", "its push is a gradient"),
        (
            "--data synthetic:sparse --model logistic --optimizer ftrl",
            "--lr 0.01",
            "derives every weight",
        ),
    ],
)
def test_state_is_not_resumed_in_other_units(tmp_path, first, then, message):
    train(tmp_path, *TOY, *first.split(), "--steps", 3)
    assert message in train(tmp_path, "--resume", "--steps", 6, *then.split(), status=2).error


def test_what_compression_holds_back_is_clipped_too(tmp_path):
    x = np.ones((8, 8))
    flags = ("--data", write_libsvm(tmp_path / "data", x, np.full(8, 1e6)), "--model", "linear")
    flags += (
        "--optimizer",
        "sgd",
        "--lr",
        1,
        "--schedule",
        "constant",
        "--clip-norm",
        1,
        "--no-bias",
    )
    train(tmp_path / "run", *flags, "--standardise", "no", "--steps", 20, "--compress", "topk:0.03")
    assert 15 < np.linalg.norm(weights(tmp_path / "run")["0.weight"]) <= 20


def test_defaults_follow_the_workers_and_are_kept(tmp_path):
    assert "look ahead" in train(tmp_path, *TOY, "--steps", 400, ranks=5).stderr
    beta1 = stored_config(tmp_path)["beta1"]
    train(tmp_path, "--resume", "--steps", 410, ranks=3)
    assert stored_config(tmp_path)["beta1"] == beta1 > 0.9
    plain = train(tmp_path, *TOY, "--overwrite", "--steps", 20, "--lookahead", 0, ranks=5)
    assert "look ahead" not in plain.stderr and stored_config(tmp_path)["beta1"] == 0.9


def test_a_diverging_run_stops_early(tmp_path):
    flags = ("--data", Problem(tmp_path).data, "--model", "linear", "--optimizer", "sgd")
    # A little past the limit of stability, so that it would take millions of steps to overflow.
    x = Problem(tmp_path).x
    lr = 2.00001 / np.linalg.eigvalsh(x.T @ x / 32)[-1]
    flags += ("--lr", lr * 1.0001, "--schedule", "constant", "--steps", 10**7)
    result = train(tmp_path / "run", *flags, status=1)
    assert "has diverged" in result.error and "lower --lr" in result.error
    assert not weights(tmp_path / "run")["0.weight"].any()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algorithm spark", "mllib-sgd, oaa-sgd"),
        ("--algorithm olp-sgd --sync async", "use --sync bsp, or a fixed count"),
        ("--local-steps auto --optimizer adam", "overshoots of --optimizer oaa"),
        ("--local-steps 0", "a whole number from 1"),
        ("--local-steps auto:65", "at most 64"),
        ("--compress topk", "topk:F with F above 0"),
        ("--compress topk:2", "a fraction from 0 to 1"),
        ("--compress fp16 --sync allreduce --servers 1", "allreduce has no servers"),
        ("--lookahead 1 --sync bsp", "a synchronous run has none"),
        ("--lookahead 1 --optimizer adagrad", "adagrad has none"),
        ("--l1 0.1 --optimizer adam", "--l1 is not a setting of adam"),
        ("--l1 0.1 --algorithm ls-sgd", "local steps would blur"),
        ("--algorithm fedbuff --buffer 200", "would never fill"),
        ("--l1 0.1 --lookahead 1", "adagrad has none"),
        ("--buffer 3", "use --optimizer fedbuff"),
        ("--max-server-memory lots", "a size, such as 500M"),
        ("--max-server-memory 1K", "use more --servers"),
    ],
)
def test_flags_that_cannot_go_together(tmp_path, flags, message):
    assert message in train(tmp_path / "run", *TOY, *flags.split(), status=2).error


@pytest.mark.parametrize("how", ["fp16", "topk:0.1"])
def test_a_compressed_allreduce_equals_servers_and_resumes(tmp_path, how):
    flags = (*TOY, "--compress", how, "--threads", 1, "--schedule", "constant", "--warmup", 0)
    train(tmp_path / "servers", *flags, "--sync", "bsp", "--steps", 12, ranks=4)
    train(tmp_path / "allreduce", *flags, "--sync", "allreduce", "--steps", 5, ranks=3)
    summary = train(
        tmp_path / "allreduce", "--resume", "--steps", 12, "--threads", 1, ranks=3
    ).summary
    assert summary["workers"] == 3 and summary["bytes_pushed"] < 0.6 * summary["bytes_pulled"]
    assert state_bits(tmp_path / "allreduce") == state_bits(tmp_path / "servers")
