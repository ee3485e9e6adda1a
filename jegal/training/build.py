"""The model that a run starts from: new and seeded, or another model's weights."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from jegal.background import concurrently
from jegal.corpus.dataset import ClipDataset
from jegal.corpus.epochs import cut_tracks
from jegal.corpus.overlap import training_marks
from jegal.corpus.reading import CROPS, Corpus
from jegal.corpus.samples import Sample, SampleReader
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout
from jegal.models.encoders.base import AudioEncoder, VisualEncoder
from jegal.models.encoders.image import ImageFeatures
from jegal.models.encoders.pretrained import current_revision, is_pretrained
from jegal.models.encoders.speech import speech_features
from jegal.models.encoders.text import language_model
from jegal.models.folder import (
    BACKBONE,
    Description,
    has_frozen_backbone,
    load_network,
    load_sync_network,
    read_description,
    save_model,
)
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.networks import sync_network
from jegal.models.gestsync.rgb import FEATURE_WIDTH, FRAME_SHAPE
from jegal.models.jegal import Inputs, Jegal, registered_class
from jegal.models.seeding import own_random_state
from jegal.plugins import AUDIO_ENCODERS, VISUAL_ENCODERS
from jegal.settings import SYNC_SHAPE, ModelSettings, Settings, differences, with_values
from jegal.training.compatibility import check_fits
from jegal.training.initialisation import initialise

_CALIBRATION_CLIPS, _CALIBRATION_CROPPED_CLIPS = 64, 8
_LAYOUT_TRACKS = 200
_LEAST_SEEN = 0.01  # of the frames, for a joint to be part of a new model
_FREE_WHEN_FINE_TUNING = {"backbone", "dropout", "input_dropout", "window_frames", "window_words"}


def check_fine_tuning(init: Path, settings: Settings, corpus: Corpus) -> None:
    before = read_description(init)
    if before.kind != "jegal":
        raise JegalError("--init takes a JEGAL model: give a GestSync model as model.backbone")
    check_fits(before, corpus, tuned=before.settings.model.tune_backbone)
    shape = ModelSettings.model_fields.keys() - _FREE_WHEN_FINE_TUNING
    _check_same_shape("model", shape, before.settings.model, settings.model)


def _check_same_shape(section: str, names: set[str], before: BaseModel, now: BaseModel) -> None:
    shapes = ({section: settings.model_dump(include=names)} for settings in (before, now))
    if changed := differences(*shapes):
        raise JegalError(f"--init fixes the model's shape, but {changed}")


def check_backbone(backbone: Path, settings: Settings, corpus: Corpus) -> None:
    check_fits(read_description(backbone), corpus, tuned=settings.model.tune_backbone)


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
        if network.inputs.text_revision is None:  # an older model recorded none
            revision = current_revision(settings.model.text_encoder)
            network.inputs = network.inputs.model_copy(update={"text_revision": revision})
    else:
        pretrained = None
        if backbone:
            check_backbone(backbone, settings, corpus)
        if backbone and features in (None, CROPS):
            pretrained = load_sync_network(backbone, read_description(backbone))
            if settings.model.tune_backbone:  # what learns here must not learn from the jaw
                pretrained.settings = pretrained.settings.model_copy(update={"steady_mask": True})
        if not _can_learn_sync(corpus, settings, backbone):
            settings = with_values(settings, {"model.sync_head": False})
        network = new_network(corpus, settings, features, pretrained)
    description = describe(corpus, settings, network.inputs, origin, init, backbone)
    save_model(folder, description, network.state_dict())
    if backbone and has_frozen_backbone(backbone, description):
        shutil.copyfile(backbone / BACKBONE, folder / BACKBONE)


def _can_learn_sync(corpus: Corpus, settings: Settings, backbone: Path | None) -> bool:
    """A sync head needs sound, and must not see a mask whose edge follows the jaw."""
    if not settings.loss.sync_weight or not any(corpus.rows("train")["has_audio"].to_pylist()):
        return False
    rgb = read_description(backbone).inputs.visual == "rgb" if backbone else False
    return corpus.settings.crops == "steady" or not (rgb or reads_crops(settings.model))


def build_sync_model(
    folder: Path, corpus: Corpus, settings: Settings, init: Path | None, origin: dict[str, Any]
) -> None:
    if init:
        check_fits(before := read_description(init), corpus, tuned=True)
        earlier = load_sync_network(init, before)
        _check_same_shape("sync", SYNC_SHAPE, earlier.settings, settings.sync)
    inputs = _inputs(corpus, settings.sync.input == "rgb", earlier.layout if init else None)
    with own_random_state(settings.training.seed):
        network = sync_network(settings.sync, inputs.layout)
    if init:
        network.load_state_dict(earlier.state_dict())
    description = describe(corpus, settings, inputs, origin, init)
    save_model(folder, description.model_copy(update={"kind": "gestsync"}), network.state_dict())


def trained_on(*folders: Path | None) -> list[str]:
    """The data that these models were trained on. None of it is held out from a new model."""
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
    key, parent = ("initial_model", init) if init else ("backbone_model", backbone)
    return Description(
        # Inference must prepare its input as this corpus was prepared.
        settings=settings.model_copy(update={"preprocess": corpus.settings}),
        inputs=inputs,
        origin=origin | ({key: read_description(parent).origin} if parent else {}),
        training_fingerprints=training_marks(corpus, trained_on(init, backbone)),
    )


def new_network(
    corpus: Corpus, settings: Settings, features: str | None, pretrained: SyncNetwork | None = None
) -> Jegal:
    """A `pretrained` backbone becomes a part of it."""
    inputs = _inputs(corpus, features is not None, pretrained.layout if pretrained else None)
    more = _frozen_encoders(settings.model)
    if pretrained:
        more["backbone"] = pretrained.settings
    elif features not in (None, CROPS):
        more.setdefault("visual_shape", (FEATURE_WIDTH,))
    with own_random_state(settings.training.seed):
        network = Jegal(settings.model, Inputs(**dict(inputs) | more))
        if network.backbone and pretrained:
            network.backbone.load_state_dict(pretrained.state_dict())
        initialise(network, _calibration_samples(network, corpus, settings, features))
    return network


def _calibration_samples(
    network: Jegal, corpus: Corpus, settings: Settings, features: str | None
) -> list[Sample]:
    rng = np.random.default_rng(settings.training.seed)
    tracks = corpus.tracks("train")
    plan = cut_tracks(tracks, settings.training, rng)
    count = _CALIBRATION_CROPPED_CLIPS if features == CROPS else _CALIBRATION_CLIPS
    chosen = np.sort(rng.permutation(len(plan))[:count])
    read = SampleReader(corpus.root, features, network.audio_encoder.stored_as)
    return ClipDataset(tracks, read, settings.training).samples(plan[chosen])


def reads_crops(settings: ModelSettings) -> bool:
    """Whether `model.visual_encoder` does."""
    name = settings.visual_encoder
    if not name or is_pretrained(name, VISUAL_ENCODERS):
        return bool(name)
    return bool(registered_class(VISUAL_ENCODERS, name, VisualEncoder).reads_crops)


def encoder_revisions(settings: ModelSettings) -> dict[str, str]:
    """Of the Hugging Face encoders, by their fields of `Inputs`. Any unknown name is an error."""
    revisions = {"text_revision": current_revision(settings.text_encoder)}
    for field, name, plugins, base in (
        ("visual_revision", settings.visual_encoder, VISUAL_ENCODERS, VisualEncoder),
        ("audio_revision", settings.audio_encoder, AUDIO_ENCODERS, AudioEncoder),
    ):
        if name and is_pretrained(name, plugins):
            revisions[field] = current_revision(name)
        elif name:
            registered_class(plugins, name, base)
    return revisions


def _frozen_encoders(settings: ModelSettings) -> dict[str, Any]:
    """The fields of `Inputs` that the Hugging Face encoders fix."""
    fields: dict[str, Any] = dict(encoder_revisions(settings))
    text = language_model(settings.text_encoder, settings.text_depth, fields["text_revision"])
    fields["text_width"] = text.width
    if revision := fields.get("audio_revision"):
        fields["audio_width"] = speech_features(settings.audio_encoder, revision).width
    if revision := fields.get("visual_revision"):
        given = str(settings.visual_encoder), revision, settings.visual_height
        fields["visual_shape"] = (ImageFeatures(*given, torch.device("cpu"), torch.float32).width,)
    return fields


def _inputs(corpus: Corpus, rgb: bool, layout: Layout | None) -> Inputs:
    """`layout` is that of pretrained weights, if they fix it."""
    if rgb:
        return Inputs(visual="rgb", visual_shape=FRAME_SHAPE, text_width=0)
    if corpus.layout is None:
        return Inputs(visual="features", visual_shape=corpus.motion_shape, text_width=0)
    layout = layout or _seen_joints(corpus, corpus.layout)
    return Inputs(visual="keypoints", visual_shape=(len(layout), 3), layout=layout, text_width=0)


def _seen_joints(corpus: Corpus, layout: Layout) -> Layout:
    """Blank the joints that a sample of the training tracks lacks, as their weights stay random."""
    tracks = corpus.tracks("train")
    chosen = np.random.default_rng(0).permutation(len(tracks))[:_LAYOUT_TRACKS]
    reader = TrackReader(corpus.root)
    motions = concurrently(lambda t: reader.visual(t, range(t.frames)), tracks.take(chosen))
    shares = np.mean([(motion[..., 2] >= skeleton.VISIBLE).mean(0) for motion in motions], axis=0)
    if not np.any(shares >= _LEAST_SEEN):
        raise JegalError(
            f"no keypoint in the train split of {corpus.root} has a confidence of "
            f"{skeleton.VISIBLE} or more, so there is nothing to learn from"
        )
    return tuple(n if share >= _LEAST_SEEN else "" for n, share in zip(layout, shares, strict=True))
