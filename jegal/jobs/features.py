"""Frozen encoders' features of a corpus's crops and sound, computed once and stored with it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from jegal.corpus import format
from jegal.corpus.feature_files import FeatureFiles, by_file, write_features
from jegal.corpus.groups import Group
from jegal.corpus.reading import CROPS, Corpus
from jegal.corpus.track import Track
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError
from jegal.jobs.executor import Work, execute_all
from jegal.jobs.preprocess import Preprocessed, preprocess
from jegal.media.clock import FRAME_RATE
from jegal.media.video import decode_frames
from jegal.models.encoders.base import FrozenVisualEncoder
from jegal.models.encoders.image import ImageFeatures
from jegal.models.encoders.speech import speech_features
from jegal.models.folder import (
    BACKBONE,
    backbone_identity,
    has_frozen_backbone,
    load_backbone,
    read_description,
)
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.precision import compute_dtype, default_device
from jegal.models.provenance import REGISTERED_URI, RELEASED_NAME
from jegal.recordings.options import ReadingOptions
from jegal.registry.loading import StoredModel, fetched
from jegal.settings import ModelSettings, Settings
from jegal.storage import Location, prefetched

Encode = Callable[[bytes | None], np.ndarray | None]  # a track's stored crops or sound → [T, D]


@contextmanager
def backbone_folder(model: str, workspace: Location) -> Iterator[Path]:
    """The model folder that `model.backbone` names. There is no random stand-in for it."""
    with ExitStack() as stack:
        try:
            folder = _backbone(model, workspace, stack).folder
            if read_description(folder).backbone is None:
                raise JegalError("it has no GestSync network")
        except JegalError as error:
            raise JegalError(
                f"the backbone {model} has no weights: {error}. --set model.backbone=MODEL names "
                "another"
            ) from error
        yield folder


def _backbone(model: str, workspace: Location, stack: ExitStack) -> StoredModel:
    """The `paper` preset takes the authors' weights from the registry, or else from the cache."""
    if model == REGISTERED_URI:
        with suppress(JegalError):
            return stack.enter_context(fetched(model, workspace))
        model = RELEASED_NAME
    return stack.enter_context(fetched(model, workspace))


def check_crops(corpus: Corpus) -> str:
    """Refuse a corpus without crops, and return the key by which crops are read."""
    if not corpus.settings.crops:
        raise JegalError(
            f"{corpus.root} has no crops for an RGB backbone to read: preprocess its videos into a "
            "new corpus with --set preprocess.crops=true"
        )
    return CROPS


def ensure_features(corpus: Corpus, model_folder: Path, split: str = "all") -> str | None:
    """What a model reads in place of keypoints, as `TrackReader` names it; None for nothing.

    A frozen backbone's features are computed where they are missing, and named by its identity.
    A user's own features are read as they are.
    """
    description = read_description(model_folder)
    if description.inputs.visual != "rgb" or len(corpus.motion_shape) == 1:
        return None
    check_crops(corpus)
    if revision := description.inputs.visual_revision:
        return ensure_image_features(corpus, description.settings.model, revision, split)
    if not has_frozen_backbone(model_folder, description):
        return CROPS
    key = backbone_identity(model_folder)
    # Store the weights in the corpus, so that every node can read them.
    weights = corpus.root / f"backbones/{key}/{BACKBONE}"
    if not weights.exists():
        weights.write_bytes((model_folder / BACKBONE).read_bytes())
    return _ensure(corpus, split, key, CROPS, partial(gestsync_encoder, weights))


def ensure_image_features(
    corpus: Corpus, settings: ModelSettings, revision: str, split: str = "all"
) -> str:
    """Compute the missing features of `model.visual_encoder`, and return their key."""
    given = str(settings.visual_encoder), revision, settings.visual_height
    key = ImageFeatures(*given, torch.device("cpu"), torch.float32).key
    return _ensure(corpus, split, key, CROPS, partial(_image_encoder, *given))


def ensure_audio_features(
    corpus: Corpus, settings: ModelSettings, revision: str | None, split: str = "all"
) -> str | None:
    """The same for `model.audio_encoder`. Only a Hugging Face model has a `revision`."""
    if not settings.audio_encoder or revision is None:
        return None
    key = speech_features(settings.audio_encoder, revision).key
    encoder = partial(_speech_encoder, settings.audio_encoder, revision)
    return _ensure(corpus, split, key, "audio", encoder)


def _ensure(corpus: Corpus, split: str, key: str, column: str, load: Callable[[], Encode]) -> str:
    """Encode `column` of each track that has no features under `key` yet."""
    rows = corpus.tracks(split).addresses
    missing = []
    for places in by_file(rows, ~FeatureFiles(corpus.root, key).has(rows)):
        tracks = corpus.tracks(split).take(places)
        missing.append(Group.of(tracks, sum(track.frames for track in tracks) / FRAME_RATE))
    if missing:
        worker = partial(FeatureWriter, corpus.root, key, column, load)
        seconds = [group.weight for group in missing]
        execute_all(Work("Features", worker, missing, seconds, gpu=True), corpus.root)
    return key


class FeatureWriter:
    def __init__(self, root: Location, key: str, column: str, load: Callable[[], Encode]) -> None:
        self._root, self._key, self._column, self._encode = root, key, column, load()
        self._reader = TrackReader(root)

    def __call__(self, group: Group[Track]) -> None:
        """The tracks are in one file, in its order."""
        tracks = group.items()
        with prefetched([format.tracks_file(self._root, tracks[0].address.file)]):
            write_features(self._root, self._key, tracks, map(self._features, tracks))

    def _features(self, track: Track) -> np.ndarray | None:
        try:
            return self._encode(self._reader.row(track, [self._column])[self._column].as_py())
        except JegalError as error:
            raise JegalError(f"{track.video}: {error}") from error


def gestsync_encoder(weights: Location) -> Encode:
    with weights.local_copy() as path:
        network, device = load_backbone(path.parent), default_device()
    return partial(_of_crops, VisualFeatures(network, device, compute_dtype("auto", device)))


def _image_encoder(name: str, revision: str, height: int) -> Encode:
    device = default_device()
    encoder = ImageFeatures(name, revision, height, device, compute_dtype("auto", device))
    return partial(_of_crops, encoder)


def _of_crops(encoder: FrozenVisualEncoder, crops: bytes | None) -> np.ndarray:
    if crops is None:
        raise JegalError("it came as keypoints, and an RGB backbone needs video")
    return np.concatenate(list(encoder.stream(decode_frames(crops))))


def _speech_encoder(name: str, revision: str) -> Encode:
    encoder, device = speech_features(name, revision), default_device()
    return lambda sound: encoder(np.frombuffer(sound, format.AUDIO_TYPE), device) if sound else None


def preprocess_with_features(
    source: str,
    root: Location,
    settings: Settings,
    workspace: Location,
    **reading: Unpack[ReadingOptions],
) -> Preprocessed:
    """The backbone is looked for first, so that its absence is not found out hours later."""
    with backbone_folder(str(settings.model.backbone), workspace) as folder:
        result = preprocess(source, root, settings.preprocess, **reading)
        if len((corpus := Corpus(root)).index) and not settings.model.tune_backbone:
            ensure_features(corpus, folder)
    return result
