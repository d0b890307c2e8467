"""Trains a PyTorch model on Drover's servers, and loads Drover's checkpoints into PyTorch.

docs/pytorch.md is the guide.
"""

from drover.torch.embedding import Embedding
from drover.torch.loading import load, load_model
from drover.torch.policies import forget
from drover.torch.worker import Worker, count_steps

__all__ = ["Embedding", "Worker", "count_steps", "forget", "load", "load_model"]
