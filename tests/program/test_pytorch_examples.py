"""The manual's PyTorch examples, with the pretrained models that they download."""

import os
import subprocess

import pytest
from harness import FASHION_MNIST, ROOT, command, run
from scripts import TORCH_PYTHON, WITH_PACKAGE

EXAMPLES = ROOT / "docs/examples"


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """With transformers and timm, which are kept apart from the Python that has PyTorch."""
    if subprocess.run([TORCH_PYTHON, "-c", "import timm, transformers"]).returncode == 0:
        return WITH_PACKAGE
    folder = tmp_path_factory.mktemp("packages")
    install = [TORCH_PYTHON, "-m", "pip", "install", "-q", "--target", folder]
    run([*install, "transformers"])
    run([*install, "--no-deps", "timm"])
    return {"PYTHONPATH": WITH_PACKAGE["PYTHONPATH"] + os.pathsep + str(folder)}


def run_example(folder, env, name, *arguments, flags=()):
    words = (TORCH_PYTHON, EXAMPLES / name, *arguments)
    return run(command("run", "--out", folder, *flags, "--", *words, ranks=3), env=env).summary


def test_the_transformer_learns(tmp_path):
    summary = run_example(tmp_path, WITH_PACKAGE, "transformer.py", "--epochs", 1)
    assert summary["logged"]["held_out_loss"] < 2.4  # Bytes by their frequency alone give 3.1.


LOAD_GPT2 = """
import sys, drover.torch, fine_tune_gpt2, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(fine_tune_gpt2.NAME).eval()
tokens = fine_tune_gpt2.read_passages(None, 200)[1]
with torch.no_grad():
    before = model(tokens, labels=tokens).loss.item()
    model.load_state_dict(drover.torch.load(sys.argv[1]), strict=True)
    print(before, model(tokens, labels=tokens).loss.item())
"""


def test_distilgpt2_fine_tunes_as_in_plain_pytorch(tmp_path, env):
    arguments = ("fine_tune_gpt2.py", "--passages", "200")
    logged = run_example(tmp_path, env, *arguments)["logged"]["held_out_loss"]
    plain = float(run([TORCH_PYTHON, *arguments], cwd=EXAMPLES, env=env).stdout.split()[-1])
    loaded = run([TORCH_PYTHON, "-c", LOAD_GPT2, tmp_path], cwd=EXAMPLES, env=env).stdout
    before, after = map(float, loaded.split())
    print(f"held-out loss: {before} before, {after} under Drover, {plain} in plain PyTorch")
    assert after == pytest.approx(logged, abs=1e-4) and after < 0.9 * before
    assert after == pytest.approx(plain, rel=0.02)


def test_resnet18_fine_tunes(tmp_path, env):
    arguments = ("--data", FASHION_MNIST, "--images", 4000)
    flags = ("--metric", "accuracy")
    summary = run_example(tmp_path, env, "fine_tune_resnet.py", *arguments, flags=flags)
    print(summary["logged"])
    assert summary["best_score"] >= summary["logged"]["accuracy"] > 0.75  # Plain PyTorch: 0.80.
