"""A few frames of a stored track: in its source video, in its masked crops, or as skeletons."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from jegal.corpus.identity import fingerprint
from jegal.corpus.reading import Corpus
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError, StorageError
from jegal.keypoints import skeleton
from jegal.keypoints.drawing import BONES, GROUND, box_around, draw_points
from jegal.keypoints.table import TABLE_SUFFIXES
from jegal.media.clock import to_frames
from jegal.media.video import decode_frames, read_frames
from jegal.recordings.sidecars import suffix
from jegal.recordings.source import Source
from jegal.storage import Location

if TYPE_CHECKING:
    from jegal.tracking.networks import Networks

STILLS_PER_TRACK = 3
FOOTAGE, CROPS, SKELETONS = "footage", "crops", "skeletons"
_TILE = (384, 216)
_MAX_SIDE = 1280  # of a frame in which faces are searched
_BLUR_PIXELS = 8
_TRUNK = [11, 12, 24, 23]
_COLOUR_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


class Still(NamedTuple):
    picture: np.ndarray  # uint8 RGB; in footage, its faces still show
    keypoints: np.ndarray  # [K, 3], in the picture's pixels


class Stills(NamedTuple):
    kind: str
    pictures: list[Still]


class ContactSheets:
    def __init__(self, corpus: Corpus) -> None:
        self._root, self._tracks = corpus.root, corpus.tracks()
        self._reader = TrackReader(corpus.root)
        self._places = {source["source"]: source["place"] for source in corpus.sources()}

    def stills(self, track: dict[str, Any]) -> Stills | None:
        """Of a row of the index, with its place there as `index`. None for a track of features."""
        listed = self._tracks[track["index"]]
        keypoints = self._reader.visual(listed, range(listed.frames))
        if keypoints.ndim != 3:
            return None
        present = np.flatnonzero((keypoints[..., 2] >= skeleton.VISIBLE).any(axis=1))
        present = present if len(present) else np.arange(len(keypoints))
        rows = present[
            ((np.arange(STILLS_PER_TRACK) + 0.5) * len(present) / STILLS_PER_TRACK).astype(int)
        ]
        with suppress(JegalError, StorageError, OSError):  # the page says which videos are gone
            if video := self._video(track):
                frames = to_frames(track["start"]) + rows
                return Stills(FOOTAGE, list(_from_video(video, frames, keypoints[rows])))
        stored = self._reader.row(listed, ["crops", "crop_boxes"])
        if stored["crops"].is_valid:
            boxes = stored["crop_boxes"].values.to_numpy().reshape(-1, 2, 2)
            crops = enumerate(islice(decode_frames(stored["crops"].as_py()), rows[-1] + 1))
            kept = {index: crop for index, crop in crops if index in rows}
            return Stills(CROPS, [_within(kept[at], keypoints[at], boxes[at]) for at in rows])
        ground, box = np.full((*_TILE[::-1], 3), GROUND, np.uint8), box_around(keypoints, _TILE)
        return Stills(SKELETONS, [_within(ground, keypoints[at], box) for at in rows])

    def jpeg(self, stills: Stills) -> bytes:
        """Side by side, with every face hidden and the track's person marked."""
        sheet = Image.new("RGB", (STILLS_PER_TRACK * _TILE[0], _TILE[1]), GROUND)
        for place, (picture, keypoints) in enumerate(stills.pictures):
            if stills.kind == FOOTAGE:
                from jegal.tracking.face_masks import still_without_faces

                picture = still_without_faces(self._networks, picture, keypoints)
            tile = ImageOps.contain(Image.fromarray(picture), _TILE)
            points = keypoints[:, :2] * tile.width / picture.shape[1]
            seen = keypoints[:, 2] >= skeleton.VISIBLE
            if stills.kind != SKELETONS:
                tile = _blurred_around(tile, points, seen)
            draw_points(tile, points, seen)
            if stills.kind == FOOTAGE and seen.any():
                low, high = points[seen].min(axis=0) - 12, points[seen].max(axis=0) + 12
                corners = np.clip([low, high], 0, np.subtract(tile.size, 1))
                ImageDraw.Draw(tile).rectangle(corners.ravel().tolist(), outline="lime", width=2)
            sheet.paste(tile, (place * _TILE[0], 0))
        sheet.save(content := io.BytesIO(), "JPEG", quality=70)
        return content.getvalue()

    @cached_property
    def _networks(self) -> "Networks":
        from jegal.tracking import face_masks  # a corpus of keypoints needs no vision libraries

        return face_masks.Networks(hands=False)

    def _video(self, track: dict[str, Any]) -> Location | None:
        """The track's source, if it is a video and unchanged: another would show someone else."""
        path, start, end, _, face = json.loads(self._places[track["source"]])
        file = Location(path)
        if suffix(file) in (".npy", ".bvh", *TABLE_SUFFIXES):
            return None
        if (self._root.is_local and not file.is_local) or not file.info().is_file:
            return None
        source = Source(name=path, video=file, start=start, end=end, face=face and tuple(face))
        return file if fingerprint(source).endswith(track["fingerprint"]) else None


def clothes_colours(stills: Stills) -> np.ndarray | None:
    """Quantiles of the chest's colours in CIELAB, or None if no picture shows it."""
    chests = [_chest(still) for still in stills.pictures if stills.kind != SKELETONS]
    if not sum(map(len, chests)):
        return None
    from jegal.tracking.opencv import cv2

    colours = cv2.cvtColor(np.concatenate(chests)[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    return np.quantile(colours[0], _COLOUR_QUANTILES, axis=0)


def _chest(still: Still) -> np.ndarray:
    """The colours [N, 3] on a grid between the shoulders and below them."""
    left, right = still.keypoints[skeleton.SHOULDERS]
    if min(left[2], right[2]) < skeleton.VISIBLE:
        return np.zeros((0, 3), np.uint8)
    across, down = np.meshgrid(np.linspace(0.1, 0.9, 16), np.linspace(0.05, 0.6, 12))
    places = left[:2] + across.reshape(-1, 1) * (right[:2] - left[:2])
    places[:, 1] += down.ravel() * np.linalg.norm(right[:2] - left[:2])
    inside = ((places >= 0) & (places < still.picture.shape[1::-1])).all(axis=1)
    columns, rows = places[inside].astype(int).T
    return still.picture[rows, columns]


def _blurred_around(tile: Image.Image, points: np.ndarray, seen: np.ndarray) -> Image.Image:
    """Only the trunk, arms and hands stay sharp, because detectors miss faces in a crowd."""
    pen = ImageDraw.Draw(body := Image.new("L", tile.size))
    if seen[skeleton.SHOULDERS].all():
        trunk = points[_TRUNK]
        width = float(np.linalg.norm(trunk[0] - trunk[1]))
        if not seen[skeleton.HIPS].all():
            trunk[2:] = trunk[1::-1] + np.array([0, 1.5 * width])
        pen.polygon(trunk.ravel().tolist(), "white")
        for a, b in BONES.get(len(points), []):
            if seen[a] and seen[b] and a >= skeleton.SHOULDERS.start:
                pen.line([*points[a], *points[b]], "white", round(width / 4))
    return Image.composite(tile, tile.filter(ImageFilter.GaussianBlur(_BLUR_PIXELS)), body)


def _from_video(video: Location, frames: np.ndarray, keypoints: np.ndarray) -> Iterator[Still]:
    with video.local_copy() as path:
        for frame, points in zip(frames.tolist(), keypoints, strict=True):
            whole = next(read_frames(path, frame, frame + 1), None)
            if whole is None:
                raise JegalError(f"{video.name}: the video ends before the track does")
            (picture := Image.fromarray(whole)).thumbnail((_MAX_SIDE, _MAX_SIDE))
            yield _within(np.asarray(picture), points, np.array([(0, 0), whole.shape[1::-1]]))


def _within(picture: np.ndarray, keypoints: np.ndarray, box: np.ndarray) -> Still:
    """`box` [2, 2] is what the picture shows, in the unit of the keypoints."""
    points = (keypoints[:, :2] - box[0]) / (box[1] - box[0]) * picture.shape[1::-1]
    return Still(picture, np.column_stack([points, keypoints[:, 2]]))
