"""Checkpoints in real PyTorch, which TORCH_PYTHON has."""

import json

import h5py
import numpy as np
import pytest
import reference
from harness import (
    FASHION_MNIST,
    command,
    full,
    impala,
    run,
    stored_summary,
    train,
    weights,
    write_idx,
)
from scripts import TORCH_PYTHON, WITH_PACKAGE
from tutorial import SECTIONS, Reader

MODELS = {
    "mlp:256,128": """nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(),
        nn.Linear(128, 10)""",
    "cnn": """nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)""",
}

SCORE = """
import numpy as np
written_out = nn.Sequential({modules})
written_out.load_state_dict(model.state_dict())
assert str(written_out) == str(model)
with torch.no_grad():
    batches = torch.from_numpy(np.load("x.npy")).split(500)
    np.save("predicted.npy", torch.cat([written_out(x).argmax(1) for x in batches]).numpy())
"""


LOAD = """
import drover.torch, torch
from torch import nn
model = drover.torch.load_model("runs/mlp")
"""


def in_pytorch(folder, script, status=0):
    return run([TORCH_PYTHON, "-c", script], status, cwd=folder, env=WITH_PACKAGE)


@pytest.mark.parametrize(
    ("model", "epochs", "least"), [("mlp:256,128", 10, 0.88), full("cnn", 5, 0.9)]
)
def test_load_model_scores_the_same(tmp_path, model, epochs, least):
    flags = ("--data", FASHION_MNIST, "--model", model, "--epochs", epochs)
    accuracy = train(tmp_path / "runs/mlp", *flags, ranks=3).summary["test_accuracy"]
    images, labels = reference.fashion_mnist_test_split()
    np.save(tmp_path / "x.npy", images if model == "cnn" else images.reshape(-1, 784))
    script = LOAD + SCORE.format(modules=MODELS[model])
    in_pytorch(tmp_path, script)
    theirs = np.mean(np.load(tmp_path / "predicted.npy") == labels)
    print(f"{model}: {accuracy} in Drover, {theirs} in PyTorch")
    assert accuracy >= least and abs(theirs - accuracy) < 2.5e-4


STEP = """
import numpy as np
x, y = torch.from_numpy(np.load("x.npy")), torch.from_numpy(np.load("y.npy"))
nn.functional.cross_entropy(model(x), y).backward()
np.savez("stepped.npz", **{name: (w - w.grad).detach() for name, w in model.named_parameters()})
"""


def test_residual_blocks_take_pytorchs_step(tmp_path):
    images, labels = np.random.default_rng(0).integers(0, 256, (12, 9, 9)), np.arange(12) % 3
    np.save(tmp_path / "x.npy", images[:, None].astype(np.float32) / 255)
    np.save(tmp_path / "y.npy", labels)
    write_idx(tmp_path / "a-labels", labels)
    flags = ("--data", write_idx(tmp_path / "a-images", images), "--optimizer", "sgd", "--steps", 1)
    flags += ("--model", "conv:16:3:pad=1,maxpool:3:2:1,residual,residual,relu", "--warmup", 0)
    train(tmp_path / "runs/mlp", *flags, "--lr", 0)
    train(tmp_path / "stepped", *flags, "--lr", 1)
    in_pytorch(tmp_path, LOAD + STEP)
    for name, values in np.load(tmp_path / "stepped.npz").items():
        np.testing.assert_allclose(weights(tmp_path / "stepped")[name], values, atol=1e-5)


SAVE = """
import h5py, json, numpy as np, struct, sys, torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 5, 3, padding=1)
        self.fc1, self.fc2 = nn.Linear(45, 7), nn.Linear(7, 3)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.conv(x).relu(), 2)
        return self.fc2(self.fc1(x.flatten(1)).tanh())

torch.manual_seed(0)
x = torch.randn(20, 2, 6, 6) + 2
np.save("x.npy", x.numpy())
np.save("y.npy", np.arange(20) % 3)
types = {"F64": torch.double, "F32": torch.float, "F16": torch.half, "BF16": torch.bfloat16}
for kind, dtype in types.items():
    model, header, body = Net().to(dtype), {}, b""
    for name, tensor in model.state_dict().items():
        raw = tensor.view(torch.uint8).numpy().tobytes()
        offsets = [len(body), len(body) + len(raw)]
        header[name] = {"dtype": kind, "shape": tensor.shape, "data_offsets": offsets}
        body += raw
    text = json.dumps(header).encode()
    open(kind, "wb").write(struct.pack("<Q", len(text)) + text + body)
    np.save(kind + ".npy", model.float()(x).softmax(1).detach().numpy())
with h5py.File("HDF5", "w") as file:
    file.update({name: tensor.numpy() for name, tensor in model.state_dict().items()})
np.save("HDF5.npy", np.load("BF16.npy"))
torch.save(model.state_dict(), "model.pt")
"""


def test_pytorchs_weights_predict_the_same(tmp_path):
    in_pytorch(tmp_path, SAVE)
    data, out = ("--data", tmp_path / "x.npy"), tmp_path / "run"
    flags = (*data, "--labels", tmp_path / "y.npy", "--steps", 1, "--lr", 0, "--overwrite")
    flags += ("--model", "conv:5:3:pad=1,relu,maxpool:2,dense:7,tanh")
    for kind in ("F64", "F32", "F16", "BF16", "HDF5"):
        train(out, *flags, "--init-from", tmp_path / kind)
        lines = run(command("predict", "--checkpoint", out, *data, "--probabilities")).stdout
        wanted = np.load(tmp_path / f"{kind}.npy")
        np.testing.assert_allclose(np.loadtxt(lines.splitlines()), wanted, atol=1e-6)
    assert "safetensors" in train(out, *flags, "--init-from", tmp_path / "model.pt", status=2).error


def test_the_tutorials_last_step(tmp_path):
    reader, section = Reader(tmp_path), "Load the weights in PyTorch"
    reader.follow("Train under mpirun")
    (tmp_path / "score.py").write_text(dict(SECTIONS[section])["python"])
    [printed] = reader.follow(section)
    in_drover = stored_summary(tmp_path / "runs/bsp")["test_accuracy"]
    assert abs(float(printed.split()[-1]) - in_drover) < 2.5e-4


def test_load_model_builds_every_layer_and_runs_no_code(tmp_path):
    flags = ("--data", "synthetic:images,rows=200,side=8", "--steps", 1, "--no-bias")
    layers = "pad:1:2,conv:4:3:2,tanh,residual,maxpool:2,flatten,dense:5,relu,dropout:0.2"
    train(tmp_path / "runs/mlp", *flags, "--model", layers)
    script = LOAD + "print(model(torch.ones(3, 1, 8, 8)).shape)"
    assert "[3, 10]" in in_pytorch(tmp_path, script).stdout
    with h5py.File(tmp_path / "runs/mlp/checkpoint.h5", "r+") as file:
        file["model"].attrs["torch"] = "nn.Sequential(open('ran', 'w'))"
    assert "has the layer 'open'" in in_pytorch(tmp_path, script, status=1).stderr
    assert not (tmp_path / "ran").exists()


def test_a_policy_loads_too(tmp_path):
    impala(tmp_path / "runs/mlp", "--env", "cartpole", "--steps", 2)
    x = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    printed = in_pytorch(tmp_path, LOAD + f"print(model(torch.tensor({x.tolist()})).tolist())")
    wanted = reference.outputs(tmp_path / "runs/mlp", x)
    np.testing.assert_allclose(json.loads(printed.stdout), wanted, atol=1e-5)
