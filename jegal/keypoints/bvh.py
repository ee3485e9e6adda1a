"""BVH motion capture: a skeleton, and its joints' rotations in each frame."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.keypoints.options import MAX_RATE, MIN_RATE
from jegal.keypoints.samples import Recogniser, Samples
from jegal.storage import Location

_MOTION = re.compile(r"MOTION\s+Frames\s*:\s*(\d{1,12})\s+Frame\s+Time\s*:(.*)", re.IGNORECASE)
_CHANNEL = re.compile(r"[xyz](?:position|rotation)")
_FRAMES_AT_ONCE = 4096
_MAX_DEPTH = 100


@dataclass
class _Joint:
    name: str
    parent: int | None
    offset: np.ndarray | None = None
    channels: dict[int, str] = field(default_factory=dict)  # by their column in a frame


def read_bvh(file: Location, recognise: Recogniser) -> Samples:
    text = decode(file.read_bytes())
    motion = _MOTION.search(text)
    if not motion:
        raise JegalError("it is not a BVH file, or is cut off: it has no Frames and Frame Time")
    joints, stated = _skeleton(text[: motion.start()]), int(motion[1])
    lines = [line for line in text[motion.end() :].split("\n") if line.strip()]
    # Some programs miscount by one, and those that record live may leave the count at 0.
    if not lines or len(lines) < stated - 1:
        raise JegalError(f"it is cut off, with {len(lines)} of its {stated} frames")
    if stated and len(lines) > stated + 1:
        raise JegalError(f"it says Frames: {stated}, but has {len(lines)}: correct one of them")
    rate = _rate(motion[2].strip())
    layout = recognise([joint.name for joint in joints])
    wanted = [place for place, name in enumerate(layout) if name]
    channels = sum(len(joint.channels) for joint in joints)
    positions = [
        _positions(joints, wanted, _numbers(lines[first : first + _FRAMES_AT_ONCE], channels))
        for first in range(0, len(lines), _FRAMES_AT_ONCE)
    ]
    return Samples(
        np.concatenate(positions)[:, None],
        joints=tuple(layout[place] for place in wanted),
        coordinates="xyz",
        times=np.arange(len(lines)) / rate,
        usual_up="y",
    )


def _skeleton(header: str) -> list[_Joint]:
    """The joints in the file's order, so parents come first. The end of NAME is NAME_end."""
    joints: list[_Joint] = []
    path: list[int] = []  # from the root to the joint whose braces are open
    columns, needs_brace = 0, False
    for number, line in enumerate(header.split("\n"), start=1):
        for statement in filter(str.strip, re.split("([{}])", line)):
            keyword, *words = statement.split()
            joint = joints[path[-1]] if path else None
            if needs_brace != (keyword == "{") or len(path) > _MAX_DEPTH:
                raise _damaged(number, statement)
            needs_brace = keyword in ("ROOT", "JOINT", "End")
            if keyword == "{":
                path.append(len(joints) - 1)
            elif keyword == "ROOT" and words and not joints:
                joints.append(_Joint("_".join(words), None))
            elif keyword in ("JOINT", "End") and words and joint and joint.offset is not None:
                name = "_".join(words) if keyword == "JOINT" else f"{joint.name}_end"
                joints.append(_Joint(name, path[-1]))
            elif keyword == "OFFSET" and joint and len(offset := _finite(words)) == 3:
                joint.offset = np.array(offset, np.float32)
            elif keyword == "CHANNELS" and joint and not joint.channels and _are_channels(words):
                joint.channels = dict(enumerate(map(str.lower, words[1:]), start=columns))
                columns += len(joint.channels)
            elif keyword == "}" and joint and joint.offset is not None:
                path.pop()
            elif keyword != "HIERARCHY":
                raise _damaged(number, statement)
    if path or needs_brace or not joints:
        raise JegalError("its skeleton is damaged: it has no ROOT, or a brace is not closed")
    return joints


def _damaged(line: int, statement: str) -> JegalError:
    return JegalError(f"its skeleton is damaged at line {line}: {statement.strip()[:80]!r}")


def _finite(words: list[str]) -> list[float]:
    """Their values, or none if one of them is not a finite number."""
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def _are_channels(words: list[str]) -> bool:
    """Whether they are a count, and that many channels."""
    names = [word.lower() for word in words[1:]]
    return words[:1] == [str(len(names))] and all(map(_CHANNEL.fullmatch, names))


def _rate(written: str) -> float:
    """A Frame Time of 0.0083 means 120 frames/s. As written, it would drift by 14 s in an hour."""
    (seconds,) = _finite([written]) or [0.0]
    if not 1 / MAX_RATE <= seconds <= 1 / MIN_RATE:
        raise JegalError(f"its Frame Time is {written[:40]!r}, which is no frame's seconds")
    decimals = len(written.partition(".")[2])
    usual = [rate for rate in (24, 25, 30, 50, 60, 90, 100, 120, 240) if decimals >= 3]
    rates = (*usual, round(1 / seconds))
    return next((r for r in rates if abs(1 / r - seconds) < 0.7 * 0.1**decimals), 1 / seconds)


def _numbers(lines: list[str], channels: int) -> np.ndarray:
    problem = JegalError(f"it is damaged or cut off: each frame must hold {channels} numbers")
    try:
        numbers = np.loadtxt(lines, np.float32, comments=None, ndmin=2)
    except ValueError as error:
        raise problem from error
    if numbers.shape[1] != channels:
        raise problem
    return numbers


def _positions(joints: list[_Joint], wanted: list[int], frames: np.ndarray) -> np.ndarray:
    """Forward kinematics, from channels [T, C] to the points [T, K, 3] of the `wanted` joints."""
    world = np.repeat(np.eye(3, dtype=np.float32)[:, None], len(frames), axis=1)
    poses: dict[int | None, tuple[np.ndarray, np.ndarray]] = {
        None: (np.zeros((len(frames), 3), np.float32), world)
    }

    def pose(place: int | None) -> tuple[np.ndarray, np.ndarray]:
        """A joint's position [T, 3], and its own axes [3, T, 3]."""
        if place is None or place in poses:
            return poses[place]
        joint = joints[place]
        origin, parent_axes = pose(joint.parent)
        offset, axes = np.full((len(frames), 3), joint.offset), parent_axes.copy()
        for column, channel in joint.channels.items():
            axis, values = "xyz".index(channel[0]), frames[:, column]
            if channel.endswith("position"):
                offset[:, axis] = values
                continue
            cos, sin = np.cos(np.radians(values))[:, None], np.sin(np.radians(values))[:, None]
            a, b = (axis + 1) % 3, (axis + 2) % 3
            axes[a], axes[b] = cos * axes[a] + sin * axes[b], cos * axes[b] - sin * axes[a]
        poses[place] = origin + np.einsum("ta,atc->tc", offset, parent_axes), axes
        return poses[place]

    points = np.empty((len(frames), len(wanted), 3), np.float32)
    for column, place in enumerate(wanted):
        points[:, column] = pose(place)[0]
    poses.clear()  # `pose` refers to itself, so they would wait for the garbage collector
    return points
