"""The Transformer of the gesture and text heads, on packed sequences."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jegal.models.packing import Packing, round_length

NORM_EPSILON = 1e-12  # as the released weights were trained with


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[T] → [T, width], sines and cosines interleaved."""
    rates = 10_000.0 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    angles = positions[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


def two_layers(width: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))


def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return F.scaled_dot_product_attention(query, key, value, mask)
    # On a CPU the fused kernel is several times slower in bfloat16 than two products are.
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
    scores += torch.where(mask, 0.0, -torch.inf).to(scores.dtype)
    return scores.softmax(3) @ value


class Dropout(nn.Dropout):
    """Faster on a CPU, where random numbers are slow: each 64-bit draw serves four units."""

    def forward(self, rows: Tensor) -> Tensor:
        if not (rows.is_cpu and self.training and self.p) or torch.compiler.is_compiling():
            return super().forward(rows)
        draws = torch.empty(-(-rows.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: rows.numel()].view_as(rows) >= int((self.p - 0.5) * 2**16)
        return rows * kept.to(rows.dtype) / (1 - self.p)


class EncoderLayer(nn.Module):
    """Pre-norm. Only the attention itself sees padding."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, eps=NORM_EPSILON)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attention_output = nn.Linear(width, width)
        self.feed_forward_norm = nn.LayerNorm(width, eps=NORM_EPSILON)
        self.feed_forward = two_layers(width, 4 * width)
        self.dropout = Dropout(dropout)

    def forward(self, rows: Tensor, packing: Packing) -> Tensor:
        projected = packing.pad(self.query_key_value(self.attention_norm(rows)))
        query, key, value = projected.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = _attention(query, key, value, packing.mask[:, None, None])
        attended = packing.unpad(attended.transpose(1, 2).flatten(2))
        rows = rows + self.dropout(self.attention_output(attended))
        return rows + self.dropout(self.feed_forward(self.feed_forward_norm(rows)))


class Transformer(nn.Module):
    def __init__(self, width: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(width, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(width, eps=NORM_EPSILON)

    def forward(self, rows: Tensor, packing: Packing) -> Tensor:
        """[total, width] → [total, width]."""
        packing = packing.widened(round_length(packing.mask.shape[1]))
        for layer in self.layers:
            rows = layer(rows, packing)
        return self.norm(rows)


def compile_layers(network: nn.Module) -> None:
    """Compile each Transformer layer in place. Layers of one width share their compiled code."""
    for module in network.modules():
        if isinstance(module, EncoderLayer | nn.TransformerEncoderLayer):
            module.compile(dynamic=True)
