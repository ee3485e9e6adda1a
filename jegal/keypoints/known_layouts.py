"""The order in which common pose estimators and body models list their points."""

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE, Layout


def _names(text: str) -> Layout:
    """`l:x` and `r:x` are a left and a right joint, and `-` is a point that is not read."""
    text = text.replace("l:", "left_").replace("r:", "right_")
    return tuple("" if name == "-" else name for name in text.split())


def _unread(count: int) -> Layout:
    return ("",) * count


_POSE = MEDIAPIPE[: skeleton.POSE_POINTS]
_LEFT, _RIGHT = MEDIAPIPE[skeleton.LEFT_HAND], MEDIAPIPE[skeleton.RIGHT_HAND]
_HANDS = _LEFT + _RIGHT
_FEET = _names("l:foot_index - l:heel r:foot_index - r:heel")
_COCO = _names(
    "nose l:eye r:eye l:ear r:ear l:shoulder r:shoulder l:elbow r:elbow l:wrist r:wrist "
    "l:hip r:hip l:knee r:knee l:ankle r:ankle"
)
_OPENPOSE_ARMS = _names("nose - r:shoulder r:elbow r:wrist l:shoulder l:elbow l:wrist")
_OPENPOSE_REST = _names("r:hip r:knee r:ankle l:hip l:knee l:ankle r:eye l:eye r:ear l:ear")
OPENPOSE_BODIES = {
    25: _OPENPOSE_ARMS + _unread(1) + _OPENPOSE_REST + _FEET,
    18: _OPENPOSE_ARMS + _OPENPOSE_REST,
}
_SMPL_BODY = _names(
    "- l:hip r:hip - l:knee r:knee - l:ankle r:ankle - l:foot_index r:foot_index - - - - "
    "l:shoulder r:shoulder l:elbow r:elbow l:wrist r:wrist"
)
_SMPL_FINGERS = tuple(
    f"{side}_{finger}_{joint}"
    for side in ("left", "right")
    for finger in ("index", "middle", "pinky", "ring", "thumb")
    for joint in (("cmc", "mcp", "ip") if finger == "thumb" else ("mcp", "pip", "dip"))
)
_SMPLX = _SMPL_BODY + _names("- l:eye r:eye") + _SMPL_FINGERS
_SMPLX_SURFACE = _names(
    "nose - - r:ear l:ear - - l:heel - - r:heel "
    "l:thumb_tip l:index_tip l:middle_tip l:ring_tip l:pinky_tip "
    "r:thumb_tip r:index_tip r:middle_tip r:ring_tip r:pinky_tip"
)

# Tools join body, face and hands in several orders. Of equally long ones, the usual one is first.
KNOWN_LAYOUTS: dict[str, list[Layout]] = {
    "mediapipe": [
        _POSE,
        MEDIAPIPE,
        *(
            layout
            for face in (_unread(468), _unread(478))
            for layout in (
                _POSE + face + _HANDS,
                _POSE + _HANDS + face,
                face + _LEFT + _POSE + _RIGHT,
                face + _POSE + _HANDS,
            )
        ),
    ],
    "coco": [_COCO],
    "wholebody": [_COCO + _FEET + _unread(68) + _HANDS],
    "openpose": [
        body + rest
        for body in OPENPOSE_BODIES.values()
        for rest in ((), _HANDS, _unread(70), _unread(70) + _HANDS, _HANDS + _unread(70))
    ],
    "smplx": [
        _SMPL_BODY,
        _SMPL_BODY + _unread(2),
        _SMPL_BODY + _SMPL_FINGERS,
        _SMPLX,
        *(_SMPLX + _SMPLX_SURFACE + _unread(face) for face in (0, 51, 68)),
    ],
}


def layouts_of(name: str, points: int) -> list[Layout]:
    return [layout for layout in KNOWN_LAYOUTS[name] if len(layout) == points]


def likely_layout(points: int) -> str | None:
    return next((name for name in KNOWN_LAYOUTS if layouts_of(name, points)), None)
