"""Choosing the device and the precision, and computing at that precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mri_bundles.errors import InputError


def choose_device(name: str) -> torch.device:
    """The device by name; auto is this process's GPU where there is one, and the CPU otherwise."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    if device.type == "cuda":
        if device.index >= torch.cuda.device_count():
            raise InputError(f"device is {name}, but PyTorch sees {torch.cuda.device_count()} GPUs. Use --device cpu")
        torch.cuda.set_device(device)
    return device


def choose_precision(name: str, device: torch.device) -> str:
    """The precision by name; auto is bf16 only on the kinds of hardware where it was timed to be faster."""
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


@contextmanager
def at_precision(name: str, device: torch.device) -> Iterator[None]:
    """Run networks in bf16, or in true fp32: left to itself, a GPU rounds the inputs of convolutions to TF32."""
    reduced = choose_precision(name, device) == "bf16"
    tf32_before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = reduced
    try:
        with torch.autocast(device.type, torch.bfloat16, enabled=reduced):
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = tf32_before
