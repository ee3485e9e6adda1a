"""A layout says which point of an array is which joint."""

import numpy as np

# A name for each point. An empty name marks a point that is never read.
Layout = tuple[str, ...]

_SIDES = ("left", "right")
_EYE = ("eye_inner", "eye", "eye_outer")
_PAIRS = (
    *("shoulder", "elbow", "wrist", "pinky", "index", "thumb"),
    *("hip", "knee", "ankle", "heel", "foot_index"),
)
_HAND = (
    *("hand_wrist", "thumb_cmc", "thumb_mcp", "thumb_ip", "thumb_tip"),
    *(
        f"{finger}_{joint}"
        for finger in ("index", "middle", "ring", "pinky")
        for joint in ("mcp", "pip", "dip", "tip")
    ),
)

# What the tracker gives, and what every other named layout is converted to. See skeleton.py.
MEDIAPIPE: Layout = (
    "nose",
    *(f"{side}_{joint}" for side in _SIDES for joint in _EYE),
    *("left_ear", "right_ear", "mouth_left", "mouth_right"),
    *(f"{side}_{joint}" for joint in _PAIRS for side in _SIDES),
    *(f"{side}_{joint}" for side in _SIDES for joint in _HAND),
)


def unnamed(count: int) -> Layout:
    """The layout of a corpus or a model from before points had names."""
    return tuple(f"point_{number}" for number in range(count))


def implied_by(count: int) -> Layout:
    """The layout of a corpus or a model that stores none, and has `count` points."""
    return MEDIAPIPE[:count] if count in (33, 75) else unnamed(count)


def is_named(layout: Layout) -> bool:
    """Whether its points are in MediaPipe's order, so that skeleton.py describes them."""
    return all(name in ("", known) for name, known in zip(layout, MEDIAPIPE, strict=False))


def select(points: np.ndarray, layout: Layout, wanted: Layout) -> np.ndarray:
    """`points` [..., K, 3] of `layout`, in the `wanted` one. A joint that they lack is zeros."""
    if layout == wanted and all(wanted):
        return points
    places = {name: place for place, name in enumerate(layout) if name}
    found = [place for place, name in enumerate(wanted) if name in places]
    selected = np.zeros((*points.shape[:-2], len(wanted), points.shape[-1]), points.dtype)
    selected[..., found, :] = points[..., [places[wanted[place]] for place in found], :]
    return selected
