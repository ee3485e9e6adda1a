"""A frozen backbone's features of a corpus's crops, computed once and stored beside them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa

from jegal.corpus import format
from jegal.corpus.reading import CROPS, Corpus, read_row
from jegal.errors import JegalError
from jegal.jobs.executor import Work, execute_all
from jegal.jobs.preprocess import Preprocessed, preprocess
from jegal.media.video import decode_frames
from jegal.models.folder import (
    BACKBONE,
    backbone_identity,
    has_frozen_backbone,
    load_backbone,
    read_description,
)
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.precision import compute_dtype, default_device
from jegal.recordings.options import ReadingOptions
from jegal.registry.loading import fetched
from jegal.settings import Settings
from jegal.storage import Location


@contextmanager
def backbone_folder(model: str, workspace: Location) -> Iterator[Path]:
    """The model folder that `model.backbone` names. There is no random stand-in for it."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(fetched(model, workspace)).folder
            if read_description(folder).backbone is None:
                raise JegalError("it has no GestSync network")
        except JegalError as error:
            raise JegalError(
                f"the backbone {model} has no weights ({error}): run `jegal import-released` to "
                "get the authors', or name a pretrained model with --set model.backbone=MODEL"
            ) from error
        yield folder


def check_crops(corpus: Corpus) -> str:
    """Returns the name by which they are read."""
    if not corpus.settings.crops:
        raise JegalError(
            f"{corpus.root} has no crops for an RGB backbone to read: preprocess its videos into a "
            "new corpus with --set preprocess.crops=true"
        )
    return CROPS


def ensure_features(corpus: Corpus, model_folder: Path, split: str = "all") -> str | None:
    """What a model reads in place of keypoints, as `read_track` names it; None for nothing.

    A frozen backbone's features are computed where they are missing, and named by its identity.
    A user's own features are read as they are.
    """
    description = read_description(model_folder)
    if description.inputs.visual != "rgb" or len(corpus.motion_shape) == 1:
        return None
    crops = check_crops(corpus)
    if not has_frozen_backbone(model_folder, description):
        return crops
    backbone = backbone_identity(model_folder)
    stored = set((corpus.root / f"features/{backbone}").files())
    totals = [("row", "count"), ("start", "sum"), ("end", "sum"), ("video", "min")]
    missing = [
        source
        for source in corpus.rows(split).group_by("source").aggregate(totals).to_pylist()
        if format.features_file(corpus.root, backbone, source["source"]) not in stored
    ]
    if missing:
        # Beside the features, the weights reach every node and show what made them.
        weights = corpus.root / f"backbones/{backbone}/{BACKBONE}"
        if not weights.exists():
            weights.write_bytes((model_folder / BACKBONE).read_bytes())
        worker = partial(FeatureWriter, corpus.root, backbone, weights)
        seconds = [source["end_sum"] - source["start_sum"] for source in missing]
        work = Work("Features", worker, missing, seconds, gpu=True)
        execute_all(work, corpus.root, name=lambda source: source["video_min"])
    return backbone


class FeatureWriter:
    def __init__(self, root: Location, backbone: str, weights: Location) -> None:
        self._root, self._backbone = root, backbone
        with weights.local_copy() as path:
            network, device = load_backbone(path.parent), default_device()
        self._features = VisualFeatures(network, device, compute_dtype("auto", device))

    def __call__(self, source: dict) -> None:
        tracks = format.tracks_file(self._root, source["source"])
        target = format.features_file(self._root, self._backbone, source["source"])
        with target.writing() as path, format.row_writer(path, format.FEATURE_SCHEMA) as writer:
            for row in range(source["row_count"]):
                crops = read_row(tracks, row, ["crops"])["crops"].as_py()
                if crops is None:
                    raise JegalError("it came as keypoints, and an RGB backbone needs video")
                features = np.concatenate(list(self._features.stream(decode_frames(crops))))
                stored = features.astype(format.FEATURE_TYPE).tobytes()
                writer.write_table(pa.table({"features": [stored]}, format.FEATURE_SCHEMA))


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
