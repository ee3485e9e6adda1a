"""Data-dependent initialisation, from which a contrastive loss starts to fall at once.

With torch's default weights, all embeddings share one large offset. Training then collapses them
to one point, and the loss stays at chance for hundreds of steps.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from jegal.corpus.samples import Sample
from jegal.models.jegal import Jegal


@torch.no_grad()
def initialise(network: Jegal, samples: Sequence[Sample]) -> None:
    """Fit a new network's scales and offsets to a few training `samples`."""
    gestures, content = network.pack_gestures(samples), network.pack_content(samples)
    network.visual_encoder.calibrate(gestures.visual, gestures.frames)
    if len(content.audio.rows):
        network.audio_encoder.calibrate(content.audio.rows, content.audio.clips)
    if network.settings.shallow:  # its small default weights generalise better
        return
    paired = (network.gesture_alignment, network.fusion, network.content_alignment)
    for layers in paired:
        _start_as_linear_map(cast(nn.Sequential, layers))
    # A pretrained or a user's encoder keeps its weights, and in evaluation mode its statistics.
    kept = [e for e in (network.visual_encoder, network.audio_encoder) if not e.rescalable]
    network.train()
    for encoder in kept:
        encoder.eval()
    # A Transformer's layers have their norms and skip connections instead.
    left_alone = (*paired, *kept, network.gesture_encoder, network.text_encoder)
    inner = {layer for module in left_alone for layer in module.modules()}
    plain = [m for m in network.modules() if isinstance(m, nn.Linear) and m not in inner]
    hooks = [layer.register_forward_hook(_standardise) for layer in plain]
    network.embed_gestures(gestures)
    network.embed_content(content)
    for hook in hooks:
        hook.remove()
    network.train()


def _start_as_linear_map(layers: nn.Sequential) -> None:
    """Hidden units in opposite pairs: relu(x) - relu(-x) is x, with no offset."""
    width = layers.state_dict()["0.bias"].shape[0]
    half = nn.init.orthogonal_(torch.empty(width // 2, width))
    pairs, zeros = torch.cat([half, -half]), torch.zeros(width)
    layers.load_state_dict(
        {"0.weight": pairs, "0.bias": zeros, "2.weight": pairs.T, "2.bias": zeros}
    )


def _standardise(layer: nn.Linear, _: object, output: Tensor) -> Tensor:
    mean = output.mean(0)
    deviation = (output - mean).std()
    if deviation < 1e-6:  # nothing reaches this layer, as with audio in a corpus of text
        return output
    layer.bias.sub_(mean).div_(deviation)
    layer.weight.div_(deviation)
    return (output - mean) / deviation
