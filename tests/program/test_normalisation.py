"""Normalised nets against real PyTorch, and their statistics through a job's life."""

import h5py
import numpy as np
import pytest
from harness import command, impala, run, stored_config, train, weights
from scripts import TORCH_PYTHON, WITH_PACKAGE

IMAGES = ("--data", "synthetic:images,rows=600,side=8,classes=3,noise=3")
SMALL = (*IMAGES, "--model", "conv:4:3,batchnorm,relu,basicblock:6:2,globalpool", "--batch", 32)

NETS = {
    "resnet": "resnet:14",
    "images": "batchnorm,conv:5:3,gelu,layernorm,avgpool:3:2:1,batchnorm,silu,avgpool:2,sigmoid",
    "flattened": "conv:3:3:2,flatten,batchnorm,tanh,layernorm,dense:70,layernorm,dense:9,batchnorm",
}

# A step of SGD from the second checkpoint, whose norms have left their first weights.
STEP = """
import sys, drover.torch, numpy as np, torch
x, y = torch.from_numpy(np.load("x.npy")).double(), torch.from_numpy(np.load("y.npy"))
for net, frozen in (case.split(":") for case in sys.argv[1:]):
    model = drover.torch.load_model(f"{net}/first").double().train()
    if frozen:
        model[int(frozen)].requires_grad_(False).eval()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    for module in model.modules():
        module.momentum = 1
    model(x)
    np.savez(f"{net}/stepped{frozen}.npz", **model.state_dict())
    np.save(f"{net}/answers{frozen}.npy", model.eval()(x).softmax(1).detach())
"""


def in_pytorch(folder, script, *arguments):
    run([TORCH_PYTHON, "-c", script, *arguments], cwd=folder, env=WITH_PACKAGE)


def save_images(folder, rows):
    random = np.random.default_rng(0)
    np.save(folder / "x.npy", random.normal(1, 2, (rows, 3, 10, 13)).astype(np.float32))
    np.save(folder / "y.npy", np.arange(rows) % 3)
    return ("--data", folder / "x.npy", "--labels", folder / "y.npy", "--standardise", "no")


def probabilities(checkpoint, folder):
    argv = command("predict", "--checkpoint", checkpoint, "--data", folder / "x.npy")
    return np.loadtxt(run([*argv, "--probabilities"]).stdout.splitlines())


def test_a_step_and_the_statistics_after_it_are_pytorchs(tmp_path):
    data = save_images(tmp_path, 21)
    for net, model in NETS.items():
        train(tmp_path / net / "first", *data, "--model", model, "--steps", 3, "--lr", 0.01)
    cases = [*((net, "") for net in NETS), ("resnet", "5"), ("images", "5")]
    in_pytorch(tmp_path, STEP, *map(":".join, cases))
    for net, frozen in cases:
        out = tmp_path / net / f"second{frozen}"
        flags = ("--optimizer", "sgd", "--lr", 0.1, "--steps", 1, "--warmup", 0)
        flags += ("--init-from", tmp_path / net / "first", "--freeze", frozen or "none")
        train(out, *data, *flags)
        wanted = np.load(tmp_path / net / f"stepped{frozen}.npz")
        got = weights(out)
        assert set(got) == {name for name in wanted if "num_batches" not in name}
        for name, values in got.items():
            np.testing.assert_allclose(values, wanted[name], 1e-4, 2e-5, err_msg=f"{net} {name}")
        answers = np.load(tmp_path / net / f"answers{frozen}.npy")
        np.testing.assert_allclose(probabilities(out, tmp_path), answers, atol=1e-4)


TORCHVISION = """
import h5py, numpy as np, torch
from torch import nn
from torchvision.models.resnet import BasicBlock

def stage(channels, filters):
    down = nn.Sequential(nn.Conv2d(channels, filters, 1, 2, bias=False), nn.BatchNorm2d(filters))
    first = BasicBlock(channels, filters, *((2, down) if filters > channels else ()))
    return nn.Sequential(first, BasicBlock(filters, filters))

torch.manual_seed(0)
model = nn.Sequential()
model.conv1, model.bn1 = nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)
model.relu = nn.ReLU()
model.layer1, model.layer2, model.layer3 = stage(16, 16), stage(16, 32), stage(32, 64)
model.pool, model.flatten, model.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 3)
x = torch.from_numpy(np.load("x.npy"))
model(x)
np.save("answers.npy", model.eval()(x).softmax(1).detach())
with h5py.File("weights.h5", "w") as file:
    file.update({name: tensor.numpy() for name, tensor in model.state_dict().items()})
"""


def test_a_resnet_of_torchvisions_blocks_loads(tmp_path):
    data = save_images(tmp_path, 12)
    in_pytorch(tmp_path, TORCHVISION)
    flags = ("--model", "resnet:14", "--init-from", tmp_path / "weights.h5", "--freeze", "body")
    train(tmp_path / "run", *data, *flags, "--steps", 1, "--lr", 0)
    wanted = np.load(tmp_path / "answers.npy")
    np.testing.assert_allclose(probabilities(tmp_path / "run", tmp_path), wanted, atol=1e-5)


@pytest.mark.parametrize(
    "flags",
    [
        "--sync async --compress topk:0.1",
        "--sync allreduce",
        "--algorithm diloco --local-steps 4",
        "--sync bsp --clients 6 --participants 3",
    ],
)
def test_the_statistics_are_those_of_all_rows_at_the_saved_weights(tmp_path, flags):
    x = np.random.default_rng(1).normal(3, 2, (960, 5)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", (x[:, 0] > x[:, 1]).astype(int))
    data = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "y.npy")
    tested = ("--test", tmp_path / "x.npy", "--test-labels", tmp_path / "y.npy")
    net = ("--model", "dense:8,batchnorm,relu", "--standardise", "no", "--batch", 40)
    out = tmp_path / "run"
    summary = train(out, *data, *tested, *net, "--epochs", 20, *flags.split(), ranks=3).summary
    for checkpoint in ("checkpoint.h5", "best.h5"):
        with h5py.File(out / checkpoint) as file:
            saved = {name: values[()] for name, values in file["model"].items()}
        hidden = x @ saved["0.weight"].T + saved["0.bias"]
        np.testing.assert_allclose(saved["1.running_mean"], hidden.mean(0), atol=1e-4)
        np.testing.assert_allclose(saved["1.running_var"], hidden.var(0), rtol=0.03)
    scored = run(command("evaluate", "--checkpoint", out, *data)).summary
    assert scored["test_loss"] == pytest.approx(summary["test_loss"], rel=1e-5)


def test_an_augmented_run_resumes_bit_for_bit(tmp_path):
    plain = (*SMALL, "--sync", "bsp", "--epochs", 3)
    flags = (*plain, "--augment", "crop,flip")
    train(tmp_path / "whole", *flags, ranks=3)
    train(tmp_path / "parts", *flags, "--steps", 13, ranks=3)
    train(tmp_path / "parts", "--resume", "--epochs", 3, ranks=3)
    train(tmp_path / "plain", *plain, ranks=3)
    whole, parts, other = (weights(tmp_path / name) for name in ("whole", "parts", "plain"))
    np.testing.assert_equal(parts, whole)
    assert not np.array_equal(whole["0.weight"], other["0.weight"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model dense:8,batchnorm --batch 1", "layer 1 (batchnorm) needs at least 2 rows"),
        ("--augment flip", "--augment needs images"),
        ("--augment rotate", "choose crop, crop:PAD or flip"),
        (f"--augment crop:8 --data {IMAGES[1]}", "out of sight"),
    ],
)
def test_refusals(tmp_path, flags, message):
    data = () if "--data" in flags else ("--data", "synthetic:classification")
    assert message in train(tmp_path / "run", *data, *flags.split(), status=2).error


def test_a_policy_takes_layernorm_and_refuses_batchnorm(tmp_path):
    flags = ("--env", "cartpole", "--steps", 2, "--model")
    impala(tmp_path / "run", *flags, "dense:8,layernorm,gelu")
    assert "1.weight" in weights(tmp_path / "run")
    refused = impala(tmp_path / "other", *flags, "dense:8,batchnorm", status=2)
    assert "differ from the actors'" in refused.error


def test_a_new_normalised_net_takes_larger_steps(tmp_path):
    train(tmp_path / "new", *SMALL, "--steps", 1)
    train(tmp_path / "tuned", *IMAGES, "--init-from", tmp_path / "new", "--steps", 1)
    assert [float(stored_config(tmp_path / run)["lr"]) for run in ("new", "tuned")] == [0.01, 0.002]
