"""A model folder: safetensors, and JSON that describes them. Nothing in it is pickled."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from jegal.errors import JegalError
from jegal.models.gestsync import GestSync
from jegal.models.jegal import Inputs, Jegal
from jegal.settings import Settings

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
BACKBONE = "backbone.safetensors"  # GestSync, in models of RGB video


class Description(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    settings: Settings
    inputs: Inputs
    origin: dict[str, Any] = {}  # the corpus it was trained on, or where its weights came from
    # Evaluation leaves these out, as a grown corpus may have moved them to its test split.
    training_fingerprints: list[str] = []


def save_model(folder: Path, description: Description, weights: Mapping[str, Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_weights(folder / WEIGHTS, weights)
    (folder / DESCRIPTION).write_text(description.model_dump_json(indent=2), encoding="utf-8")


def save_weights(path: Path, weights: Mapping[str, Tensor]) -> None:
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}, path)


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
    network = Jegal(description.settings.model, description.inputs)
    load_weights(folder / WEIGHTS, network)
    return network.eval()


def load_backbone(folder: Path) -> GestSync:
    backbone = GestSync()
    load_weights(folder / BACKBONE, backbone)
    return backbone.eval()


def backbone_identity(folder: Path) -> str:
    """Names the features that this folder's backbone computes."""
    with (folder / BACKBONE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def load_weights(path: Path, network: nn.Module) -> None:
    try:
        network.load_state_dict(load_file(path))
    except (FileNotFoundError, SafetensorError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise JegalError(f"{path} is missing, damaged or of another model: {cause}") from error


class _Version(BaseModel):
    format_version: int
