"""Drover's Python package. `drover.torch` needs PyTorch, and nothing else here does."""

from drover.checkpoints import CheckpointError, load
from drover.tables import embeddings

__all__ = ["CheckpointError", "embeddings", "load"]
