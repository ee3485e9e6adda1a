"""A folder of OpenPose's JSON, with one file for each frame."""

import json
import re

import numpy as np

from jegal.background import concurrently
from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.known_layouts import OPENPOSE_BODIES, layouts_of
from jegal.keypoints.samples import MAX_PEOPLE, Samples
from jegal.storage import Location

# The video's name, then the frame's number.
FRAME_FILE = re.compile(r"(?!\.)(.*?)([0-9]{1,12})_keypoints\.json")


def frame_files(folder: Location) -> list[Location]:
    return [file for file in folder.children() if file.listed and FRAME_FILE.fullmatch(file.name)]


def read_openpose(folder: Location) -> Samples:
    numbered = _numbered_files(folder)
    files = [file for _, file in numbered]
    frames = list(map(_read_frame, files)) if folder.is_local else concurrently(_read_frame, files)
    sizes = {len(person) for people in frames for person in people}
    if not sizes:
        raise JegalError("OpenPose found nobody in any frame")
    if len(sizes) > 1:
        raise JegalError("its files have bodies with different numbers of points")
    (points,) = sizes
    values = np.zeros((len(frames), max(map(len, frames)), points, 3), np.float32)
    for place, people in enumerate(frames):
        if people:
            values[place, : len(people)] = people
    is_known = points - 2 * skeleton.HAND_POINTS in OPENPOSE_BODIES
    return Samples(
        values if is_known else values[:, :, : -2 * skeleton.HAND_POINTS],
        joints=layouts_of("openpose", points)[0] if is_known else None,
        coordinates="xyc",
        frame_numbers=np.array([number for number, _ in numbered], float),
        has_identities=False,
    )


def _numbered_files(folder: Location) -> list[tuple[int, Location]]:
    matches = [match for file in frame_files(folder) if (match := FRAME_FILE.fullmatch(file.name))]
    if not matches:
        raise JegalError("it is a folder without OpenPose's files, NAME_NUMBER_keypoints.json")
    videos = sorted({match[1].rstrip("_") for match in matches})
    if len(videos) > 1:
        raise JegalError(
            f"it holds OpenPose's files of several videos ({videos[0]!r} and {videos[1]!r}): "
            "give each video a folder of its own"
        )
    return sorted({int(match[2]): folder / match[0] for match in matches}.items())


def _read_frame(file: Location) -> list[np.ndarray]:
    """Each person's body and then both hands, as [K, 3]. The face is never read."""
    try:
        people = [_person(entry) for entry in json.loads(decode(file.read_bytes()))["people"]]
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise JegalError(f"{file.name} is not OpenPose's JSON, or is cut off") from error
    if len(people) > MAX_PEOPLE:
        raise JegalError(f"{file.name} lists more than {MAX_PEOPLE} people")
    return [person for person in people if len(person) > 2 * skeleton.HAND_POINTS]


def _person(entry: dict[str, list[float]]) -> np.ndarray:
    version = "_2d" if "pose_keypoints_2d" in entry else ""  # OpenPose 1.2 and earlier
    parts = [np.array(entry[f"pose_keypoints{version}"], np.float32).reshape(-1, 3)]
    for side in ("left", "right"):
        hand = entry.get(f"hand_{side}_keypoints{version}") or [0.0] * 3 * skeleton.HAND_POINTS
        parts.append(np.array(hand, np.float32).reshape(skeleton.HAND_POINTS, 3))
    return np.concatenate(parts)
