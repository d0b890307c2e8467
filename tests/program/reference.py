"""What PyTorch's modules compute, written out in NumPy and in its layouts."""

import gzip
from types import SimpleNamespace

import h5py
import numpy as np
from harness import FASHION_MNIST, weights
from numpy.lib.stride_tricks import sliding_window_view


def _windows(x, kernel, stride, padding, fill):
    x = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    return sliding_window_view(x, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]


def _linear(inputs, outputs, bias=True):
    def forward(x, w, b):
        assert w.shape == (outputs, inputs) and (b is not None) == bias
        return x @ w.T + (b if bias else 0)

    return forward


def _conv(channels, filters, kernel, stride, padding, bias=True):
    def forward(x, w, b):
        assert w.shape == (filters, channels, kernel, kernel)
        y = np.tensordot(_windows(x, kernel, stride, padding, 0), w, ([1, 4, 5], [1, 2, 3]))
        return (y + (b if bias else 0)).transpose(0, 3, 1, 2)

    return forward


def _max_pool(kernel, stride, padding):
    return lambda x, *_: _windows(x, kernel, stride, padding, -np.inf).max((4, 5))


NN = SimpleNamespace(
    Sequential=lambda *modules: modules,
    Linear=_linear,
    Conv2d=_conv,
    MaxPool2d=_max_pool,
    ZeroPad2d=lambda p: lambda x, *_: np.pad(x, [(0, 0), (0, 0), p[2:], p[:2]]),
    ReLU=lambda: lambda x, *_: np.maximum(x, 0),
    Tanh=lambda: lambda x, *_: np.tanh(x),
    Dropout=lambda _: lambda x, *_: x,
    Flatten=lambda: lambda x, *_: x.reshape(len(x), -1),
)


def outputs(out, x):
    """The outputs of the model that a run saved."""
    with h5py.File(out / "checkpoint.h5") as file:
        modules = eval(file["model"].attrs["torch"], {"nn": NN})
    stored = weights(out)
    for index, module in enumerate(modules):
        x = module(x, stored.get(f"{index}.weight"), stored.get(f"{index}.bias"))
    return x


def cross_entropy(logits, classes):
    logits = logits - logits.max(1, keepdims=True)
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(classes)), classes])


def fashion_mnist_test_split():
    def read(name, offset):
        contents = gzip.decompress((FASHION_MNIST / f"t10k-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(contents, np.uint8, offset=offset)

    images = read("images-idx3", 16).reshape(-1, 1, 28, 28).astype(np.float32) / 255
    return images, read("labels-idx1", 8)


def auc(logits, positive):
    """The share of pairs of a positive and a negative row that are in order."""
    return np.mean(1 + np.sign(logits[positive == 1, None] - logits[positive == 0])) / 2
