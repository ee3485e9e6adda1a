"""Which device and number format the networks run in."""

import torch

from jegal.errors import JegalError


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if precision not in ("auto", "float32"):
        raise JegalError(f"precision is 'auto' or 'float32', not {precision!r}")
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if precision == "auto" and native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
