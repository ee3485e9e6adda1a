"""A synthetic body whose place is known at every moment, and files that hold it."""

import json

import numpy as np

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.keypoints.reading import open_motion
from jegal.storage import Location

WIDTH = 200  # of the shoulders, in pixels
ARMS = [11, 12, 13, 14, 15, 16]


def body(times, seed=0):
    """[T, 75, 3] in pixels, gesturing at up to 2.5 Hz."""
    rng = np.random.default_rng(seed)
    sides = np.array([[0.5, 0], [-0.5, 0]])
    points = np.zeros((len(times), 75, 2))
    points[:, skeleton.HEAD] = rng.normal([0, -0.6], 0.05, (11, 2))
    points[:, skeleton.SHOULDERS] = sides
    points[:, 23:33] = np.concatenate([0.6 * sides + [0, y] for y in (1.5, 2.5, 3.5, 3.6, 3.7)])
    rates, phases = rng.uniform(0.5, 2.5, (2, 2)), rng.uniform(0, 6, (2, 2))
    wrists = (
        sides + np.array([0, 1]) + 0.4 * np.sin(2 * np.pi * rates * times[:, None, None] + phases)
    )
    points[:, skeleton.WRISTS] = wrists
    points[:, skeleton.ELBOWS] = 0.3 * wrists + sides + [0, 0.4]
    for side, hand in enumerate([skeleton.LEFT_HAND, skeleton.RIGHT_HAND]):
        points[:, hand] = wrists[:, side, None] + np.vstack([[0, 0], rng.normal(0, 0.1, (20, 2))])
        points[:, 17 + side : 23 : 2] = points[:, hand][:, [17, 5, 2]]
    points = np.dstack([points * WIDTH + [600, 300], np.full((len(times), 75), 0.875)])
    points[:, skeleton.MOUTH] = 0
    return points.astype(np.float32)


def at_rate(rate, seconds=4, seed=0):
    return body(np.arange(round(rate * seconds)) / rate, seed)


def opened(source, **options):
    return open_motion(source if isinstance(source, np.ndarray) else Location.of(source), **options)


def everyone(source, **options):
    motion = opened(source, **options)
    return motion.read(0, motion.frames)


def whole(source, **options):
    return everyone(source, **options)[:, 0]


def table(times, points, joints=ARMS, title="{joint}_{value}", clock="time"):
    values = ["x", "y", "confidence"][: points.shape[-1]]
    titles = [title.format(joint=MEDIAPIPE[j], value=value) for j in joints for value in values]
    rows = np.column_stack([times, points[:, joints].reshape(len(times), -1)])
    lines = [",".join(str(round(cell, 4)) for cell in row) for row in rows.tolist()]
    return "\n".join([",".join([clock, *titles]), *lines]) + "\n"


# Where OpenPose's BODY_25 has MediaPipe's points. Its neck, mid-hip and small toes get the nose.
BODY_25 = [0, 0, 12, 14, 16, 11, 13, 15, 0, 24, 26, 28, 23, 25, 27, 5, 2, 8, 7]
BODY_25 += [31, 0, 29, 32, 0, 30]  # the feet


def write_openpose(folder, frames, video="talk"):
    """`frames` is each frame's list of bodies."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, people in enumerate(frames):
        entries = [
            {
                "pose_keypoints_2d": person[BODY_25].ravel().tolist(),
                "face_keypoints_2d": [7.0, 7.0, 1.0] * 70,
                "hand_left_keypoints_2d": person[skeleton.LEFT_HAND].ravel().tolist(),
                "hand_right_keypoints_2d": person[skeleton.RIGHT_HAND].ravel().tolist(),
            }
            for person in people
        ]
        path = folder / f"{video}_{number:012}_keypoints.json"
        path.write_text(json.dumps({"version": 1.3, "people": entries}))
    return folder


MIXAMO = "mixamorig:{Side}", "Shoulder Arm ForeArm Hand HandIndex1 HandIndex2 HandIndex3", "UpLeg"


def bvh(rig=MIXAMO, yaw=0, frames=8):
    """A T-pose at 50 frames/s, with the left forearm raised and the right upper arm lowered."""
    prefix, arm, hip = rig
    values = [10, 90, -30, 0, 0, yaw]

    def chain(side, names, offsets, turns):
        name = prefix.format(Side=side, side=side.lower(), S=side[0], s=side[0].lower())
        name = name.replace("*", names[0]) if "*" in name else name + names[0]
        values.extend([turns[0], 0, 0])
        x, y = offsets[0]
        sign = 1 if side == "Left" else -1
        inner = f"End Site\n{{\nOFFSET {2 * sign} 0 0\n}}\n"
        if names[1:]:
            inner = chain(side, names[1:], offsets[1:], turns[1:])
        channels = "CHANNELS 3 Zrotation Xrotation Yrotation"
        return f"JOINT {name}\n{{\nOFFSET {sign * x} {y} 0\n{channels}\n{inner}}}\n"

    offsets = [(5, 50), (15, 0), (30, 0), (25, 0), (8, 0), (4, 0), (3, 0)]
    limbs = chain("Left", arm.split(), offsets, [0, 0, 90, 0, 0, 0, 0])
    limbs += chain("Right", arm.split(), offsets, [0, 90, 0, 0, 0, 0, 0])
    limbs += "".join(chain(side, [hip], [(10, 0)], [0]) for side in ("Left", "Right"))
    return (
        "HIERARCHY\nROOT Hips\n{\nOFFSET 0 0 0\n"
        f"CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation\n{limbs}}}\n"
        f"MOTION\nFrames: {frames}\nFrame Time: 0.02\n"
    ) + f"{' '.join(map(str, values))}\n" * frames
