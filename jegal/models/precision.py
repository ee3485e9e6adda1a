"""Which device and number format the networks run in."""

import resource
import sys

import torch

from jegal.errors import JegalError


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def peak_memory_mib(device: torch.device) -> float:
    """The most that this process has held on `device`."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**20
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if precision not in ("auto", "float32"):
        raise JegalError(f"precision is 'auto' or 'float32', not {precision!r}")
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if precision == "auto" and native else torch.float32


def training_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The same, but float16 on a GPU without bfloat16, since a scaled loss makes that safe."""
    if precision == "float16":
        return torch.float16
    dtype = compute_dtype(precision, device)
    older_gpu = precision == "auto" and device.type == "cuda" and dtype == torch.float32
    return torch.float16 if older_gpu else dtype


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    reduced = dtype in (torch.bfloat16, torch.float16)
    return torch.autocast(device.type, dtype if reduced else None, enabled=reduced)
