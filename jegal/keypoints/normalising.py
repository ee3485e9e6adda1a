"""Removing where a person stands and how large they appear."""

from typing import NamedTuple

import numpy as np

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout, is_named

_WIDEST = 0.9  # turning narrows the shoulders, so their width is taken at this quantile
_SHOULDERS_PER_UPPER_ARM = 1.25
_ON_THE_MIDLINE = (skeleton.HIPS, skeleton.EARS, skeleton.EYES, [skeleton.NOSE])  # best first


class Normalised(NamedTuple):
    points: np.ndarray  # float32 [T, K, 3]: x, y, and 1 if seen. A missing point is all zeros.
    scale: float  # one unit of `points`, in the input's units


def normalise(keypoints: np.ndarray, layout: Layout, follow: bool = False) -> Normalised:
    """`keypoints` [T, K, 3] in shoulder widths from the middle of the shoulders.

    With `follow` the origin moves with the shoulders. Without, it is their mean place, so that
    swaying stays. Points that have no names, or no shoulders, are standardised instead.

    A lost shoulder is estimated, and a hand that lacks its own wrist gets the arm's. The mouth,
    and the points that `layout` leaves blank, are always missing.
    """
    values = np.asarray(keypoints, np.float32)
    usable = np.isfinite(values).all(2) & np.array([bool(name) for name in layout])
    points = np.where(usable[..., None], values[..., :2], 0)
    confidence = np.where(usable, values[..., 2], 0)
    seen, shoulders = confidence >= skeleton.VISIBLE, None
    if is_named(layout):
        seen[:, skeleton.MOUTH] = False
        _lend_wrists(points, seen)
        shoulders = _shoulders(points, confidence)
    if shoulders is None:
        known = points[seen] if seen.any() else np.zeros((1, 2), np.float32)
        origin = known.mean(0)
        scale = float((known - origin).std())
    else:
        path, scale = shoulders
        in_view = np.any(seen[:, skeleton.ARMS], axis=1)
        points[:, skeleton.SHOULDERS], seen[:, skeleton.SHOULDERS] = path, in_view[:, None]
        middles = path.mean(1, keepdims=True)
        origin = middles if follow or not in_view.any() else middles[in_view].mean(0)
    scale, flags = scale or 1.0, seen[..., None]
    centred = (points - origin) / scale * flags
    return Normalised(np.concatenate([centred, flags], 2, dtype=np.float32), scale)


def _lend_wrists(points: np.ndarray, seen: np.ndarray) -> None:
    if points.shape[1] < skeleton.POINTS:
        return
    for wrist, hand in enumerate((skeleton.LEFT_HAND, skeleton.RIGHT_HAND), skeleton.WRISTS.start):
        lent = seen[:, hand].any(1) & ~seen[:, hand.start] & seen[:, wrist]
        points[lent, hand.start], seen[lent, hand.start] = points[lent, wrist], True


def _shoulders(points: np.ndarray, confidence: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Both shoulders in every frame, [T, 2, 2], and their width. None if neither is ever known."""
    pair, known = points[:, skeleton.SHOULDERS], confidence[:, skeleton.SHOULDERS]
    # A tracker's unsure guesses count only where it is never sure of either shoulder.
    known = known >= skeleton.VISIBLE if (known >= skeleton.VISIBLE).any() else known > 0
    if not known.any():
        return None
    both, across = np.all(known, axis=1), pair[:, 0] - pair[:, 1]
    if both.any():
        width = np.quantile(np.linalg.norm(across[both], axis=1), _WIDEST)
        across = _interpolated(across, both)
    else:
        guess = _guess_across(points, confidence >= skeleton.VISIBLE, known)
        if guess is None:
            return None
        width, across = abs(guess), np.tile(np.array([guess, 0], np.float32), (len(pair), 1))
    left = np.where(known[:, :1], pair[:, 0], pair[:, 1] + across)
    left = _interpolated(left, np.any(known, axis=1))
    return np.stack([left, left - across], axis=1), float(width)


def _guess_across(points: np.ndarray, seen: np.ndarray, known: np.ndarray) -> float | None:
    """How far right of the right shoulder the left one lies, if they are never seen together."""
    side = int(known[:, 1].sum() > known[:, 0].sum())
    shoulder, outwards = points[:, skeleton.SHOULDERS.start + side], -1 if side else 1
    elbow, mirrored, by_arm = skeleton.ELBOWS.start + side, 0.0, 0.0
    for part in _ON_THE_MIDLINE:
        if (frames := known[:, side] & seen[:, part].all(1)).any():
            midline = points[frames][:, part, 0].mean(1)
            mirrored = 2 * outwards * float(np.median(shoulder[frames, 0] - midline))
            break
    if (frames := known[:, side] & seen[:, elbow]).any():
        arms = np.linalg.norm(points[frames, elbow] - shoulder[frames], axis=1)
        by_arm = _SHOULDERS_PER_UPPER_ARM * float(np.quantile(arms, _WIDEST))
    # In profile a shoulder lies on the midline, and mirroring it would give no width at all.
    return (mirrored if abs(mirrored) > by_arm / 2 else by_arm) or None


def _interpolated(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values` [T, 2], filled in linearly between the `known` frames and held beyond them."""
    if known.all():
        return values
    frames = np.arange(len(values))
    columns = [np.interp(frames, frames[known], column) for column in values[known].T]
    return np.stack(columns, axis=1, dtype=np.float32)
