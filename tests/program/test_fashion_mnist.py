"""The first run of the README."""

import reference
from harness import FASHION_MNIST, train


def test_the_mlp_reaches_88_percent_with_default_flags(tmp_path):
    flags = ("--data", FASHION_MNIST, "--model", "mlp:256,128", "--epochs", 10)
    summary = train(tmp_path, *flags, ranks=3).summary
    assert summary["test_accuracy"] >= 0.88 and summary["samples"] == 600_000
    images, labels = reference.fashion_mnist_test_split()
    correct = reference.outputs(tmp_path, images.reshape(-1, 784)).argmax(1) == labels
    assert abs(correct.mean() - summary["test_accuracy"]) < 2.5e-4  # Rounding may tip a near tie.
