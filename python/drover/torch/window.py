"""The memory that a script shares with its rank: weights, gradient, buffers and frozen tensors."""

from __future__ import annotations

import functools
import mmap
import os
from collections.abc import Iterable

import torch

from drover.link import Message
from drover.torch.tensors import Entry, as_real

_LARGE = 1 << 16  # Values. Below this, a hook costs more than it saves.


def _fingerprint(gradient: torch.Tensor) -> torch.Tensor:
    return torch.stack([gradient.sum(), torch.linalg.vector_norm(gradient)])


class Window:
    """A float32 parameter on the CPU becomes a view of it. Any other is copied in and out."""

    def __init__(self, entries: list[Entry], layout: Message, descriptor: int) -> None:
        memory = mmap.mmap(descriptor, layout["bytes"], offset=layout["start"])
        os.close(descriptor)
        whole = torch.frombuffer(memory, dtype=torch.uint8)

        def view_at(offset: int, entry: Entry) -> torch.Tensor:
            # A tensor of its own, or torch.save and safetensors would see one shared storage.
            shape, dtype = as_real(entry.found.detach()).shape, entry.stored_type
            if shape.numel() == 0:
                return torch.empty(shape, dtype=dtype)
            flat = torch.frombuffer(memory, dtype=dtype, count=shape.numel(), offset=offset)
            return flat.view(shape)

        self._gradients = []
        for entry, offset in zip(entries, layout["offsets"]):
            entry.view = view_at(offset, entry)
            if entry.role == "trained":
                self._gradients.append(view_at(layout["gradient"] + offset, entry))
        first, size = layout["embeddings"]
        self.embedding_room = whole[first : first + size]
        self._entries = entries
        self._trained = [entry for entry in entries if entry.role == "trained"]
        self._devices = {entry.found.device for entry in entries} - {torch.device("cpu")}
        self._streams: dict[torch.device, torch.Stream] = {}
        self._sent: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._hooks: list[torch.utils.hooks.RemovableHandle] = []
        if any(device.type == "cuda" for device in self._devices):
            size = layout["bytes"]
            if code := int(torch.cuda.cudart().cudaHostRegister(whole.data_ptr(), size, 0)):
                raise RuntimeError(
                    f"cannot pin {size:,} bytes of host memory (CUDA error {code}); "
                    "ask for more memory, or run fewer workers on each host"
                )
            self._pinned = whole  # It must stay mapped for as long as it is registered.

    def _wait(self) -> None:
        for device in self._devices:
            getattr(torch, device.type).synchronize(device)

    def _copied(self, roles: Iterable[str]) -> Iterable[Entry]:
        return (
            entry
            for entry in self._entries
            if entry.role in roles and entry.tensor.data_ptr() != entry.view.data_ptr()
        )

    def store(self, *roles: str) -> None:
        """Copies the model's tensors of these roles into the window."""
        for entry in self._copied(roles):
            values = as_real(entry.tensor.detach())
            if values.shape != entry.view.shape:
                raise RuntimeError(f"{entry.names[0]} has changed its shape, which must stay fixed")
            entry.view.copy_(values, non_blocking=True)
        self._wait()

    def load(self, *roles: str) -> None:
        """The reverse."""
        for entry in self._copied(roles):
            tensor = entry.tensor
            if entry.owner is None and self._can_share(tensor, entry.view):
                tensor.data = entry.view
            else:
                as_real(tensor.data).copy_(entry.view, non_blocking=True)
        self._wait()

    @staticmethod
    def _can_share(tensor: torch.Tensor, view: torch.Tensor) -> bool:
        return bool(
            tensor.is_cpu and (tensor.dtype, tensor.stride()) == (view.dtype, view.stride())
        )

    def send_gradients_early(self) -> None:
        """Has each large gradient leave as soon as the backward pass has finished it."""
        for index, entry in enumerate(self._trained):
            if entry.found.numel() >= _LARGE and entry.found.requires_grad:
                hook = functools.partial(self._send, index)
                self._hooks.append(entry.found.register_post_accumulate_grad_hook(hook))

    def _send(self, index: int, parameter: torch.Tensor) -> None:
        gradient, view = parameter.grad, self._gradients[index]
        if gradient is None or gradient is view or gradient.layout != torch.strided:
            return
        if self._can_share(parameter, view):
            parameter.grad = view.copy_(gradient)  # So that the model has no second gradient.
            return
        backend = getattr(torch, gradient.device.type)
        if gradient.device not in self._streams:
            self._streams[gradient.device] = backend.Stream(gradient.device)
        stream = self._streams[gradient.device]
        self._sent[index] = gradient, _fingerprint(gradient)
        stream.wait_stream(backend.current_stream(gradient.device))
        with backend.stream(stream):
            view.copy_(as_real(gradient), non_blocking=True)

    def store_gradients(self) -> str:
        """Returns a 1 for each trained tensor that has one, and a 0 for each that has none."""
        self._wait()
        for index, (entry, view) in enumerate(zip(self._trained, self._gradients)):
            gradient = entry.found.grad
            sent, fingerprint = self._sent.pop(index, (None, view))
            if gradient is None:
                view.zero_()
            # The script may have changed one that has left, as clipping does.
            elif gradient is not view and not (
                gradient is sent and torch.equal(fingerprint, _fingerprint(gradient))
            ):
                view.copy_(as_real(gradient.to_dense()), non_blocking=True)
        self._wait()
        return "".join("0" if entry.found.grad is None else "1" for entry in self._trained)

    def close(self) -> None:
        """The parameters stay views, and keep the memory mapped."""
        for hook in self._hooks:
            hook.remove()
