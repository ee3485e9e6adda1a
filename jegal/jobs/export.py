"""`jegal export`: a model folder that is fit to publish, with its card."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jegal.errors import JegalError
from jegal.hub import BUNDLED, bundle_model, is_content_hash
from jegal.models.card import hub_card
from jegal.models.folder import (
    BACKBONE,
    DESCRIPTION,
    WEIGHTS,
    Description,
    has_frozen_backbone,
    load_trainable,
    read_description,
)
from jegal.models.provenance import (
    PARENTS,
    REGISTERED_NAME,
    RELEASED_NAME,
    RELEASED_ORIGIN,
    RELEASED_TERMS,
    from_released,
)
from jegal.settings import DEFAULT_ASR
from jegal.storage import Location
from jegal.workspace import copy_folder

log = logging.getLogger(__name__)

_PUBLIC_ORIGIN = ("released", "synthetic", "split_by", "changed")


def export_model(folder: Path, out: Location, licence: str | None) -> None:
    """Only the files and the facts that are named here are written."""
    if licence is not None and not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*", licence):
        raise JegalError(f"--license takes a Hugging Face name such as cc-by-4.0, not {licence!r}")
    description = read_description(folder)
    load_trainable(folder, description)  # refuses damaged weights
    files = [WEIGHTS, BACKBONE] if has_frozen_backbone(folder, description) else [WEIGHTS]
    public = _without_private_facts(description)
    if from_released(public.origin):
        if licence:
            raise JegalError(f"leave out --license. {RELEASED_TERMS}")
        log.warning(RELEASED_TERMS)
    with tempfile.TemporaryDirectory(prefix="jegal-") as scratch:
        public = _with_bundled_encoders(public, Path(scratch))
        for name in files:
            shutil.copyfile(folder / name, Path(scratch, name))
        Path(scratch, "README.md").write_text(hub_card(public, licence), encoding="utf-8")
        copy_folder(Location.of(scratch), out)
    (out / DESCRIPTION).write_bytes(public.model_dump_json(indent=2).encode())  # makes it a model


def _without_private_facts(description: Description) -> Description:
    """The fingerprints go because they tell whoever has a recording that it was trained on."""
    settings, origin = description.settings, _public_origin(description.origin)
    speech, backbone = settings.preprocess, settings.model.backbone
    is_released = backbone == RELEASED_NAME or f"/{REGISTERED_NAME}" in (backbone or "")
    if is_released and description.inputs.visual == "rgb":  # an older model has only this name
        origin.setdefault("backbone_model", {"released": RELEASED_ORIGIN})
    for name, default in (("asr", DEFAULT_ASR), ("aligner", None)):
        if (value := getattr(speech, name)) and _is_folder(value):
            log.warning("preprocess.%s names a folder here, so the export has the default.", name)
            speech = speech.model_copy(update={name: default})
    model = settings.model.model_copy(update={"backbone": None})  # its weights are in the folder
    settings = settings.model_copy(update={"preprocess": speech, "model": model})
    changes = {"settings": settings, "origin": origin, "training_fingerprints": []}
    return description.model_copy(update=changes)


def _public_origin(origin: Mapping[str, Any]) -> dict[str, Any]:
    parents = {key: _public_origin(origin[key]) for key in PARENTS if key in origin}
    return {key: origin[key] for key in _PUBLIC_ORIGIN if key in origin} | parents


def _with_bundled_encoders(description: Description, folder: Path) -> Description:
    """An encoder that is a folder here exists nowhere else, so it is copied into the export."""
    names, revisions = {}, {}
    for kind in ("text", "visual", "audio"):
        setting, field = f"{kind}_encoder", f"{kind}_revision"
        name = getattr(description.settings.model, setting)
        revision = getattr(description.inputs, field)
        if not name or not (is_content_hash(revision) or _is_folder(name)):
            continue
        if description.kind == "jegal" and (revision or kind == "text"):
            names[setting] = f"{BUNDLED}/{setting}"
            revisions[field] = bundle_model(name, revision, folder / names[setting])
            log.warning("model.%s names a folder here, so the export holds a copy.", setting)
        elif description.kind == "gestsync":  # which reads no encoder
            names[setting] = type(description.settings.model).model_fields[setting].default
    model = description.settings.model.model_copy(update=names)
    return description.model_copy(
        update={
            "settings": description.settings.model_copy(update={"model": model}),
            "inputs": description.inputs.model_copy(update=revisions),
        }
    )


def _is_folder(name: str) -> bool:
    """As opposed to a name on the Hub."""
    return not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) or os.path.isdir(name)  # noqa: PTH112
