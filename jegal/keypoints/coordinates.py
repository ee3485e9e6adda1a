"""Work out what a file's numbers mean, and turn them into a camera's x, y and confidence."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE, Layout

ALL_POINTS = np.arange(skeleton.POINTS)
# A joint that a layout lacks, and the one that is in the same place.
_SAME_PLACE = {
    f"{side}_{lacking}": f"{side}_{present}"
    for side in ("left", "right")
    for lacking, present in [
        ("hand_wrist", "wrist"),
        ("wrist", "hand_wrist"),
        *((finger, f"{finger}_mcp") for finger in ("pinky", "index", "thumb")),
    ]
}
_CLEARLY = 0.75  # a cosine that only one axis can reach
_TURN_SECONDS = 0.5  # the view follows a turn, but not the twist within a gesture
_METRE_SHOULDERS = (0.2, 0.6)
_FARTHEST = 1e9  # in any unit. Some tools mark a lost point with the largest float.


@dataclass(frozen=True)
class Decoder:
    """Turns a file's values [..., K, C] into MEDIAPIPE's points: a position, then a confidence."""

    joints: Layout
    dimensions: int
    confidence_column: int | None
    confidence_scale: float = 1
    hands_have_confidence: bool = True
    frame_size: tuple[int, int] = (1, 1)

    def __call__(self, values: np.ndarray, wanted: np.ndarray | slice = ALL_POINTS) -> np.ndarray:
        places = ALL_POINTS[wanted]
        columns = self._columns()[places]
        raw = np.take(values, columns, axis=-2).astype(np.float32, copy=False)
        points = np.ones((*raw.shape[:-1], self.dimensions + 1), np.float32)
        points[..., :-1] = raw[..., : self.dimensions]
        if self.frame_size != (1, 1):
            points[..., :2] *= self.frame_size
        if self.confidence_column is not None:
            points[..., -1] = raw[..., self.confidence_column] / np.float32(self.confidence_scale)
        if not self.hands_have_confidence:
            points[..., places >= skeleton.POSE_POINTS, -1] = 1
        # A tracker's lost point stays at x = y = 0 even if it is given a depth.
        seen = is_placed(points[..., :2]) & (np.abs(points[..., -2]) < _FARTHEST) & (columns >= 0)
        seen &= (points[..., -1] > 0) & (points[..., -1] < np.inf)
        if len(places) == skeleton.POINTS:
            for hand in (skeleton.LEFT_HAND, skeleton.RIGHT_HAND):
                if MEDIAPIPE[hand.start] not in self.joints:  # the arm's wrist alone is no hand
                    seen[..., hand.start] &= seen[..., hand][..., 1:].any(axis=-1)
        np.minimum(points[..., -1], 1, out=points[..., -1])
        points[~seen] = 0
        return points

    def _columns(self) -> np.ndarray:
        """The file's column for each of MEDIAPIPE's points, or -1."""
        known = {name: column for column, name in enumerate(self.joints) if name}
        columns = np.array(
            [known.get(name, known.get(_SAME_PLACE.get(name, ""), -1)) for name in MEDIAPIPE]
        )
        columns[skeleton.MOUTH] = -1
        return columns


def is_placed(positions: np.ndarray) -> np.ndarray:
    """Which of `positions` [..., D] are not NaN, huge or the origin, which mark a lost point."""
    axes = np.abs(np.moveaxis(positions, -1, 0), dtype=np.float32)
    # NumPy reduces a short last axis slowly.
    return np.all([axis < _FARTHEST for axis in axes], 0) & np.any([axis != 0 for axis in axes], 0)


def choose_decoder(sample: np.ndarray, joints: Layout, coordinates: str | None) -> Decoder:
    """From `sample` [n, K, C], some of the file's bodies."""
    count = sample.shape[-1]
    stated = coordinates is not None
    coordinates = coordinates or {2: "xy", 3: "xyc", 4: "xyzc"}[count]
    if count == 4 and coordinates == "xyz":
        coordinates = "xyzc"
    if len(coordinates) > count:
        raise JegalError(f"its points have {count} values, so --coordinates is not {coordinates}")
    dimensions = 3 if "z" in coordinates else 2
    if "c" not in coordinates:
        return Decoder(joints, dimensions, None)

    is_read = np.array([bool(name) for name in joints]) & is_placed(sample[..., :2])
    confidence = np.where(is_read & np.isfinite(sample[..., -1]), sample[..., -1], 0)
    read = sample[..., -1][is_read & np.isfinite(sample[..., -1])]
    low, high = (float(read.min()), float(read.max())) if len(read) else (0.0, 0.0)
    if not stated and (low < 0 or not 0 < high <= 1 + 1e-6):
        spatial = "xyz" if count == 3 else "xyzc"
        raise JegalError(
            f"its points' last value runs from {low:g} to {high:g}, so it is no confidence from 0 "
            f"to 1: give --coordinates {spatial} for 3D, or --coordinates xyc if it is a "
            "confidence on another scale"
        )
    # MediaPipe gives its hands a visibility too, but leaves it at 0.
    hands = np.isin(joints, MEDIAPIPE[skeleton.POSE_POINTS :])
    return Decoder(
        joints,
        dimensions,
        confidence_column=count - 1,
        confidence_scale=_full_confidence(read),
        hands_have_confidence=count == 3 or not hands.any() or bool(confidence[:, hands].any()),
    )


def _full_confidence(confidences: np.ndarray) -> float:
    """The top of their scale. A few wrong values must not make all the others look low."""
    positive = confidences[confidences > 0]
    usual = np.quantile(positive, 0.9) if len(positive) else 0
    if usual <= 1.5:  # heat maps peak a little over 1
        return 1
    return float(positive[positive <= 2 * usual].max())


def scale_fractions(
    decoder: Decoder, sample: np.ndarray, frame_size: tuple[int, int] | None
) -> Decoder:
    """The decoder that gives pixels, if `sample` holds fractions of the frame."""
    bodies = decoder(sample)
    shoulders = bodies[:, skeleton.SHOULDERS].reshape(-1, bodies.shape[-1])
    shoulders = shoulders[shoulders[:, -1] > 0]
    if ((shoulders[:, :2] >= 0) & (shoulders[:, :2] <= 1)).all(axis=1).mean() < 0.8:
        return decoder
    if decoder.dimensions == 3:
        # Metres differ from a picture's fractions: y does not point down, or a camera is far away.
        upward, _ = _upward(bodies)
        if (upward.any() and upward[1] > -0.3) or np.median(shoulders[:, 2]) > 1:
            return decoder
    if frame_size is None:
        raise JegalError(
            "its coordinates look like fractions of the frame, whose shape is not known: give "
            "--frame-size, such as 1920x1080, or 1x1 if both axes have the same unit"
        )
    if frame_size == (1, 1):
        return decoder
    # With fractions it is a camera's view already, and the depth is a guess on another scale.
    return replace(decoder, dimensions=2, frame_size=frame_size)


def refuse_possible_depth(decoder: Decoder, bodies: np.ndarray, up: str) -> None:
    """Upright metres with a third value from 0 to 1 are as likely 3D as 2D with confidence."""
    if up == "-y" or decoder.frame_size != (1, 1) or np.isin(bodies[..., -1], (0, 1)).all():
        return
    if decoder.dimensions == 2 and _METRE_SHOULDERS[0] < body_size(bodies) < _METRE_SHOULDERS[1]:
        raise JegalError(
            "its third value could be a depth in metres or a confidence: "
            "give --coordinates xyz or --coordinates xyc"
        )


def body_size(bodies: np.ndarray) -> float:
    """The usual shoulder width of `bodies` [n, 75, D + 1], or upper arm if that is longer."""
    sizes = []
    for pair in ([11, 12], [11, 13], [12, 14]):
        ends = bodies[(bodies[:, pair, -1] > 0).all(axis=1)][:, pair, :-1].astype(float)
        if len(ends):
            sizes.append(np.median(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)))
    return float(max(sizes, default=0)) or 1.0


def _upward(bodies: np.ndarray) -> tuple[np.ndarray, str]:
    """The bodies' mean upward direction, and the part that shows it; zeros if none does."""
    shoulders = centre(bodies[:, skeleton.SHOULDERS])
    both = (bodies[:, skeleton.SHOULDERS, -1] > 0).all(axis=1)
    for part, points, sign in [
        ("hips", skeleton.HIPS, -1),
        ("head", skeleton.UPPER_HEAD, 1),
        ("elbows", skeleton.ELBOWS, -1),
        ("wrists", skeleton.WRISTS, -1),
    ]:
        directions = sign * (centre(bodies[:, points]) - shoulders)[both]
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        usable = lengths[:, 0] > 0
        if usable.any() and usable.mean() > 0.1:
            return (directions[usable] / lengths[usable]).mean(axis=0), part
    return np.zeros(bodies.shape[-1] - 1), ""


def centre(points: np.ndarray) -> np.ndarray:
    """The mean position [..., D] of those of `points` [..., K, D + 1] that are seen, or NaN."""
    count = (points[..., -1] > 0).sum(axis=-1)[..., None]
    return points[..., :-1].sum(axis=-2, dtype=float) / np.where(count, count, np.nan)


def choose_up(bodies: np.ndarray, stated: str | None, usual: str | None) -> str:
    """The axis that points up. In 2D it is -y, as in a picture, unless the user says otherwise."""
    upward, part = _upward(bodies)
    is_trunk = part in ("hips", "head")  # arms may be held up, or forwards
    axis = int(np.abs(upward).argmax())
    shown = "-" * bool(upward[axis] < 0) + "xyz"[axis]
    is_clear = abs(upward[axis]) > _CLEARLY
    if len(upward) == 3 and stated is None:
        if is_clear and part != "wrists":
            return shown
        if usual is None:
            raise JegalError(
                "its body does not show which axis points up: give --up, such as y, z or minus-y"
            )
        return usual
    up = stated or "-y"
    if "xyz".index(up[-1]) >= len(upward):
        raise JegalError("it is read as 2D, so --up cannot be z; for 3D, give --coordinates xyz")
    is_inverted = upward["xyz".index(up[-1])] * (-1 if up[0] == "-" else 1) < -0.5
    is_sideways = is_trunk and abs(upward[axis]) > 0.9 and shown[-1] != up[-1]
    if (is_inverted and (is_trunk or stated is None)) or is_sideways:
        otherwise = "" if is_trunk else ", or --up minus-y if the arms really are held up"
        raise JegalError(
            f"the body is {'upside down' if is_inverted else 'on its side'}, going by its "
            f"shoulders and {part}: give --up {shown.replace('-', 'minus-')} if that axis points "
            f"up{otherwise}"
        )
    return up


def turn_upright(points: np.ndarray, up: str) -> np.ndarray:
    """2D `points` [..., 3], with y downwards."""
    if up == "-y":
        return points
    x, y, confidence = np.moveaxis(points, -1, 0)
    across, down = {"y": (x, 0 - y), "x": (y, 0 - x), "-x": (0 - y, x)}[up]
    return np.stack([across, down, confidence], axis=-1)


class FrontView:
    """A camera that stays in front of each person, so that their left is at the larger x."""

    def __init__(self, shoulders: np.ndarray, hips: np.ndarray, up: str, step: float):
        """Both pairs are [N, people, 2, 4], with `step` seconds between samples."""
        self._vertical = "xyz".index(up[-1])
        self._down = 1 if up[0] == "-" else -1
        self._ground = [axis for axis in range(3) if axis != self._vertical]
        pairs = np.stack([shoulders, hips])
        left, right = pairs[..., 0, :], pairs[..., 1, :]
        both = (left[..., 3:] > 0) & (right[..., 3:] > 0)
        across = ((left - right)[..., self._ground] * both).sum(axis=0)
        across = np.where(np.any(across, axis=-1, keepdims=True), across, np.nan)
        self._leftward = _unit(_smoothed(across, step))  # [N, people, 2]
        # The view turns about the person, so that they do not slide sideways as it turns.
        pivot = _smoothed(centre(shoulders)[..., self._ground], step)
        usual = _unit(self._leftward.mean(axis=0))
        self._shift = (pivot * (usual - self._leftward)).sum(axis=-1)

    def __call__(self, points: np.ndarray, samples: slice) -> np.ndarray:
        """`points` [n, people, K, 4] of those samples, as [n, people, K, 3]."""
        x = (points[..., self._ground] * self._leftward[samples, :, None]).sum(axis=-1)
        y = self._down * points[..., self._vertical]
        flat = np.stack([x + self._shift[samples, :, None], y, points[..., 3]], axis=-1)
        return np.where(points[..., 3:] > 0, flat, 0).astype(np.float32)


def _smoothed(values: np.ndarray, step: float) -> np.ndarray:
    """`values` [N, ...] without NaN or quick changes."""
    filled = np.zeros((len(values), values[0].size))
    for column, series in enumerate(values.reshape(filled.shape).T):
        if len(known := np.flatnonzero(np.isfinite(series))):
            filled[:, column] = np.interp(np.arange(len(series)), known, series[known])
    return gaussian_filter1d(filled, _TURN_SECONDS / step, axis=0, truncate=3).reshape(values.shape)


def _unit(vectors: np.ndarray) -> np.ndarray:
    angles = np.arctan2(vectors[..., 1], vectors[..., 0])
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)
