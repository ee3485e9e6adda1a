"""The model that a run starts from: new and seeded, or another model's weights."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from jegal.corpus.clips import training_clips
from jegal.corpus.format import FEATURE_WIDTH
from jegal.corpus.overlap import training_marks
from jegal.corpus.reading import CROPS, Corpus
from jegal.corpus.samples import SampleReader
from jegal.errors import JegalError
from jegal.models.encoders.text import text_backbone
from jegal.models.folder import (
    BACKBONE,
    Description,
    load_network,
    load_sync_network,
    read_description,
    save_model,
)
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.networks import sync_network
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.models.jegal import Inputs, Jegal
from jegal.settings import SYNC_SHAPE, Settings, differences, with_values
from jegal.training.initialisation import initialise

_CALIBRATION_CLIPS, _CALIBRATION_CROPPED_CLIPS = 64, 8
_FREE_WHEN_FINE_TUNING = {"backbone", "dropout", "input_dropout", "window_frames"}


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
    if before.kind != "jegal":
        raise JegalError("--init takes a JEGAL model: give a GestSync model as model.backbone")
    check_fits(before.inputs, corpus)
    shapes = [
        s.model.model_dump(exclude=_FREE_WHEN_FINE_TUNING) for s in (before.settings, settings)
    ]
    if changed := differences(*({"model": shape} for shape in shapes)):
        raise JegalError(f"--init fixes the model's shape, but {changed}")


def build_model(
    folder: Path,
    corpus: Corpus,
    settings: Settings,
    init: Path | None,
    backbone: Path | None,
    origin: dict[str, Any],
    features: str | None = None,
) -> None:
    """`features` names what is read in place of keypoints."""
    if init:
        network = load_network(init, read_description(init))
    else:
        pretrained = None
        if backbone and features in (None, CROPS):
            check_fits((source := read_description(backbone)).inputs, corpus)
            pretrained = load_sync_network(backbone, source)
            if settings.model.tune_backbone:  # what learns here must not learn from the jaw
                pretrained.settings = pretrained.settings.model_copy(update={"steady_mask": True})
        if not _can_learn_sync(corpus, settings, backbone):
            settings = with_values(settings, {"model.sync_head": False})
        network = new_network(corpus, settings, features, pretrained)
    description = describe(corpus, settings, network.inputs, origin, init, backbone)
    save_model(folder, description, network.state_dict())
    if backbone and network.inputs.stores_features:
        shutil.copyfile(backbone / BACKBONE, folder / BACKBONE)


def _can_learn_sync(corpus: Corpus, settings: Settings, backbone: Path | None) -> bool:
    """A head that stayed random, or that read the edge of the mask, would mislead."""
    if not settings.loss.sync_weight or not any(corpus.rows("train")["has_audio"].to_pylist()):
        return False
    if backbone is None or read_description(backbone).inputs.visual != "rgb":
        return True
    return corpus.settings.crops == "steady"


def build_sync_model(
    folder: Path, corpus: Corpus, settings: Settings, init: Path | None, origin: dict[str, Any]
) -> None:
    inputs = _inputs(corpus, settings.sync.input == "rgb", text_width=0)
    torch.manual_seed(settings.training.seed)
    network = sync_network(settings.sync, inputs.visual_shape[0])
    if init:
        check_fits((before := read_description(init)).inputs, corpus)
        earlier = load_sync_network(init, before)
        shapes = (s.model_dump(include=SYNC_SHAPE) for s in (earlier.settings, settings.sync))
        if changed := differences(*({"sync": shape} for shape in shapes)):
            raise JegalError(f"--init fixes the model's shape, but {changed}")
        network.load_state_dict(earlier.state_dict())
    description = describe(corpus, settings, inputs, origin, init)
    save_model(folder, description.model_copy(update={"kind": "gestsync"}), network.state_dict())


def trained_on(*folders: Path | None) -> list[str]:
    """What a backbone has seen is no more held out than what the model itself has."""
    descriptions = map(read_description, filter(None, folders))
    return [name for description in descriptions for name in description.training_fingerprints]


def describe(
    corpus: Corpus,
    settings: Settings,
    inputs: Inputs,
    origin: dict[str, Any],
    init: Path | None,
    backbone: Path | None = None,
) -> Description:
    return Description(
        # Inference must prepare its input as this corpus was prepared.
        settings=settings.model_copy(update={"preprocess": corpus.settings}),
        inputs=inputs,
        origin=origin | ({"initial_model": read_description(init).origin} if init else {}),
        training_fingerprints=training_marks(corpus, trained_on(init, backbone)),
    )


def new_network(
    corpus: Corpus, settings: Settings, features: str | None, pretrained: SyncNetwork | None = None
) -> Jegal:
    """A `pretrained` backbone becomes a part of it."""
    inputs = _inputs(corpus, features is not None, text_backbone(settings.model.text_encoder).width)
    if pretrained:
        inputs = inputs.model_copy(update={"backbone": pretrained.settings})
    elif features:
        inputs = inputs.model_copy(update={"visual_shape": (FEATURE_WIDTH,)})
    torch.manual_seed(settings.training.seed)
    network = Jegal(settings.model, inputs)
    if network.backbone and pretrained:
        network.backbone.load_state_dict(pretrained.state_dict())
    rng = np.random.default_rng(settings.training.seed)
    clips = training_clips(corpus.tracks("train"), settings.training, rng)
    count = _CALIBRATION_CROPPED_CLIPS if features == CROPS else _CALIBRATION_CLIPS
    chosen = np.sort(rng.permutation(len(clips))[:count])
    initialise(network, SampleReader(corpus.root, features)([clips[index] for index in chosen]))
    return network


def _inputs(corpus: Corpus, rgb: bool, text_width: int) -> Inputs:
    shape = FRAME_SHAPE if rgb else corpus.motion_shape
    return Inputs(
        visual="rgb" if rgb else "keypoints" if len(shape) == 2 else "features",
        visual_shape=shape,
        layout=None if rgb else corpus.layout,
        text_width=text_width,
    )
