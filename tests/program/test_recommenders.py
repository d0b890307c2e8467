"""Columns of ids as keys, and dense layers over their embeddings."""

import h5py
import numpy as np
import pytest
from harness import command, run, stored_config, table_rows, train
from scripts import TORCH_PYTHON, WITH_PACKAGE

IDS = ("--id-columns", "user,item")
MODELS = ["linear", "fm:3", "mlp:5", "deepfm:3:5,4", "dlrm:3:5"]


def write_csv(path, **columns):
    rows = zip(*([name, *map(str, cells)] for name, cells in columns.items()))
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    return path


def ratings(rows, users=40, items=30):
    """Tastes of rank 2, which no linear model can fit, and noise of variance 0.01."""
    random = np.random.default_rng(0)
    tastes, traits = random.normal(size=(users, 2)), random.normal(size=(items, 2))
    user, item = random.integers(users, size=rows), random.integers(items, size=rows)
    price = random.normal(5, 2, rows).round(2)
    target = (tastes[user] * traits[item]).sum(1) + price / 4 + random.normal(0, 0.1, rows)
    return {"user": user, "price": price, "item": item, "target": target.round(3)}


def with_tags(rows):
    """Also a column of words, and lists of ids, some of them empty."""
    tags = ["|".join("abcd"[: row % 4]) for row in range(rows)]
    return ratings(rows, 5, 4) | {
        "tags": tags,
        "shop": [("north", "south")[r % 2] for r in range(rows)],
    }


# Each model from its paper's formula. It takes a step of SGD from the first checkpoint.
STEP = """
import csv, json, sys, drover, h5py, numpy as np, torch
rows = list(csv.DictReader(open("data.csv")))
fields = ["user", "item", "tags", "shop"]
cells = {name: [row[name].split("|") for row in rows] for name in fields}
words = {name: sorted({word for cell in cells[name] for word in cell}) for name in fields}

def doubles(values):
    return torch.tensor(values, dtype=torch.float64)

def load(run):
    with h5py.File(f"{run}/checkpoint.h5") as file:
        table = dict(zip(file["table/keys"][()].tolist(), file["table/weights"][()]))
        found = {name: data[()] for name, data in file["model"].items() if name[0] in "tb"}
        columns = {c["name"]: c for c in json.loads(file["data"].attrs["schema"])["columns"]}
    found |= {name: drover.embeddings(run, name, words[name]) for name in fields}
    found |= {"bias": table[0xB1A5B1A5B1A5B1A5], "price": table.get(0, np.zeros(1))}
    return {name: doubles(v).requires_grad_() for name, v in found.items()}, columns

for model in sys.argv[1:]:
    p, columns = load(f"{model}/first")
    price, y = (
        (doubles([[float(row[n])] for row in rows]) - columns[n]["mean"]) / columns[n]["scale"]
        for n in ("price", "target")
    )
    shares = {
        name: doubles([[cell.count(w) / len(cell) for w in words[name]] for cell in cells[name]])
        for name in fields
    }

    def layers(name, x):
        places = sorted({int(key.split(".")[1]) for key in p if key.startswith(name + ".")})
        for place in places:
            x = x @ p[f"{name}.{place}.weight"].T + p[f"{name}.{place}.bias"]
            x = x if place == places[-1] else x.relu()
        return x

    out, kind = 0, model.split(":")[0]
    if kind in ("linear", "fm", "deepfm"):
        x = torch.cat([price, *shares.values()], 1)
        table = torch.cat([p["price"][None], *(p[name] for name in fields)])
        pairs = (table[:, 1:] @ table[:, 1:].T).triu(1)
        out = p["bias"][0] + x @ table[:, :1] + ((x @ pairs) * x).sum(1, keepdim=True)
    pooled = [shares[name] @ p[name][:, int(kind == "deepfm") :] for name in fields]
    if kind in ("mlp", "deepfm"):
        out = out + layers("top", torch.cat([*pooled, price], 1))
    if kind == "dlrm":
        vectors = torch.stack([layers("bottom", price) + p["bias"], *pooled], 1)
        below = torch.tril_indices(5, 5, -1)
        dots = (vectors @ vectors.mT)[:, below[0], below[1]]
        out = layers("top", torch.cat([vectors[:, 0], dots], 1))

    predicted = np.loadtxt(f"{model}/predicted.csv", skiprows=1, delimiter=",")
    restored = out.detach()[:, 0] * columns["target"]["scale"] + columns["target"]["mean"]
    np.testing.assert_allclose(predicted, restored, atol=1e-4)
    ((out - y) ** 2 / 2).mean().backward()
    for name, after in load(f"{model}/second")[0].items():
        step = 0 if p[name].grad is None else 0.3 * p[name].grad
        assert torch.allclose(after, p[name] - step, rtol=0, atol=2e-6), (model, name)
"""


def test_predictions_and_a_step_match_pytorch(tmp_path):
    data = write_csv(tmp_path / "data.csv", **with_tags(60))
    flags = ("--data", data, "--id-columns", "user,item,tags", "--optimizer", "sgd", "--lr", 0.3)
    flags += ("--schedule", "constant", "--batch", "all", "--l2", 0, "--sync", "bsp")
    for model in MODELS:
        first, second = tmp_path / model / "first", tmp_path / model / "second"
        train(first, *flags, "--model", model, "--steps", 12)
        train(second, *flags, "--model", model, "--steps", 13)
        out = first.with_name("predicted.csv")
        run(command("predict", "--checkpoint", first, "--data", data, "--out", out))
    run([TORCH_PYTHON, "-c", STEP, *MODELS], cwd=tmp_path, env=WITH_PACKAGE)


@pytest.mark.parametrize(
    "flags",
    [
        "--model fm",
        "--model deepfm",
        "--model deepfm:8:32 --sync bsp --servers 2",
        "--model dlrm:8:32 --sync ssp --epochs 10",
        "--model dlrm:8:32 --sync bsp --participants 2 --epochs 10",
        "--model mlp:64,64 --epochs 10",
    ],
)
def test_tastes_are_learnt(tmp_path, flags):
    columns = ratings(20000)
    data = ("--data", write_csv(tmp_path / "data.csv", **columns), *IDS, "--test-split", 0.1)
    summary = train(tmp_path / "run", *data, *flags.split(), ranks=4).summary
    assert summary["test_mse"] < 0.1 * columns["target"].var()


@pytest.mark.parametrize("model", ["deepfm:3:5", "dlrm:3:5"])
def test_neither_servers_nor_a_resume_change_a_bit(tmp_path, model):
    flags = ("--data", write_csv(tmp_path / "data.csv", **ratings(500)), *IDS, "--model", model)
    flags += ("--sync", "bsp", "--epochs", 9, "--threads", 1)
    train(tmp_path / "whole", *flags, ranks=3)
    train(tmp_path / "cut", *flags, "--steps", 7, "--servers", 3, ranks=5)
    train(tmp_path / "cut", "--resume", "--epochs", 9, "--threads", 1, "--servers", 2, ranks=4)
    assert table_rows(tmp_path / "cut") == table_rows(tmp_path / "whole")


def test_rows_on_disk_score_as_those_in_memory(tmp_path):
    data = write_csv(tmp_path / "data.csv", **ratings(30000))
    flags = ("--data", data, *IDS, "--model", "deepfm:3:5", "--test-split", 0.3, "--steps", 50)
    streamed = train(tmp_path / "run", *flags, "--max-data-memory", "300K", "--l2", 0).summary
    scored = run(command("evaluate", "--checkpoint", tmp_path / "run", "--data", data)).summary
    mixed = 0.7 * streamed["train_loss"] + 0.3 * streamed["test_loss"]
    assert scored["test_loss"] == pytest.approx(mixed, rel=1e-3)


def test_every_way_to_save_an_id_gives_the_same_model(tmp_path):
    columns = with_tags(50)
    lists = [f'"{cell.split("|") if cell else []}"' for cell in columns["tags"]]
    variants = {
        "plain": ({}, ()),
        "quoted": ({"user": [f'"{user}"' for user in columns["user"]]}, ()),
        "floats": ({"user": columns["user"].astype(float)}, ()),
        "pandas": ({"tags": lists}, ()),
        "gaps": ({"tags": [cell or "NA" for cell in columns["tags"]]}, ()),
        "spaced": (
            {"tags": [c.replace("|", " ") for c in columns["tags"]]},
            ("--list-separator", "space"),
        ),
    }
    for name, (changed, more) in variants.items():
        data = write_csv(tmp_path / f"{name}.csv", **columns | changed)
        flags = ("--id-columns", "user,item,tags", "--model", "fm:2", "--steps", 3, *more)
        train(tmp_path / name, "--data", data, *flags)
        assert table_rows(tmp_path / name) == table_rows(tmp_path / "plain"), name


def test_an_array_has_the_ids_that_its_text_would(tmp_path):
    columns = ratings(50)
    columns["user"] *= 1_000_003
    np.save(tmp_path / "data.npy", np.column_stack(list(columns.values())))
    write_csv(tmp_path / "data.csv", **columns)
    for kind in ("npy", "csv"):
        flags = ("--id-columns", "1,3", "--model", "fm:2", "--steps", 3)
        train(tmp_path / kind, "--data", tmp_path / f"data.{kind}", *flags)
    assert table_rows(tmp_path / "npy") == table_rows(tmp_path / "csv")


def test_ids_past_a_doubles_digits_stay_apart(tmp_path):
    data = write_csv(tmp_path / "data.csv", user=[2**60, 2**60 + 1] * 20, label=[0, 1] * 20)
    flags = ("--data", data, "--test", data, "--id-columns", "user", "--model", "logistic")
    assert train(tmp_path / "run", *flags, "--steps", 50).summary["test_accuracy"] == 1


def test_an_unseen_id_scores_as_unknown_and_is_counted(tmp_path):
    data = write_csv(tmp_path / "data.csv", **ratings(500))
    train(tmp_path / "run", "--data", data, *IDS, "--model", "deepfm:3:5", "--steps", 30)
    new = write_csv(tmp_path / "new.csv", item=[1, 1, 1], price=[5, 5, 5], user=[1, "x", 999])
    result = run(command("predict", "--checkpoint", tmp_path / "run", "--data", new))
    known, *unknown = result.stdout.splitlines()[:3]
    assert known != unknown[0] == unknown[1]
    assert 'ids in "user" that training never saw were scored as unknown: 2' in result.stderr


def test_many_words_become_ids_unasked_and_numbered_ids_get_a_hint(tmp_path):
    site = np.arange(9000) % 1500
    data = write_csv(
        tmp_path / "data.csv", site=[f"s{s:x}" for s in site], shop_id=site % 7, label=site % 3
    )
    result = train(tmp_path / "run", "--data", data, "--test-split", 0.1)
    assert '"site" holds over 1,000 different texts' in result.stderr
    assert 'the numbers in "shop_id" were taken for amounts' in result.stderr
    assert result.summary["test_accuracy"] > 0.95
    assert stored_config(tmp_path / "run")["weights"] == "table"


def test_stars_are_amounts_to_a_recommender(tmp_path):
    columns = ratings(200)
    columns["target"] = columns["target"].round().clip(1, 5).astype(int)
    train(
        tmp_path / "run",
        "--data",
        write_csv(tmp_path / "data.csv", **columns),
        *IDS,
        "--model",
        "fm",
        "--steps",
        1,
    )
    with h5py.File(tmp_path / "run/checkpoint.h5") as file:
        assert len(file["data/classes"]) == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--id-columns user --sync allreduce", 'the column of ids, "user", needs a sparse table'),
        ("--id-columns user --model dense:4,tanh", "a table takes only --model"),
        ("--id-columns user --model linear --factor-l2 1", "has no factors"),
        ("--id-columns usr", 'did you mean "user"'),
        ("--id-columns target", "which is the label"),
        ("--model deepfm", "name some with --id-columns"),
        ("--id-columns user --model deepfm:4:x", '"x" is not a width'),
        ("--id-columns user --model dlrm:0", "factors"),
        ("--id-columns user --model deepfm --dropout 0.1", "have no dropout"),
        ("--id-columns user --model deepfm:4:99999,99999", "over 2^28 weights"),
        ("--id-columns user --list-separator ab", "one ASCII character"),
    ],
)
def test_refusals(tmp_path, flags, message):
    data = write_csv(tmp_path / "data.csv", **ratings(50))
    assert message in train(tmp_path / "run", "--data", data, *flags.split(), status=2).error


@pytest.mark.parametrize("noise", [0.3, 0.8])
def test_the_penalty_follows_the_noise(tmp_path, noise):
    random = np.random.default_rng(1)
    user, item = random.integers(2000, size=(2, 20000))
    effects = random.normal(size=(2, 2000)) * np.sqrt((1 - noise) / 2)
    target = effects[0, user] + effects[1, item] + random.normal(0, np.sqrt(noise), 20000)
    data = write_csv(tmp_path / "data.csv", user=user, item=item, target=target.round(3))
    train(tmp_path / "run", "--data", data, *IDS, "--model", "fm", "--steps", 1, ranks=3)
    config = stored_config(tmp_path / "run")
    assert float(config["l2"]) * 20000 / 12 == pytest.approx(noise, abs=0.05)
    assert float(config["factor-l2"]) / float(config["l2"]) == pytest.approx(80 / 12, rel=0.01)


def test_weights_and_factors_each_have_their_own_penalty(tmp_path):
    data = write_csv(tmp_path / "data.csv", **ratings(500))
    flags = ("--data", data, *IDS, "--model", "deepfm:3:5", "--steps", 50, "--standardise", "no")
    summary = train(tmp_path / "run", *flags, "--l2", 0.001, "--factor-l2", 0.01).summary
    loss = run(command("evaluate", "--checkpoint", tmp_path / "run", "--data", data)).summary
    with h5py.File(tmp_path / "run/checkpoint.h5") as file:
        squares = file["table/weights"][()] ** 2
    penalty = 0.001 / 2 * squares[:, 0].sum() + 0.01 / 2 * squares[:, 1:].sum()
    assert summary["train_loss"] == pytest.approx(loss["test_loss"] + penalty, rel=1e-5)
    for name, penalties, shrunk in (("weights", (1e4, 0), 0), ("factors", (0, 1e4), 1)):
        train(tmp_path / name, *flags, "--l2", penalties[0], "--factor-l2", penalties[1])
        with h5py.File(tmp_path / name / "checkpoint.h5") as file:
            largest = np.abs(file["table/weights"][:, :2]).max(0)
        assert largest[shrunk] < 1e-3 < largest[1 - shrunk]


@pytest.mark.parametrize(
    "line",
    [
        "{y} 0:{u}:1 1:{i}:{x}",
        "{y}\t1:{i}:{x}  0:{u}:1.0 \r",
        "{y} |user {u} |item {i}:{x}",
        "{y} 1.0 'row#1|u:2 id{u}:0.5 | i#{i}:{x}\r",
        "{y} tag| u{u}:1 i{i}:{x}",
    ],
)
def test_libffm_and_vowpal_wabbit_give_libsvms_model(tmp_path, line):
    columns = ratings(300)
    answers = []
    for name, form in (("libsvm", "{y} {u}:1 10{i:02}:{x}"), ("other", line)):
        data = tmp_path / f"{name}.txt"
        rows = zip(*columns.values())
        data.write_text(
            "".join(form.format(y=np.sign(y + 1e-9), u=u, i=i, x=x) + "\n" for u, x, i, y in rows)
        )
        flags = ("--model", "logistic", "--weights", "table", "--sync", "bsp", "--optimizer", "sgd")
        train(tmp_path / name, "--data", data, *flags, "--steps", 20, ranks=3)
        answers.append(
            run(command("evaluate", "--checkpoint", tmp_path / name, "--data", data)).summary
        )
    assert answers[1]["test_loss"] == pytest.approx(answers[0]["test_loss"], rel=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 0:1:1 1:2:1\n0 0:1:1 2:1\n", 'data:2: "2:1" is not field:index:value'),
        ("1 0:1:1 1:2:1\n0 99999:1:1\n", "a field under 30,000"),
        ("1 |a b\n0 2.5 0.5 |a c\n", 'data:2: "0.5" is a base'),
        ("1 |a b\n|a c\n", "has no label"),
        ("1 |a b\n0 a c\n", "has no | before"),
        ("1 |a b\n0 |a c:d\n", '"c:d" is not name:number'),
        ("1 | 2 | 3\n0 | 4 | 5\n", "add --format vw"),
    ],
)
def test_mistakes_in_those_formats(tmp_path, text, message):
    (tmp_path / "data").write_text(text)
    flags = ("--data", tmp_path / "data", "--model", "logistic")
    assert message in train(tmp_path / "run", *flags, status=2).error
