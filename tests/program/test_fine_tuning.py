"""--init-from: the schema comes with the model, and layers can be replaced or frozen."""

import json
import struct

import h5py
import numpy as np
import pytest
from harness import (
    TOY,
    check_same_model,
    command,
    impala,
    run,
    stored_config,
    train,
    weights,
    write_libsvm,
)
from test_reading import NAMES, animals, save, schema

NO_STEP = ("--steps", 2, "--lr", 0)


def predict(model, data, *flags):
    return run(command("predict", "--checkpoint", model, "--data", data, *flags))


def bits(out, layer):
    return {k: w.tobytes() for k, w in weights(out).items() if k.startswith(f"{layer}.")}


def random_data(folder, rng, form, numeric, later):
    """Flags for data of a kind. Later data has other means, words, widths and column orders."""
    rows = rng.integers(40, 90)
    x = rng.normal(rng.normal(0, 50, 4), rng.uniform(0.1, 20, 4), (rows, 4)).round(2)
    y = rng.normal(rng.normal(0, 1e4), 300, rows).round(1) if numeric else np.arange(rows) % 3
    if later and not numeric:
        y = y % rng.integers(1, 3)
    path = folder / f"{'later' if later else 'first'}.{form}"
    if form == "libsvm":
        return "--data", write_libsvm(path, np.c_[x, x][:, : rng.choice([2, 7]) if later else 4], y)
    if form == "npy":
        np.save(path, x.reshape(-1, 2, 2))
        np.save(path.with_suffix(".y.npy"), y)
        return "--data", path, "--labels", path.with_suffix(".y.npy")
    words = rng.choice(["cu", "zn"] if later else ["al", "cu", "fe"], rows)
    columns = {"a": x[:, 0], "b": [v if v > x[0, 1] else "" for v in x[:, 1]], "metal": words}
    columns |= {"label": y} | ({"note": x[:, 2]} if later else {})
    names = list(rng.permutation(list(columns)))
    return "--data", save(path, [list(row) for row in zip(*map(columns.get, names))], names)


@pytest.mark.parametrize("seed", range(8))
def test_a_step_of_zero_predicts_what_the_checkpoint_did(tmp_path, seed):
    rng = np.random.default_rng(seed)
    form, numeric = ["csv", "npy", "libsvm", "libsvm"][seed % 4], seed < 4
    model = ("--model", rng.choice(["mlp:5,4", "dense:6,tanh,dropout:0.3"]))
    if seed % 4 == 3:
        model = ("--model", "linear" if numeric else "softmax", "--weights", "table")
    old, new = tmp_path / "old", tmp_path / "new"
    train(old, *random_data(tmp_path, rng, form, numeric, False), *model, "--steps", 20)
    later = random_data(tmp_path, rng, form, numeric, True)
    summary = train(new, *later, "--init-from", old, *NO_STEP, ranks=[None, 3][seed % 2]).summary
    flags = () if numeric else ("--probabilities",)
    assert predict(new, later[1], *flags).stdout == predict(old, later[1], *flags).stdout
    scored = run(command("evaluate", "--checkpoint", old, *later)).summary
    assert summary["train_loss"] == pytest.approx(scored["test_loss"], rel=1e-4)
    resumed = train(new, "--resume", "--steps", 3).summary
    assert resumed["train_loss"] == pytest.approx(summary["train_loss"], rel=1e-5)


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    data = ("--data", save(folder / "a.csv", animals(120)))
    train(folder / "run", *data, "--model", "dense:9,relu,dense:7,tanh,dense:3", "--steps", 50)
    return folder / "run", (*data, "--init-from", folder / "run")


def commands_on(model, data, out):
    """The logs of the three commands that take a checkpoint, on several ranks."""
    yield train(out, "--init-from", model, "--data", data, *NO_STEP, ranks=3).stderr
    for name in ("predict", "evaluate"):
        yield run(command(name, "--checkpoint", model, "--data", data, ranks=2)).stderr


def test_new_words_and_columns_are_counted(tmp_path, pretrained):
    rows = [[*row, 1] for row in animals(30, seed=1)]
    for row in rows[:7]:
        row[2] = "mauve"
    path = save(tmp_path / "a.csv", rows, [*NAMES, "age"])
    for log in commands_on(pretrained[0], path, tmp_path / "run"):
        assert 'words in "colour" that training never saw were ignored: 7' in log
        assert 'columns that the model does not take were ignored: "age"' in log


@pytest.mark.parametrize("form", ["dense", "table"])
def test_new_features_are_counted_or_join_a_table(tmp_path, form):
    (tmp_path / "a").write_text("1 0:1 1:1\n-1 2:1\n")
    (tmp_path / "b").write_text("1 1:1 900:5\n-1 2:1 99999999999:1\n1 900:1\n")
    train(tmp_path / "old", "--data", tmp_path / "a", "--model", "logistic", "--weights", form)
    counted = [
        "features that the model has no weight for were ignored: 3" in log
        for log in commands_on(tmp_path / "old", tmp_path / "b", tmp_path / "new")
    ]
    assert counted == [form == "dense", True, True]
    assert "ignored" not in predict(tmp_path / "old", tmp_path / "a").stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--model dense:9,relu,dense:8,tanh", "layer 2, where it has nn.Linear(9, 7) and this run"),
        ("--model dense:9,tanh,dense:7,tanh", "layer 1, where it has nn.ReLU() and this run"),
        ("--model mlp:9 --new-head", "layer 2"),
        ("--task regression", "--new-head"),
        ("--label-column count", "--new-head"),
        ("--label-column count --new-head", '"count" is an input'),
        ("--ignore-columns mass", '"mass"'),
        ("--text-columns count", '"count"'),
        ("--standardise no", "--standardise yes"),
        ("--freeze 1", "0 (dense:9), 2 (dense:7), 4 (dense:3)"),
        ("--freeze body,4", "leave one to train"),
    ],
)
def test_a_real_mismatch_is_named(tmp_path, pretrained, flags, words):
    error = train(tmp_path / "run", *pretrained[1], *flags.split(), status=2).error
    assert words in error and "Sequential" not in error


@pytest.mark.parametrize("label", ["words", "amounts"])
def test_a_new_head_learns_other_labels_on_the_old_body(tmp_path, pretrained, label):
    rows = animals(100, seed=1)
    new = {"words": ["small", "big", "big"], "amounts": [5000.5, 7000.5, 7000.5]}[label]
    for row in rows:
        row[4] = new[["cat", "dog", "élan"].index(row[4])]
    path = save(tmp_path / "a.csv", rows, [*NAMES[:4], "species" if label == "words" else "price"])
    flags = ("--data", path, "--init-from", pretrained[0], "--lr", 0.05, "--steps", 500)
    error = train(tmp_path / "run", *flags, status=2).error
    assert "--new-head" in error

    train(tmp_path / "run", *flags, "--new-head", "--freeze", "body", "--sync", "bsp", ranks=3)
    train(tmp_path / "run", "--resume", "--steps", 510)
    assert all(bits(tmp_path / "run", n) == bits(pretrained[0], n) for n in (0, 2))
    assert schema(tmp_path / "run")["columns"][:4] == schema(pretrained[0])["columns"][:4]
    answers, wanted = predict(tmp_path / "run", path).stdout.split(), [row[4] for row in rows]
    if label == "words":
        assert np.mean(np.array(answers) == wanted) > 0.9
    else:
        assert np.mean((np.array(answers, float) - wanted) ** 2) < 0.3 * np.var(wanted)


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    out = tmp_path_factory.mktemp("deep")
    train(out, *TOY, "--model", "mlp:40,30,20", "--steps", 5)
    return out, (*TOY[:2], "--init-from", out, "--batch", 16)


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        ("--optimizer adamw --weight-decay 0.5 --l2 0.1", None),
        ("--optimizer sgd --l1 0.01 --sync ssp", 3),
        ("--optimizer adagrad --l1 0.01 --servers colocated", 3),
        ("--optimizer nesterov --l2 0.1 --sync allreduce --clip-norm 0.1", 3),
        ("--optimizer rmsprop --l2 0.1 --sync bsp --servers 3 --group-size 2", 5),
        ("--optimizer adam --l2 0.1 --compress topk:0.1", 3),
        ("--optimizer oaa --local-steps auto --l2 0.1 --sync bsp", 3),
        ("--optimizer fedbuff --local-steps 2 --l2 0.1 --proximal 0.1", 3),
        ("--algorithm fedadam --clients 6 --participants 3 --l2 0.1", 3),
    ],
)
def test_frozen_layers_keep_their_bits(tmp_path, deep, flags, ranks):
    train(tmp_path, *deep[1], *flags.split(), "--freeze", "0,4", "--steps", 8, ranks=ranks)
    train(tmp_path, "--resume", "--steps", 16, ranks=ranks)
    assert [bits(tmp_path, n) == bits(deep[0], n) for n in (0, 2, 4, 6)] == [True, False] * 2


def test_the_layers_that_are_not_frozen_take_their_usual_step(tmp_path, deep):
    flags = (*deep[1], "--optimizer", "sgd", "--lr", 0.5, "--warmup", 0, "--l2", 0.1)
    train(tmp_path / "all", *flags, "--steps", 1)
    train(tmp_path / "some", *flags, "--steps", 1, "--freeze", "0,4")
    assert all(bits(tmp_path / "some", n) == bits(tmp_path / "all", n) for n in (2, 6))

    # Frozen layers have no part in the norm, and local steps see them unchanged.
    flags += ("--freeze", "0,4", "--schedule", "constant", "--sync", "bsp")
    train(tmp_path / "clipped", *flags, "--steps", 1, "--clip-norm", 0.01, "--l2", 0)
    moves = [w - weights(deep[0])[name] for name, w in weights(tmp_path / "clipped").items()]
    assert np.sqrt(sum(np.sum(move**2) for move in moves)) == pytest.approx(0.005, rel=1e-3)
    train(tmp_path / "plain", *flags, "--steps", 4)
    train(tmp_path / "local", *flags, "--steps", 2, "--local-steps", 2, "--server-lr", 1)
    check_same_model(tmp_path / "local", tmp_path / "plain")


def test_other_dropout_keeps_the_weights(tmp_path, pretrained):
    old, flags = pretrained
    wanted = predict(old, flags[1], "--probabilities").stdout
    train(tmp_path / "added", *flags, "--dropout", 0.25, *NO_STEP)
    layers = "dense:9,relu,dropout:0.25,dense:7,tanh,dropout:0.25,dense:3"
    assert stored_config(tmp_path / "added")["model"] == layers
    flags = (*flags[:2], "--init-from", tmp_path / "added", *NO_STEP)
    train(tmp_path / "changed", *flags, "--dropout", 0.5)
    assert stored_config(tmp_path / "changed")["model"] == layers.replace("0.25", "0.5")
    train(tmp_path / "moved", *flags, "--model", "dropout,dense:9,relu,dense:7,tanh")
    for name in ("added", "changed", "moved"):
        assert predict(tmp_path / name, flags[1], "--probabilities").stdout == wanted


def test_a_policy_brings_its_model_too(tmp_path):
    flags = ("--env", "cartpole", "--steps", 1, "--lr", 0)
    impala(tmp_path / "old", *flags, "--model", "mlp:5", "--seed", 2)
    impala(tmp_path / "new", *flags, "--init-from", tmp_path / "old")
    assert bits(tmp_path / "new", 0) == bits(tmp_path / "old", 0)


def write_safetensors(path, tensors, dtype="F32"):
    header, body = {"__metadata__": {"format": "pt"}}, b""
    for name, values in sorted(tensors.items()):
        raw = values.astype({"F64": "<f8", "F16": "<f2", "I64": "<i8"}.get(dtype, "<f4"))
        raw = (raw.view("<u4") >> 16).astype("<u2") if dtype == "BF16" else raw
        places = [len(body), len(body) + raw.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": places}
        body += raw.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)
    return path


def write_hdf5(path, tensors, dtype):
    with h5py.File(path, "w") as file:
        for name, values in tensors.items():
            file[name] = values.astype(dtype)
    return path


def tensors_of(names, widths, dot="."):
    """Multiples of 1/64, which every type holds exactly."""
    rng, tensors = np.random.default_rng(0), {}
    for name, inputs, outputs in zip(names, widths, widths[1:]):
        tensors[f"{name}{dot}weight"] = rng.integers(-64, 64, (outputs, inputs)) / 64
        tensors[f"{name}{dot}bias"] = rng.integers(-64, 64, outputs) / 64
    return tensors


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        ("F32", ["0", "2", "10"]),
        ("F64", ["module.0", "module.3", "module.6"]),
        ("F16", ["fc1", "fc2", "fc3"]),
        ("BF16", ["features.0", "features.2", "classifier"]),
        ("<f2", ["0", "2", "4"]),
        (">f8", ["model/0", "model/2", "model/4"]),
    ],
)
def test_a_file_of_weights_computes_on_the_data_as_it_is(tmp_path, dtype, names):
    tensors = tensors_of(names, [3, 4, 4, 1])
    write = write_safetensors if dtype[0] in "FB" else write_hdf5
    x = np.random.default_rng(1).normal(3, 2, (30, 4)).round(2)
    data = save(tmp_path / "a.csv", x.tolist(), ["a", "b", "c", "target"])
    flags = ("--data", data, "--model", "mlp:4,4", *NO_STEP)
    train(tmp_path / "run", *flags, "--init-from", write(tmp_path / "w", tensors, dtype), ranks=3)
    wanted = x[:, :3]
    for name in names:
        wanted = wanted if name == names[0] else np.maximum(wanted, 0)
        wanted = wanted @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]
    answers = np.loadtxt(predict(tmp_path / "run", data).stdout.split())
    np.testing.assert_allclose(answers, wanted[:, 0], atol=1e-5)


@pytest.mark.parametrize("widths", [[20, 16, 1000], [20, 16]], ids=["other head", "no head"])
def test_a_file_of_weights_takes_a_new_head(tmp_path, widths):
    tensors = tensors_of("02", widths)
    flags = (*TOY, "--init-from", write_safetensors(tmp_path / "w", tensors), "--steps", 3)
    assert "layer 2" in (error := train(tmp_path / "run", *flags, status=2).error)
    assert "--new-head" in error
    train(tmp_path / "run", *flags, "--new-head", "--freeze", 0)
    assert np.array_equal(weights(tmp_path / "run")["0.weight"], tensors["0.weight"])


def test_a_file_of_weights_that_does_not_fit_is_refused(tmp_path):
    good, path = tensors_of("02", [20, 16, 3]), tmp_path / "w"
    twins = tensors_of("a", [20, 16]) | tensors_of("bc", [20, 16, 3])
    whole = write_safetensors(path, good).read_bytes()
    for spoil, words in [
        (lambda: write_safetensors(path, tensors_of("02", [21, 16, 3])), "weight [16, 21]"),
        (lambda: write_safetensors(path, good | {"bn.running_mean": np.ones(3)}), '"bn"'),
        (lambda: write_safetensors(path, twins), 'both "a" and "b"'),
        (lambda: write_safetensors(path, good | {"2.bias": np.full(3, np.nan)}), "not finite"),
        (lambda: write_safetensors(path, good, "I64"), "float32"),
        (lambda: write_hdf5(path, good, "u2"), "float32"),
        (lambda: path.write_bytes(whole[:-1]), "cut off"),
        (lambda: path.write_bytes(whole.replace(b"shape", b"shope")), "malformed"),
        (lambda: path.write_bytes(whole.replace(b"F32", b"F16")), "does not fit its shape"),
        (lambda: path.write_bytes(b"PK\x03\x04" + bytes(99)), "safetensors.torch.save_file"),
    ]:
        spoil()
        assert words in train(tmp_path / "run", *TOY, "--init-from", path, status=2).error
    assert not (tmp_path / "run/checkpoint.h5").exists()
