"""The model that a run starts from: new and seeded, or another model's weights."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from jegal.corpus.clips import training_clips
from jegal.corpus.format import FEATURE_WIDTH
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.errors import JegalError
from jegal.models.folder import (
    BACKBONE,
    Description,
    backbone_identity,
    load_network,
    read_description,
    save_model,
)
from jegal.models.jegal import Inputs, Jegal
from jegal.models.text import text_backbone
from jegal.settings import Settings, differences
from jegal.training.initialisation import initialise

_CALIBRATION_CLIPS = 64
_FREE_WHEN_FINE_TUNING = {"backbone", "dropout", "window_frames"}


def check_fits(inputs: Inputs, corpus: Corpus) -> None:
    """Whether a model reads what a corpus holds. An RGB model's crops are checked elsewhere."""
    from_crops = inputs.visual == "rgb" and len(corpus.motion_shape) == 2
    if not from_crops and inputs.visual_shape != corpus.motion_shape:
        raise JegalError(
            f"the model reads frames of shape {list(inputs.visual_shape)} ({inputs.visual}), but "
            f"{corpus.root} holds frames of shape {list(corpus.motion_shape)}"
        )


def check_fine_tuning(init: Path, settings: Settings, corpus: Corpus) -> None:
    before = read_description(init)
    check_fits(before.inputs, corpus)
    shapes = [
        s.model.model_dump(exclude=_FREE_WHEN_FINE_TUNING) for s in (before.settings, settings)
    ]
    if changed := differences(*({"model": shape} for shape in shapes)):
        raise JegalError(f"--init fixes the model's shape, but {changed}")


def write_first_model(
    folder: Path,
    corpus: Corpus,
    settings: Settings,
    init: Path | None,
    backbone: Path | None,
    origin: dict[str, Any],
) -> None:
    seen = set(corpus.rows("train")["fingerprint"].to_pylist())
    if init:
        before = read_description(init)
        network = load_network(init, before)
        seen.update(before.training_fingerprints)
        origin = origin | {"initial_model": before.origin}
    else:
        network = new_network(corpus, settings, backbone_identity(backbone) if backbone else None)
    description = Description(
        # Inference must prepare its input as this corpus was prepared.
        settings=settings.model_copy(update={"preprocess": corpus.settings}),
        inputs=network.inputs,
        origin=origin,
        training_fingerprints=sorted(seen),
    )
    save_model(folder, description, network.state_dict())
    if backbone:
        shutil.copyfile(backbone / BACKBONE, folder / BACKBONE)


def new_network(corpus: Corpus, settings: Settings, features: str | None) -> Jegal:
    """`features` is the identity of the RGB backbone, if there is one."""
    rgb = features is not None
    shape = (FEATURE_WIDTH,) if rgb else corpus.motion_shape
    inputs = Inputs(
        visual="rgb" if rgb else "keypoints" if len(shape) == 2 else "features",
        visual_shape=shape,
        text_width=text_backbone(settings.model.text_encoder).width,
    )
    torch.manual_seed(settings.training.seed)
    network = Jegal(settings.model, inputs)
    rng = np.random.default_rng(settings.training.seed)
    clips = training_clips(corpus.tracks("train"), settings.training, rng)
    chosen = np.sort(rng.permutation(len(clips))[:_CALIBRATION_CLIPS])
    initialise(network, SampleReader(corpus.root, features)([clips[index] for index in chosen]))
    return network
