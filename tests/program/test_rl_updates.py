"""Every algorithm's updates against PyTorch's, and a saved policy's actions there."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from harness import evaluate, rl, run, weights
from scripts import TORCH_PYTHON, WITH_PACKAGE

HERE = Path(__file__).parent
SGD = ("--optimizer", "sgd", "--lr", 0.05, "--schedule", "constant", "--clip-norm", 0)
THREE = ("--envs-per-actor", 3, "--unroll", 9, "--gamma", 0.9)
CRITIC = (*THREE, "--entropy-cost", 0.1, "--baseline-cost", 0.1)
CLIPPED = (*CRITIC, "--batch", 3, "--epochs", 3, "--lambda", 0.7, "--clip-range", 0.001)
REPLAY = ("--batch", 3, "--replay-start", 27, "--minibatch", 27, "--replay-ratio", 3)
RECURRENT = "conv:3:3,tanh,lstm:5,dense:4,tanh,lstm:3"
CASES = {
    "impala": ("impala", (*CRITIC, "--batch", 3, "--model", "lstm:6"), {}),
    "a3c": ("a3c", (*CRITIC, "--servers", 1), {"joint": True}),
    "ppo": ("ppo", CLIPPED, {"joint": True}),
    "ppo_lstm": ("ppo", (*CLIPPED, "--model", RECURRENT), {"image": True, "joint": True}),
    "appo": ("appo", (*CLIPPED, "--model", RECURRENT, "--value-network", "separate"), {"image": 1}),
    "dqn": ("dqn", (*THREE, *REPLAY, "--exploration", 1), {}),
    "es": ("es", ("--model", "linear", "--no-bias"), {"units": True}),
}
# The tests of the emulated GPU set this, and run the same cases.
DEVICE = ("--device", "cuda" if "DROVER_CUDA_MODULE" in os.environ else "cpu")


def recorded(folder, **arguments):
    name = f"gym:{HERE}/rl_environments.py:Recorded-v0"
    return "--env", name, "--env-args", json.dumps({"folder": str(folder), **arguments})


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    root = tmp_path_factory.mktemp("updates")
    for name, (algorithm, flags, arguments) in CASES.items():
        (folder := root / name).mkdir()
        flags = (*recorded(folder, **arguments), "--algorithm", algorithm, *SGD, *flags)
        flags += () if algorithm == "es" else ("--reward-scale", 1)  # es only ranks returns.
        rl(folder / "run", *flags, "--normalise", "none", "--steps", 1, *DEVICE)
    argv = [TORCH_PYTHON, HERE / "torch_rl.py", *(root / name for name in CASES)]
    return json.loads(run(argv, env=WITH_PACKAGE).stdout)


@pytest.mark.parametrize("name", CASES)
def test_the_first_batch_moves_every_tensor_as_pytorch_does(errors, name):
    assert errors[name] < 0.005


PLAY = """
import drover.torch, json, torch
policy = drover.torch.load_model("run")
for line in open("0.jsonl"):
    step = json.loads(line)
    outputs = policy(torch.tensor([step["inputs"]]))[0].detach()
    logits = outputs[:5].masked_fill(~torch.tensor(step["mask"]), -torch.inf)
    action = torch.tensor([logits[:2].argmax(), logits[2:].argmax(), *outputs[5:7]])
    assert torch.allclose(action, torch.tensor(step["action"]), atol=1e-4), step
    if step["terminated"] or step["truncated"]:
        drover.torch.forget(policy)
    print("agreed")
"""


def test_a_saved_policy_has_its_statistics_and_acts_alike_in_pytorch(tmp_path):
    flags = (*recorded(tmp_path, image=True, joint=True), "--model", RECURRENT, "--epochs", 1)
    rl(tmp_path / "run", *flags, "--env-steps", 2000, *DEVICE)
    saved = weights(tmp_path / "run")
    np.testing.assert_allclose(saved["0.mean"], [0.5] * 84 + [3] * 3, rtol=0.15)
    np.testing.assert_allclose(1 / saved["0.inverse_deviation"], [0.29] * 84 + [2] * 3, rtol=0.15)

    evaluate(tmp_path / "run", "--greedy", "--episodes", 20, "--envs-per-actor", 1, *DEVICE)
    assert run([TORCH_PYTHON, "-c", PLAY], cwd=tmp_path, env=WITH_PACKAGE).stdout.count("\n") > 20
