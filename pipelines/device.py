"""Chooses where a network runs. Importing torch takes longer than all the rest, so only a GPU pays for it."""

from __future__ import annotations

from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING

from scotopic.config.errors import InputError

if TYPE_CHECKING:
    import torch


def pick_device(name: str) -> torch.device:
    """`auto` is a GPU where there is one."""
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"torch cannot use the device {name!r} here; choose auto or cpu") from None


def pick_gpu(name: str) -> torch.device | None:
    """None where `name` comes down to the processor."""
    if name == "cpu" or (name == "auto" and (not find_spec("torch") or version("torch").endswith("+cpu"))):
        return None
    device = pick_device(name)
    return None if device.type == "cpu" else device
