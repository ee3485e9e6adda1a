"""Recognise joints under the names that pose estimators, rigs and users give them."""

import logging
import re
from collections.abc import Sequence
from difflib import get_close_matches

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE, Layout
from jegal.storage import Location
from jegal.tables import DELIMITERS, split_rows

log = logging.getLogger(__name__)

_MAX_FILE_BYTES = 2**20
_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_FILLERS = {"b", "f", "m", "def", "mixamorig", "pose", "body", "landmark", "joint", "jnt", "finger"}
_RIG_PREFIX = re.compile(r"^(?:.*[:|]|(?:bip|character|cc_base|mixamorig)\d*)", re.IGNORECASE)
_HEADINGS = {"name", "names", "joint", "joints", "keypoint", "keypoints", "joint name", "x"}

# A rig names each bone, and the bone starts at the joint.
_UPPER_ARM = ["upperarm", "uparm", "arm", "humerus"]
_FINGERS = {
    "thumb": ("thumb", "first"),
    "index": ("index", "fore", "forefinger", "indexfinger", "second"),
    "middle": ("middle", "mid", "middlefinger", "third"),
    "ring": ("ring", "ringfinger", "fourth"),
    "pinky": ("pinky", "pinkie", "little", "pinkyfinger", "fifth"),
}
_KNUCKLES = [
    ("1", "proximal"),
    ("2", "intermediate"),
    ("3", "distal"),
    ("4", "3end", "distalend", "dpend"),
]
_XSENS_BONES = {"thumb": ("mc", "pp", "dp", "tip"), "finger": ("pp", "mp", "dp", "tip")}


def _spellings() -> dict[str, list[str]]:
    """Each joint of one side, and its spellings without the side, the surest first."""
    spellings = {
        "shoulder": ["shoulder", "shldr", "sho", *_UPPER_ARM],
        "elbow": ["elbow", "elb", "forearm", "lowerarm", "lowarm", "radius"],
        "wrist": ["wrist", "wri", "hand"],
        "hip": ["upleg", "upperleg", "thigh", "femur", "hip"],
        "knee": ["knee", "lowerleg", "lowleg", "shin", "calf", "tibia", "leg"],
        "ankle": ["ankle", "foot"],
        "foot_index": ["footindex", "bigtoe", "toebase", "toe", "toes"],
        "hand_wrist": ["handwrist", "handroot", "hand0"],
        **{joint: [joint] for joint in ("eye", "ear", "heel", "pinky", "index", "thumb")},
        **{f"eye_{corner}": [f"eye{corner}"] for corner in ("inner", "outer")},
    }
    for number, name in enumerate(MEDIAPIPE[skeleton.LEFT_HAND][1:]):
        _, finger, knuckle = name.split("_")
        bone = _XSENS_BONES.get(finger, _XSENS_BONES["finger"])[number % 4]
        spellings[f"{finger}_{knuckle}"] = [
            *(
                f"{hand}{word}{ending}"
                for ending in (knuckle, *_KNUCKLES[number % 4], bone)
                for word in _FINGERS[finger]
                for hand in ("", "hand")
            ),
            f"hand{number + 1}",
        ]
    return spellings


_SPELLINGS = _spellings()
_PARTS = {part for spellings in _SPELLINGS.values() for part in spellings}


def split_words(name: str) -> list[str]:
    """`LeftHandIndex01` becomes left, hand, index, 1."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name[:200])
    return [word.lower().lstrip("0") or "0" for word in words]


def recognise(names: Sequence[str]) -> Layout:
    """Our name for each of these joints, or an empty one where it is not among MEDIAPIPE's."""
    places: dict[tuple[str, str], int] = {}
    for place, name in enumerate(names):
        places.setdefault(_side_and_part(name), place)
    layout = [""] * len(names)
    if ("", "nose") in places:
        layout[places["", "nose"]] = "nose"
    for side in ("left", "right"):
        spellings = _SPELLINGS
        if (side, "elbow") not in places:  # among bones, "shoulder" is the collar bone
            spellings = spellings | {"shoulder": _UPPER_ARM + spellings["shoulder"]}
        for joint, parts in spellings.items():
            if part := next((part for part in parts if (side, part) in places), None):
                layout[places[side, part]] = f"{side}_{joint}"
    return tuple(layout)


def _side_and_part(name: str) -> tuple[str, str]:
    words = [word for word in split_words(_RIG_PREFIX.sub("", name)) if word not in _FILLERS]
    for place, word in enumerate(words):
        if word in _SIDES:
            return _SIDES[word], "".join(words[:place] + words[place + 1 :])
    joined = "".join(words)
    for mark, side in _SIDES.items():
        for part in (joined.removeprefix(mark), joined.removesuffix(mark)):
            if part != joined and part in _PARTS and joined not in _PARTS:
                return side, part
    return "", joined


def read_joint_names(file: Location) -> list[tuple[str, str]]:
    """The rows of a user's file as (their name, our name). A row of one name has no `their`."""
    try:
        if file.as_file().info().size > _MAX_FILE_BYTES:
            raise JegalError("it is too large for a list of joint names")
        text = decode(file.read_bytes())
        delimiter = max(DELIMITERS, key=text.count)
        rows = [[cell for cell in cells if cell] for _, cells in split_rows(text, delimiter)]
    except JegalError as error:
        raise JegalError(f"the layout {file.name}: {error}") from error
    rows = [row for row in rows if not row[0].startswith(("#", "sep="))]
    if len(rows) == 1 and len(rows[0]) > 2:
        rows = [[name] for name in rows[0]]
    if rows and rows[0][-1].lower() in _HEADINGS:
        rows = rows[1:]
    if not rows or max(map(len, rows)) > 2:
        raise JegalError(
            f"the layout {file.name}: each line must hold a joint's name, or `their name,our name`"
        )
    _warn_of_misspellings([row[-1] for row in rows], file)
    return [(row[0] if len(row) == 2 else "", row[-1]) for row in rows]


def _warn_of_misspellings(names: list[str], file: Location) -> None:
    layout = recognise(names)
    absent = [joint for joint in MEDIAPIPE if joint not in layout and "mouth" not in joint]
    for name in {name for name, joint in zip(names, layout, strict=True) if not joint}:
        for meant in get_close_matches("_".join(split_words(name)), absent, n=1, cutoff=0.86):
            log.warning("%s: the joint %r is not read. Is it meant as %r?", file.name, name, meant)


def recognise_mapped(names: Sequence[str], mapping: list[tuple[str, str]]) -> Layout:
    """As `recognise`, but what the user mapped comes first."""
    ours = recognise([our for _, our in mapping])
    mapped = {_plain(their): joint for (their, _), joint in zip(mapping, ours, strict=True)}
    taken = {mapped.get(_plain(name)) for name in names}
    return tuple(
        mapped.get(_plain(name), "" if joint in taken else joint)
        for name, joint in zip(names, recognise(names), strict=True)
    )


def warn_of_unused(mapping: list[tuple[str, str]], names: Sequence[str]) -> None:
    """A joint whose line is misspelt, or the wrong way round, would be left out unnoticed."""
    present = set(map(_plain, names))
    absent = (row for row in mapping if _plain(row[0]) not in present)
    if unused := [row[0] for row in absent if any(recognise(row))]:
        listed = ", ".join(repr(name[:40]) for name in unused[:4])
        log.warning("The layout maps joints that the keypoints do not have: %s.", listed)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
