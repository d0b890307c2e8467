"""Drover's Python package. `drover.torch` needs PyTorch, and nothing else here does."""

from drover.checkpoints import CheckpointError, load

__all__ = ["CheckpointError", "load"]
