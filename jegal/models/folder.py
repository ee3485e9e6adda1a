"""A model folder: safetensors, and JSON that describes them. Nothing in it is pickled."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, cast

import torch
from pydantic import BaseModel, ValidationError, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from jegal.errors import JegalError, storage_fault
from jegal.keypoints.layouts import implied_by
from jegal.metrics.spotting import THRESHOLD as AUTHORS_THRESHOLD
from jegal.models.encoders.base import FrozenVisualEncoder
from jegal.models.encoders.image import ImageFeatures
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.gestsync.networks import RELEASED, sync_network
from jegal.models.gestsync.rgb import GestSync
from jegal.models.jegal import MAX_VALUES, Inputs, Jegal
from jegal.models.seeding import own_random_state
from jegal.models.skill import UNMEASURED_THRESHOLD, Skill
from jegal.settings import Settings, SyncSettings

FORMAT_VERSION = 3
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
BACKBONE = "backbone.safetensors"  # a frozen GestSync of the released shape
KNOWS_NO_WORDS = (
    "this is a GestSync model, which knows no words: use it with `sync`, `speaker` or "
    "`evaluate`, or as the model.backbone of `train`"
)
# The released weights were trained on clips of at most 10 s and about 20 words.
RELEASED_WINDOWS = {"window_frames": 250, "window_words": 20}
# For each format: the settings that it added, with the values that older models were made with.
_ADDED_IN_FORMAT: dict[int, dict[str, dict[str, Any]]] = {
    2: {"model": {"sync_head": False}, "loss": {"symmetric": False}},
    3: {"training": {"keypoint_drop": 0}},
}


class Description(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    kind: Literal["jegal", "gestsync"] = "jegal"
    settings: Settings
    inputs: Inputs
    origin: dict[str, Any] = {}  # the corpus it was trained on, or where its weights came from
    # Held-out scores leave out whatever overlaps these. corpus/overlap.py describes them.
    training_fingerprints: list[str] = []
    skill: Skill | None = None  # at spotting words, measured when training ends

    @model_validator(mode="before")
    @classmethod
    def _from_older_formats(cls, stored: Any) -> Any:
        with suppress(AttributeError, LookupError, TypeError):  # which validation then reports
            version, settings, inputs = (
                stored[k] for k in ("format_version", "settings", "inputs")
            )
            for added_in, sections in _ADDED_IN_FORMAT.items():
                for section, values in sections.items() if version < added_in else ():
                    settings[section] = values | settings.get(section, {})
            if version < 3 and inputs["visual"] == "keypoints":
                inputs.setdefault("layout", implied_by(min(inputs["visual_shape"][0], MAX_VALUES)))
                inputs.setdefault("motion_version", 1)
            if "released" in stored["origin"] and "window_words" not in settings["model"]:
                settings["model"] |= RELEASED_WINDOWS  # earlier imports had longer ones
        return stored

    @property
    def spots_in_sentences(self) -> bool:
        """Whether these are the released weights as they came, which use the authors' rule."""
        return "released" in self.origin and not self.origin.get("changed") and not self.skill

    @property
    def threshold(self) -> float:
        """The score from which a word is gestured."""
        return AUTHORS_THRESHOLD if self.spots_in_sentences else self.lone_word_threshold

    @property
    def lone_word_threshold(self) -> float:
        """The same where each word is embedded alone, as `spotting.strokes` scores it."""
        return self.skill.threshold if self.skill else UNMEASURED_THRESHOLD

    @property
    def backbone(self) -> SyncSettings | None:
        """The settings of the GestSync network that this model is, or has."""
        if self.kind == "gestsync":
            return self.settings.sync
        if self.inputs.visual == "rgb" and not self.settings.model.visual_encoder:
            return self.inputs.backbone or RELEASED
        return self.inputs.backbone


def save_model(folder: Path, description: Description, weights: Mapping[str, Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_weights(folder / WEIGHTS, weights)
    (folder / DESCRIPTION).write_text(description.model_dump_json(indent=2), encoding="utf-8")


def save_weights(path: Path, weights: Mapping[str, Tensor], steady_mask: bool = False) -> None:
    """`steady_mask` marks a backbone file, which has to describe itself."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    # Not `save_file`, whose files only their owner can read.
    path.write_bytes(save(tensors, {"mask": "steady"} if steady_mask else None))


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    if not path.is_file():
        cause = f"it has no {DESCRIPTION}" if folder.exists() else "it does not exist"
        raise JegalError(f"{folder} is not a model folder: {cause}")
    try:
        version = _Version.model_validate_json(path.read_bytes()).format_version
        if version > FORMAT_VERSION:
            raise JegalError(f"{folder} has model format {version}: upgrade jegal to open it")
        return Description.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise JegalError(f"{path} is damaged: {place} {first['msg']}") from error


def load_network(folder: Path, description: Description) -> Jegal:
    if description.kind != "jegal":
        raise JegalError(KNOWS_NO_WORDS)
    with own_random_state():
        network = Jegal(description.settings.model, description.inputs)
    load_weights(folder / WEIGHTS, network)
    return network.eval()


def holds_weights(folder: Path, description: Description, network: Jegal) -> bool:
    """Whether the folder is still there, and is exactly this network."""
    try:
        same = read_description(folder) == description
        stored = load_network(folder, description).state_dict()
    except JegalError:
        return False
    current = network.state_dict()
    return (same and stored.keys() == current.keys()) and all(
        torch.equal(stored[name], tensor.cpu()) for name, tensor in current.items()
    )


def has_frozen_backbone(folder: Path, description: Description) -> bool:
    """A JEGAL model that reads GestSync's features must have the file. A GestSync model may."""
    needed = description.inputs.stores_features and not description.inputs.visual_revision
    if needed and not (folder / BACKBONE).is_file():
        raise JegalError(f"{folder / BACKBONE} is missing: copy the whole model folder")
    return needed or (description.kind == "gestsync" and (folder / BACKBONE).is_file())


def load_backbone(folder: Path) -> GestSync:
    with own_random_state():
        backbone = GestSync()
    load_weights(folder / BACKBONE, backbone)
    with safe_open(folder / BACKBONE, "pt") as file:
        backbone.steady_mask = (file.metadata() or {}).get("mask") == "steady"
    return backbone.eval()


def frozen_encoder(
    description: Description, backbone: GestSync | None, device: torch.device, dtype: torch.dtype
) -> FrozenVisualEncoder | None:
    """What turns crops into the features that a model reads. `backbone` is its folder's, if any."""
    settings, revision = description.settings.model, description.inputs.visual_revision
    if settings.visual_encoder and revision:
        return ImageFeatures(
            settings.visual_encoder, revision, settings.visual_height, device, dtype
        )
    return VisualFeatures(backbone, device, dtype) if backbone else None


def load_sync_network(folder: Path, description: Description) -> SyncNetwork:
    """The network that `description.backbone` describes."""
    if description.backbone is None:
        raise JegalError("the model has no GestSync network: `jegal pretrain` makes one")
    if description.inputs.backbone:
        return cast(SyncNetwork, load_network(folder, description).backbone).requires_grad_()
    settings, file = description.backbone, WEIGHTS
    if description.kind == "jegal":
        steady = load_backbone(folder).steady_mask
        settings, file = settings.model_copy(update={"steady_mask": steady}), BACKBONE
    with own_random_state():
        network = sync_network(settings, description.inputs.layout)
    load_weights(folder / file, network)
    return network.eval()


def load_trainable(folder: Path, description: Description) -> Jegal | SyncNetwork:
    return (load_network if description.kind == "jegal" else load_sync_network)(folder, description)


def backbone_identity(folder: Path) -> str:
    """Names the features that this folder's backbone computes."""
    with (folder / BACKBONE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def load_weights(path: Path, network: nn.Module) -> None:
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        if storage_fault(error):
            raise
        cause = " ".join(str(error).split())[:200]
        raise JegalError(f"{path} is missing, damaged or of another model: {cause}") from error
    for name, parameter in network.named_parameters():
        if parameter.detach().sum().isnan():
            raise JegalError(f"{path} is damaged: {name} holds values that are not numbers")


class _Version(BaseModel):
    format_version: int
