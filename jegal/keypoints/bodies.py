"""A file's named keypoints as MEDIAPIPE's: upright, in 2D, and with each person in one column."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jegal.errors import JegalError
from jegal.keypoints import coordinates, skeleton
from jegal.keypoints.coordinates import ALL_POINTS, Decoder, FrontView, is_placed
from jegal.keypoints.layouts import Layout
from jegal.keypoints.options import Options
from jegal.keypoints.people import find_cuts, follow
from jegal.keypoints.resampling import Resampler
from jegal.keypoints.samples import Samples

_SAMPLES_AT_ONCE = 2048
_BODIES_SAMPLED = 1000
_NO_SHOULDER = (
    "it never shows a shoulder, from which a body's place and size are measured: name the joints "
    "with --layout, or save the numbers as features, a .npy array of [frames, values]"
)


class Bodies:
    """Settles how to read the samples when it is made, and converts them as they are asked for."""

    def __init__(self, samples: Samples, layouts: list[Layout], options: Options, clock: Resampler):
        """`layouts` are the orders that the points may have."""
        self._values = samples.values
        if samples.tracks:
            options = replace(options, frame_size=(1, 1), up="-y")
        joints = layouts[0] if len(layouts) == 1 else _best_fitting(layouts, self._values)
        sample = self._bodies_with_a_shoulder(joints)
        stated = _stated_coordinates(samples, options)
        decoder = coordinates.choose_decoder(sample, joints, stated)
        if not decoder(sample, skeleton.SHOULDERS).any():
            raise JegalError(_NO_SHOULDER)
        self._decode = coordinates.scale_fractions(decoder, sample, options.frame_size)
        bodies = self._decode(sample)
        self._up = coordinates.choose_up(bodies, options.up, samples.usual_up)
        if stated is None:
            coordinates.refuse_possible_depth(self._decode, bodies, self._up)
        size = coordinates.body_size(bodies)

        self._order: np.ndarray | None = None
        self._view: FrontView | None = None
        people = self._values.shape[1]
        if people > 1 and not samples.tracks:
            self._order = follow(self._scan(self._places) / size, samples.has_identities)
        if self._decode.dimensions == 3:
            shoulders = self._scan(lambda part: self._followed(part, skeleton.SHOULDERS))
            hips = self._scan(lambda part: self._followed(part, skeleton.HIPS))
            self._view = FrontView(shoulders, hips, self._up, clock.step)
        if samples.tracks:
            starts = np.array([(t.column, t.first) for t in samples.tracks if t.first])
            columns, firsts = starts.reshape(-1, 2).astype(int).T
            self.cuts = [np.sort(firsts[columns == column]) for column in range(people)]
        else:
            shoulders = self._scan(lambda part: self.read(part, skeleton.SHOULDERS))
            self.cuts = [
                find_cuts(shoulders[:, person], clock.times, clock.step, size)
                for person in range(people)
            ]

    def read(self, samples: slice, points: np.ndarray | slice = ALL_POINTS) -> np.ndarray:
        """[n, people, K, 3]."""
        followed = self._followed(samples, points)
        if self._view is not None:
            return self._view(followed, samples)
        return coordinates.turn_upright(followed, self._up)

    def _followed(self, samples: slice, points: np.ndarray | slice) -> np.ndarray:
        decoded = self._decode(self._values[samples], points)
        if self._order is None:
            return decoded
        return decoded[np.arange(len(decoded))[:, None], self._order[samples]]

    def _places(self, samples: slice) -> np.ndarray:
        """Where each column's shoulders are or, without them, the rest of the body."""
        values = self._values[samples]
        places = coordinates.centre(self._decode(values, skeleton.SHOULDERS))
        lost = np.isnan(places[..., 0])
        places[lost] = coordinates.centre(self._decode(values[lost]))
        return places

    def _scan(self, read: Callable[[slice], np.ndarray]) -> np.ndarray:
        firsts = range(0, len(self._values), _SAMPLES_AT_ONCE)
        return np.concatenate([read(slice(first, first + _SAMPLES_AT_ONCE)) for first in firsts])

    def _bodies_with_a_shoulder(self, joints: Layout) -> np.ndarray:
        """Some of them, from all over the file, as [n, K, C]."""
        columns = [column for column, name in enumerate(joints) if name.endswith("_shoulder")]
        shown = self._scan(lambda part: is_placed(self._values[part, :, columns, :2]))
        samples, people = np.nonzero(shown.any(axis=-1))
        if not len(samples):
            anyone = self._scan(lambda part: is_placed(self._values[part, ..., :2]).sum(axis=-1))
            raise JegalError(_NO_SHOULDER if anyone.any() else "no person was found in it")
        chosen = _spread(len(samples))
        return np.asarray(self._values[samples[chosen], people[chosen]], np.float32)


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _BODIES_SAMPLED)).astype(int)


def _stated_coordinates(samples: Samples, options: Options) -> str | None:
    """A file that names its values is believed, but the user may leave out its depth."""
    if samples.coordinates is None:
        is_3d_layout = options.layout == "smplx" and samples.values.shape[-1] == 3
        return options.coordinates or ("xyz" if is_3d_layout else None)
    if options.coordinates in ("xy", "xyc"):
        return samples.coordinates.replace("z", "")
    return samples.coordinates


def _best_fitting(layouts: list[Layout], values: np.ndarray) -> Layout:
    """The order of body, face and hands in which the hands are at the ends of the arms."""
    sample = values[_spread(len(values))].reshape(-1, *values.shape[2:])

    def misfit(layout: Layout) -> float:
        bodies = Decoder(layout, dimensions=2, confidence_column=None)(sample)
        if not np.diff(bodies[:, skeleton.SHOULDERS], axis=1).any():
            return np.inf
        wrists = bodies[:, skeleton.WRISTS]
        hands = bodies[:, [skeleton.LEFT_HAND.start, skeleton.RIGHT_HAND.start]]
        gaps = np.linalg.norm(wrists - hands, axis=-1)[wrists[..., 2] * hands[..., 2] > 0]
        # An order without hands beats one that would take the face for hands.
        return float(np.median(gaps)) / coordinates.body_size(bodies) if len(gaps) else 0.4

    return min(layouts, key=misfit)
