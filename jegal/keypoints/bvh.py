"""BVH motion capture: a skeleton, and its joints' rotations in each frame."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import bvhio
import numpy as np

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.keypoints.options import MAX_RATE, MIN_RATE
from jegal.keypoints.samples import Recogniser, Samples
from jegal.storage import Location

_FRAME_TIME = re.compile(r"^[ \t]*Frame[ \t]+Time[ \t]*:(.*)$", re.MULTILINE | re.IGNORECASE)
_JOINT_LINE = re.compile(r"^[ \t]*(ROOT|JOINT)[ \t]+(.*)$", re.MULTILINE)
_CHANNEL = re.compile(r"[xyz](?:position|rotation)")
_FRAMES_AT_ONCE = 4096


def read_bvh(file: Location, recognise: Recogniser) -> Samples:
    text = decode(file.read_bytes())
    frame_time = _FRAME_TIME.search(text)
    if not frame_time:
        raise JegalError("it is not a BVH file, or is cut off: it has no Frame Time")
    header = _read_header(f"{text[: frame_time.start()]}Frame Time: {frame_time[1]}\n")
    joints = list(_walk(header.Root))
    lines = [line for line in text[frame_time.end() :].split("\n") if line.strip()]
    if not lines or len(lines) < header.FrameCount - 1:  # some programs count one too many
        raise JegalError(f"it is cut off, with {len(lines)} of its {header.FrameCount} frames")
    if not 1 / MAX_RATE <= header.FrameTime <= 1 / MIN_RATE:
        raise JegalError(f"its Frame Time is {header.FrameTime:g}, which is no frame's seconds")
    layout = recognise([name for joint in joints for name in _names(joint)])
    wanted = [place for place, name in enumerate(layout) if name]
    channels = sum(len(joint.Channels) for joint in joints)
    positions = [
        _positions(header.Root, _numbers(lines[first : first + _FRAMES_AT_ONCE], channels))[
            :, None, wanted
        ]
        for first in range(0, len(lines), _FRAMES_AT_ONCE)
    ]
    return Samples(
        np.concatenate(positions),
        joints=tuple(layout[place] for place in wanted),
        coordinates="xyz",
        times=np.arange(len(lines)) / _rate(header.FrameTime, frame_time[1]),
        usual_up="y",
    )


def _read_header(header: str) -> bvhio.BvhContainer:
    """Only the header goes to bvhio, which would make an object of each joint in each frame."""
    # It cuts a name at its first space, and opens files in the system's encoding.
    header = _JOINT_LINE.sub(lambda line: f"{line[1]} {'_'.join(line[2].split())}", header)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "header.bvh")
        path.write_bytes(header.replace("{", "\n{\n").encode("ascii", "replace"))
        try:
            return bvhio.readAsBvh(str(path), loadKeyFrames=False)
        except (SyntaxError, IndexError, TypeError, ValueError, RecursionError) as error:
            raise JegalError(f"its skeleton is damaged: {str(error.args[0])[:100]}") from error


def _rate(frame_time: float, written: str) -> float:
    """0.0083 means 120 frames/s. Taken as written, it would drift by 14 s in an hour."""
    decimals = len(written.strip().partition(".")[2])
    whole = round(1 / frame_time)
    usual = [rate for rate in (24, 25, 30, 50, 60, 90, 100, 120, 240) if decimals >= 3]
    fitting = (rate for rate in (*usual, whole) if abs(1 / rate - frame_time) < 0.7 * 0.1**decimals)
    return next(fitting, 1 / frame_time)


def _walk(joint: bvhio.BvhJoint) -> Iterator[bvhio.BvhJoint]:
    if odd := [channel for channel in joint.Channels if not _CHANNEL.fullmatch(channel.lower())]:
        raise JegalError(f"its joint {joint.Name[:40]} has the unknown channel {odd[0][:40]!r}")
    yield joint
    for child in joint.Children:
        yield from _walk(child)


def _names(joint: bvhio.BvhJoint) -> list[str]:
    return [joint.Name] if joint.Children else [joint.Name, f"{joint.Name}_end"]


def _numbers(lines: list[str], channels: int) -> np.ndarray:
    problem = JegalError(f"it is damaged or cut off: each frame must hold {channels} numbers")
    try:
        numbers = np.loadtxt(lines, np.float32, comments=None, ndmin=2)
    except ValueError as error:
        raise problem from error
    if numbers.shape[1] != channels:
        raise problem
    return numbers


def _positions(root: bvhio.BvhJoint, frames: np.ndarray) -> np.ndarray:
    """Forward kinematics, from channels [T, C] to points [T, K, 3] in the order of `_names`."""
    columns = iter(frames.T)
    points = []

    def place(joint: bvhio.BvhJoint, origin: np.ndarray, parent_axes: np.ndarray) -> None:
        offset = np.tile(np.array(joint.Offset, np.float32), (len(frames), 1))
        axes = parent_axes.copy()  # [3 local axes, T, 3]
        for channel in joint.Channels:
            axis, values = "xyz".index(channel[0].lower()), next(columns)
            if channel.lower().endswith("position"):
                offset[:, axis] = values
                continue
            cos, sin = np.cos(np.radians(values))[:, None], np.sin(np.radians(values))[:, None]
            a, b = (axis + 1) % 3, (axis + 2) % 3
            axes[a], axes[b] = cos * axes[a] + sin * axes[b], cos * axes[b] - sin * axes[a]
        position = origin + np.einsum("ta,atc->tc", offset, parent_axes)
        points.append(position)
        for child in joint.Children:
            place(child, position, axes)
        if not joint.Children:
            points.append(position + np.tensordot(np.array(joint.EndSite, np.float32), axes, 1))

    world = np.repeat(np.eye(3, dtype=np.float32)[:, None], len(frames), axis=1)
    place(root, np.zeros((len(frames), 3), np.float32), world)
    return np.stack(points, axis=1)
