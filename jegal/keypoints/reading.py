"""Open any source of keypoints or features as one `Motion` at 25 frames/s."""

import logging
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.arrays import read_array
from jegal.keypoints.bodies import Bodies
from jegal.keypoints.bvh import read_bvh
from jegal.keypoints.joint_names import (
    read_joint_names,
    recognise,
    recognise_mapped,
    warn_of_unused,
)
from jegal.keypoints.known_layouts import KNOWN_LAYOUTS, layouts_of, likely_layout
from jegal.keypoints.layouts import MEDIAPIPE, Layout, unnamed
from jegal.keypoints.openpose import frame_files, read_openpose
from jegal.keypoints.options import (
    MAX_RATE,
    MIN_RATE,
    Options,
    parse_coordinates,
    parse_fps,
    parse_frame_size,
    parse_layout,
    parse_up,
)
from jegal.keypoints.resampling import Resampler
from jegal.keypoints.samples import Samples, StatedTrack, StatedTurn
from jegal.keypoints.table import TABLE_SUFFIXES, read_keypoint_table
from jegal.media.clock import FRAME_RATE
from jegal.storage import Location

log = logging.getLogger(__name__)

_FRAMES_AT_ONCE = 500
_DAY = 24 * 3600
_MAX_SECONDS = 7 * _DAY
# A last sample is a stray if it comes this long after the others, and ten times their length.
_STRAY_SECONDS = 60


class Motion:
    """One file's keypoints or features, converted as they are read."""

    def __init__(self, name: str, samples: Samples, options: Options):
        self.name = name
        self.people: int = samples.values.shape[1]
        self.layout: Layout | None = None  # None for features
        self.rate_stated = options.fps is not None or samples.times is not None
        self._values = samples.values
        self._bodies: Bodies | None = None
        self._tracks: list[list[StatedTrack]] = [[] for _ in range(self.people)]  # by column
        for track in sorted(samples.tracks, key=attrgetter("first")):
            self._tracks[track.column].append(track)

        is_plain_array = samples.coordinates is None and options.layout is None
        points = samples.values.shape[2]
        layouts = []
        if samples.values.ndim == 3:
            if options.layout is not None:
                raise JegalError(
                    "it holds features [frames, values], which have no --layout: "
                    "save keypoints as [frames, points, 2 or 3]"
                )
        elif is_plain_array and points == options.unnamed_points:
            self.layout = unnamed(points)
        else:
            self.layout, layouts = MEDIAPIPE, _possible_layouts(samples, options)
        if not self.rate_stated and not is_plain_array:
            raise JegalError("it does not say its frame rate: give --fps, such as 30")
        self._clock = Resampler(_times(name, samples, options.fps))
        self.frames = self._clock.frames
        at = np.round(self._clock.times * FRAME_RATE).astype(int)
        self.turns: list[StatedTurn] = [  # in frames
            turn._replace(first=int(at[turn.first]), stop=int(at[turn.stop - 1]) + 1)
            for turn in samples.turns
        ]
        if layouts:
            self._bodies = Bodies(samples, layouts, options, self._clock)
        self._cuts = self._bodies.cuts if self._bodies else [np.zeros(0, int)] * self.people

    def read(self, first: int, stop: int) -> np.ndarray:
        """Keypoints [T, people, K, 3] or features [T, 1, D], as float32.

        A point is x, y downwards and confidence, or all zeros if it is missing. The range is
        clipped to `frames`.
        """
        first, stop = max(first, 0), min(stop, self.frames)
        shape = self._values.shape[2:] if self.layout is None else (len(self.layout), 3)
        frames = np.empty((max(stop - first, 0), self.people, *shape), np.float32)
        for start in range(first, stop, _FRAMES_AT_ONCE):
            end = min(start + _FRAMES_AT_ONCE, stop)
            with np.errstate(over="ignore", invalid="ignore"):  # such numbers become missing points
                frames[start - first : end - first] = self._frames(start, end)
        return frames

    def cuts(self, person: int, first: int, stop: int) -> list[int]:
        """The frames in the range at which a person's place or size jumps, as at a video's cut."""
        frames = np.unique(self._clock.frames_at(self._cuts[person]))
        return frames[(frames >= max(first, 1)) & (frames < min(stop, self.frames))].tolist()

    def person(self, column: int, frame: int) -> int:
        """Who is in a column, from 0. In a file that states its tracks, people may share one."""
        sample = self._clock.times.searchsorted((frame + 0.5) / FRAME_RATE)
        own = self._tracks[column]
        begun = bisect_left(own, sample, key=attrgetter("first"))
        return own[max(begun - 1, 0)].person if own else column

    def _frames(self, first: int, stop: int) -> np.ndarray:
        if self._clock.changes_nothing:
            return self._samples(slice(first, stop))
        values = self._samples(self._clock.samples_for(first, stop))
        if self.layout is None:
            seen = np.ones(values.shape[:2], bool)
            return self._clock.resample(values, seen, self._cuts[0], first, stop)[0]
        people = []
        for points, cuts in zip(values.swapaxes(0, 1), self._cuts, strict=True):
            smooth, linear = self._clock.resample(points, points[..., 2] != 0, cuts, first, stop)
            smooth[..., 2] = linear[..., 2]  # a confidence must not overshoot
            people.append(smooth)
        return np.stack(people, axis=1)

    def _samples(self, samples: slice) -> np.ndarray:
        if self._bodies is not None:
            return self._bodies.read(samples)
        values = np.array(self._values[samples], np.float32)
        missing = ~np.isfinite(values).all(axis=-1)
        if self.layout is None:
            if missing.any():
                raise JegalError(
                    f"{self.name}: some features are NaN or infinite; fill or cut those frames"
                )
            return values
        values[missing] = 0
        if values.shape[-1] == 2:
            return np.concatenate([values, values.any(axis=-1, keepdims=True)], axis=-1)
        return values[..., [0, 1, -1]]


def open_motion(
    source: Location | np.ndarray,
    *,
    fps: float | str | None = None,
    layout: str | Path | Location | None = None,
    frame_size: tuple[int, int] | str | None = None,
    coordinates: str | None = None,
    up: str | None = None,
    unnamed_points: int | None = None,
) -> Motion:
    """An array, a `.npy` file, a table, a BVH file or an OpenPose folder.

    `unnamed_points` is the number of points of a model or corpus that does not name them. An
    array of that many, given without a layout, is passed through.
    """
    options = Options(
        fps=None if fps is None else parse_fps(fps),
        layout=None if layout is None else parse_layout(layout),
        frame_size=None if frame_size is None else parse_frame_size(frame_size),
        coordinates=None if coordinates is None else parse_coordinates(coordinates),
        up=None if up is None else parse_up(up),
        unnamed_points=unnamed_points,
    )
    name = "the array" if isinstance(source, np.ndarray) else source.name
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # such numbers become missing points
            if isinstance(source, np.ndarray):
                return Motion(name, read_array(source), options)
            return _open_file(source, options, (_version(source), _version(options.layout)))
    except JegalError as error:
        raise JegalError(f"{name}: {error}") from error


def _version(source: Location | str | None) -> object:
    if not isinstance(source, Location):
        return None
    files = frame_files(source) if source.is_folder() else [source.as_file()]
    infos = [file.info() for file in files]
    return hash(frozenset((info.base_name, info.size, info.mtime_ns) for info in infos))


@lru_cache(3)
def _open_file(file: Location, options: Options, _versions: object) -> Motion:
    """The last few are kept, as a long recording is opened again for each of its parts."""
    recogniser = partial(_recognise, layout=options.layout)
    if file.is_folder():
        samples = read_openpose(file)
    elif file.name.lower().endswith(".bvh"):
        samples = read_bvh(file, recogniser)
    elif file.name.lower().endswith(TABLE_SUFFIXES):
        samples = read_keypoint_table(file, recogniser)
    else:
        samples = read_array(file)
    return Motion(file.name, samples, options)


def _recognise(names: Sequence[str], layout: str | Location | None) -> Layout:
    """Our names for the joints of a table or a rig: by their names, or else by their order."""
    rows = read_joint_names(layout) if isinstance(layout, Location) else []
    mapping = [row for row in rows if row[0]]
    joints = recognise_mapped(names, mapping)
    if "left_shoulder" in joints or "right_shoulder" in joints:
        warn_of_unused(mapping, names)
        return joints
    if isinstance(layout, str) and len(fitting := layouts_of(layout, len(names))) == 1:
        return fitting[0]
    if len(rows) == len(names):
        return recognise([name for _, name in rows])
    raise JegalError(
        f"none of its joints ({', '.join(names[:4])[:80]}, ...) is known as a shoulder: give "
        "--layout a file with lines of `their name,our name`, or save the numbers as features, "
        "a .npy array of [frames, values]"
    )


def _possible_layouts(samples: Samples, options: Options) -> list[Layout]:
    if samples.joints is not None:
        return [samples.joints]
    points, layout = samples.values.shape[2], options.layout
    likely = likely_layout(points)
    if isinstance(layout, Location):
        names = [name for _, name in read_joint_names(layout)]
        if len(names) != points:
            raise JegalError(f"it has {points} points, but {layout.name} names {len(names)}")
        return [recognise(names)]
    if layout is not None:
        if not layouts_of(layout, points):
            counts = " or ".join(map(str, sorted(set(map(len, KNOWN_LAYOUTS[layout])))))
            raise JegalError(
                f"it has {points} points, but --layout {layout} has {counts}: "
                f"give --layout {likely or 'a file of joint names'}"
            )
        return layouts_of(layout, points)
    if points in (skeleton.POSE_POINTS, skeleton.POINTS):
        return [MEDIAPIPE[:points]]
    choice = f"probably --layout {likely}" if likely else "give --layout a file of joint names"
    rate = "" if options.fps else ", and give their rate with --fps"
    raise JegalError(f"it has {points} points, whose joints are not known: {choice}{rate}")


def _times(name: str, samples: Samples, fps: float | None) -> np.ndarray:
    """Each sample's time in seconds."""
    if samples.times is None:
        numbers = samples.frame_numbers
        if numbers is None:
            return np.arange(len(samples.values)) / (fps or FRAME_RATE)
        times = (numbers - (numbers[0] == 1)) / (fps or FRAME_RATE)  # some tools count from 1
    else:
        times = _without_rounding(samples.times)
    if times[0] >= _DAY:  # a date, and no place in a recording
        times = times - times[0]
    rate = 1 / np.median(np.diff(times)) if len(times) > 1 else fps or FRAME_RATE
    if not 0.99 * MIN_RATE <= rate <= 1.01 * MAX_RATE:
        raise JegalError(
            f"its times give {rate:.3g} frames/s: a column called time must hold seconds; call "
            "it time_ms for milliseconds, or call it frame and give --fps"
        )
    if not (times[0] >= -_DAY and 0 <= times[-1] <= _MAX_SECONDS):
        raise JegalError(
            f"its times run from {times[0]:g} to {times[-1]:g} s, which is not within a recording"
        )
    if len(times) > 2 and times[-1] - times[-2] > max(_STRAY_SECONDS, 10 * (times[-2] - times[0])):
        raise JegalError(
            f"it has one frame at {times[-1]:g} s, and all others end at {times[-2]:g} s: "
            "correct or remove that one"
        )
    if samples.times is not None and fps and abs(rate / fps - 1) > 0.1:
        log.warning("%s has its own times, at %.3g frames/s, so --fps is not used.", name, rate)
    return times


def _without_rounding(times: np.ndarray) -> np.ndarray:
    """Regular times that were written with two decimals would make the speed flicker."""
    regular = np.linspace(times[0], times[-1], len(times))
    is_rounded = np.abs(times * 100 - np.round(times * 100)).max() < 1e-6
    return regular if is_rounded and np.abs(times - regular).max() < 0.0099 else times
