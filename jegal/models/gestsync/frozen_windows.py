"""GestSync's transformer, frozen: one feature for each run of 21 tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jegal.models.gestsync.rgb import HEADS, TOKENS, GestSync


class WindowFeatures:
    """Tokens [N + 20, 512] → float32 features [N, 1024]."""

    def __init__(self, network: GestSync, device: torch.device, dtype: torch.dtype) -> None:
        self._layers = [_Layer(layer, device, dtype) for layer in network.video_layers]
        self._hidden = _Linear(network.video_hidden.state_dict(), device, dtype, relu=True)
        self._output = _Linear(network.video_output.state_dict(), device, torch.float32)
        self._positions = network.positions.to(device)
        projection = network.video_layers[0].state_dict()["self_attn.in_proj_weight"]
        self._projected_positions = F.linear(network.positions, projection).to(device, dtype)

    def __call__(self, tokens: Tensor) -> Tensor:
        first, *later = self._layers
        # The first projection is linear, so a token's share serves all 21 windows that hold it.
        projected = _windows(first.project(tokens), self._projected_positions)
        states = first(_windows(tokens, self._positions), projected)
        for layer in later:
            states = layer(states, layer.project(states))
        # So is the last one, which can therefore follow the mean.
        return self._output(self._hidden(states).mean(1, dtype=torch.float32))


class _Layer:
    """A post-norm encoder layer. Sums and norms stay in float32, which halves bfloat16's error."""

    def __init__(self, layer: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        tensors = layer.state_dict()

        def part(prefix: str) -> dict[str, Tensor]:
            names = ("weight", "bias")
            return {name: tensors[prefix + name].to(device, copy=True) for name in names}

        self.project = _Linear(part("self_attn.in_proj_"), device, dtype)
        self._merge = _Linear(part("self_attn.out_proj."), device, dtype)
        self._widen = _Linear(part("linear1."), device, dtype, relu=True)
        self._narrow = _Linear(part("linear2."), device, dtype)
        self._norms = [(norm["weight"], norm["bias"]) for norm in map(part, ("norm1.", "norm2."))]

    def __call__(self, states: Tensor, projected: Tensor) -> Tensor:
        """`states` [N, 21, 512], and their queries, keys and values [N, 21, 1536]."""
        query, key, value = projected.unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        width = states.shape[2:]
        states = F.layer_norm(states + self._merge(attended), width, *self._norms[0])
        changes = self._narrow(self._widen(states))
        return F.layer_norm(states + changes, width, *self._norms[1])


class _Linear:
    """A linear layer, through oneDNN where there is one.

    Torch hands float32 products to MKL, which is less than half as fast on AMD processors. These
    operators are the ones that torch's own compiler emits; they also pack the weights only once.
    """

    def __init__(
        self,
        tensors: dict[str, Tensor],
        device: torch.device,
        dtype: torch.dtype,
        *,
        relu: bool = False,
    ) -> None:
        self._weight = tensors["weight"].to(device, dtype, copy=True)
        self._bias = tensors["bias"].to(device, dtype, copy=True)
        self._relu = relu
        if device.type == "cpu" and _has_onednn(dtype):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 16 * TOKENS)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._bias.dtype)
        if self._weight.is_mkldnn:
            activation = "relu" if self._relu else "none"
            return torch.ops.mkldnn._linear_pointwise(
                inputs, self._weight, self._bias, activation, [], ""
            )
        outputs = F.linear(inputs, self._weight, self._bias)
        return outputs.relu_() if self._relu else outputs


def _has_onednn(dtype: torch.dtype) -> bool:
    return torch.backends.mkldnn.is_available() and (
        dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _windows(rows: Tensor, positions: Tensor) -> Tensor:
    """Every run of 21 `rows` [N + 20, D], plus `positions` [21, D]; returns [N, 21, D]."""
    return (rows.unfold(0, TOKENS, 1).transpose(1, 2) + positions).contiguous()
