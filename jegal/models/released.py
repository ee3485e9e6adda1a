"""The authors' released checkpoints, as our networks."""

import math
import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from jegal.errors import JegalError
from jegal.models.folder import BACKBONE, RELEASED_WINDOWS, Description, save_model, save_weights
from jegal.models.gestsync.rgb import FEATURE_WIDTH, GestSync
from jegal.models.jegal import Inputs, Jegal
from jegal.models.provenance import RELEASED_ORIGIN
from jegal.models.seeding import own_random_state
from jegal.settings import Settings, resolve_settings

RELEASED_INPUTS = Inputs(
    visual="rgb",
    visual_shape=(FEATURE_WIDTH,),
    text_width=768,
    text_revision="e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",  # of xlm-roberta-base
)

# Patterns that turn our tensor names into theirs, applied in order.
_GESTSYNC_NAMES = {
    r"^audio_convolutions\.6\.convolution": "ff_aud.fc7",
    r"^audio_convolutions\.6\.norm": "ff_aud.bn7",
    r"^video_convolutions": "net_vid",
    r"^audio_convolutions": "net_aud",
    r"\.5\.convolution": ".fc6",
    **{rf"\.{index}\.convolution": f".conv{index + 1}" for index in range(5)},
    **{rf"\.{index}\.norm\b": f".bn{index + 1}" for index in range(6)},
    r"^video_layers": "transformer_encoder.layers",
    r"^video_hidden": "ff_vid.0",
    r"^video_output": "ff_vid.2",
    r"^audio_output": "ff_aud.fc8",
    r"^similarity_scale": "logits_scale.weight",
}
_JEGAL_NAMES = {
    r"^gesture_input": "proj_ip_rgb",
    r"^gesture_encoder": "encoder_rgb",
    r"^gesture_output": "proj_op_rgb",
    r"^gesture_alignment": "proj_op_align_gesture",
    r"^text_encoder": "encoder_text",
    r"^text_output": "proj_op_text",
    **{rf"^audio_encoder\.convolutions\.{index}": f"cnn.{3 * index}" for index in range(5)},
    **{rf"^audio_encoder\.norms\.{index}": f"cnn.{3 * index + 1}" for index in range(5)},
    r"^audio_encoder\.pointwise": "cnn.15",
    r"^audio_encoder\.output": "proj_op_audio",
    r"^fusion": "proj_op_fusion_content",
    r"^content_alignment": "proj_op_align_content",
    r"attention_norm": "sublayer.0.norm",
    r"feed_forward_norm": "sublayer.1.norm",
    r"attention_output": "self_attn.linears.3",
    r"feed_forward\.0": "feed_forward.w_1",
    r"feed_forward\.2": "feed_forward.w_2",
    r"\.norm\.weight": ".norm.a_2",
    r"\.norm\.bias": ".norm.b_2",
}
# A tensor that only that checkpoint has.
_SIGNATURES = {"GestSync": "net_vid.conv1.weight", "JEGAL": "proj_ip_rgb.0.weight"}


def released_settings() -> Settings:
    """The `paper` preset, with what the released weights expect beyond it."""
    quirks = {"last_word_includes_end": True, **RELEASED_WINDOWS}
    return resolve_settings("paper", defaults={f"model.{k}": v for k, v in quirks.items()})


def write_released(gestsync: Path, jegal: Path, folder: Path) -> Description:
    """Make a model folder of the two checkpoints."""
    network, backbone = convert_released(gestsync, jegal)
    description = Description(
        settings=released_settings(), inputs=network.inputs, origin={"released": RELEASED_ORIGIN}
    )
    save_model(folder, description, network.state_dict())
    save_weights(folder / BACKBONE, backbone.state_dict())
    return description


def convert_released(gestsync: Path, jegal: Path) -> tuple[Jegal, GestSync]:
    """Both networks, in evaluation mode, from the files `gestsync.pth` and `jegal.pth`."""
    backbone = convert_gestsync(gestsync)
    with own_random_state():
        network = Jegal(released_settings().model, RELEASED_INPUTS)
    _fill(network, jegal, "JEGAL", _JEGAL_NAMES)
    return network.eval(), backbone


def convert_gestsync(path: Path) -> GestSync:
    with own_random_state():
        network = GestSync()
    _fill(network, path, "GestSync", _GESTSYNC_NAMES)
    return network.eval()


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The network's tensors in a PyTorch checkpoint, by name. No code in the file is run."""
    if not path.is_file():
        raise JegalError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns before it refuses a file
            content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise JegalError(f"{path} cannot be read: {error.strerror}") from error
    except Exception as error:  # damaged files fail with a dozen different types
        refused = re.search(r"GLOBAL ([\w.]+)", str(error))
        if refused and zipfile.is_zipfile(path):  # in the older format, a cut can look the same
            cause = f"it holds a Python object ({refused[1]}), and only tensors are loaded"
        else:
            cause = f"it is cut off or of another kind ({path.stat().st_size:,} bytes)"
        raise JegalError(f"{path} is not a usable PyTorch checkpoint: {cause}") from error
    state = content.get("state_dict", content) if isinstance(content, Mapping) else None
    if not isinstance(state, Mapping):
        raise JegalError(f"{path} has no state_dict")
    return {
        str(name).removeprefix("module."): tensor
        for name, tensor in state.items()
        if isinstance(tensor, Tensor)
    }


def _fill(network: nn.Module, path: Path, kind: str, names: Mapping[str, str]) -> None:
    theirs, ours = read_checkpoint(path), network.state_dict()
    sources = {name: _their_names(name, names) for name in ours}
    missing = [part for parts in sources.values() for part in parts if part not in theirs]
    if missing:
        more = f" and {len(missing) - 1} more tensors" if len(missing) > 1 else ""
        other = [name for name, key in _SIGNATURES.items() if name != kind and key in theirs]
        hint = f"; it looks like the {other[0]} one, so are the files swapped?" if other else ""
        raise JegalError(f"{path} is not the {kind} checkpoint: it lacks {missing[0]}{more}{hint}")
    for name, parts in sources.items():
        targets = torch.atleast_1d(ours[name]).chunk(len(parts))
        for source, target in zip(parts, targets, strict=True):
            tensor = theirs[source]
            # They store a few tensors with extra axes of length one.
            if tensor.squeeze().shape != target.squeeze().shape:
                raise JegalError(
                    f"{path} is not the {kind} checkpoint: {source} has shape "
                    f"{list(tensor.shape)}, not {list(target.shape)}"
                )
            if not tensor.isfinite().all():
                raise JegalError(f"{path} is damaged: {source} holds values that are not finite")
            target.copy_(tensor.reshape(target.shape))
            if source.endswith(".a_2"):  # their norm divides by the unbiased deviation
                target.mul_(math.sqrt((len(target) - 1) / len(target)))


def _their_names(name: str, names: Mapping[str, str]) -> list[str]:
    """Their tensors that make up one of ours: one, or query, key and value."""
    for pattern, replacement in names.items():
        name = re.sub(pattern, replacement, name)
    if "query_key_value" in name:
        return [name.replace("query_key_value", f"self_attn.linears.{part}") for part in range(3)]
    return [name]
