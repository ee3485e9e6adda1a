"""Time tracking against MediaPipe Holistic run twice, and measure what skipping frames costs.

python benchmarks/people.py VIDEO [VIDEO ...] [--frames 200]

Give it videos of one person. Times are CPU time from file to keypoints, so they are per core.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from mediapipe.python.solutions.holistic import Holistic

from jegal.keypoints import skeleton
from jegal.media.clock import FRAME_RATE
from jegal.media.video import read_frames
from jegal.tracking.tracker import PersonTracker

BASELINE, EVERY_FRAME = "Holistic twice", "every frame"
GROUPS = {
    "arms": slice(skeleton.ELBOWS.start, skeleton.WRISTS.stop),
    "hands": slice(skeleton.POSE_POINTS, skeleton.POINTS),
}


def holistic_twice(video: Path) -> np.ndarray:
    """JEGAL's authors run one pass to narrow the crop, and another to place the mask."""
    for _ in range(2):
        with Holistic() as holistic:
            keypoints = [holistic_keypoints(holistic, frame) for frame in read_frames(video)]
    return np.stack(keypoints)


def holistic_keypoints(holistic: Holistic, frame: np.ndarray) -> np.ndarray:
    result, keypoints = holistic.process(frame), np.zeros((skeleton.POINTS, 3))
    if result.pose_landmarks:
        pose = result.pose_landmarks.landmark
        keypoints[: skeleton.POSE_POINTS] = [(point.x, point.y, point.visibility) for point in pose]
    for rows, hand in (
        (skeleton.LEFT_HAND, result.left_hand_landmarks),
        (skeleton.RIGHT_HAND, result.right_hand_landmarks),
    ):
        if hand:
            keypoints[rows] = [(point.x, point.y, 1) for point in hand.landmark]
    return keypoints * (frame.shape[1], frame.shape[0], 1)


def tracked_by(tracker: PersonTracker) -> Callable[[Path], np.ndarray]:
    def keypoints(video: Path) -> np.ndarray:
        # The most prominent person is written last.
        parts = sorted(tracker.track(video).tracks, key=lambda t: np.square(t.heads[:, 2]).sum())
        points = np.zeros((max(part.stop for part in parts), skeleton.POINTS, 3))
        for part in parts:
            points[part.first : part.stop] = part.keypoints
        return points

    return keypoints


@contextmanager
def opening_of(video: Path, frames: int) -> Iterator[Path]:
    """A copy of the start of `video`, not re-encoded, so that decoding costs what it did."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "opening.mp4"
        with av.open(str(video)) as source, av.open(str(path), "w") as copy:
            stream = copy.add_stream_from_template(source.streams.video[0])
            for packet in source.demux(video=0):
                if packet.dts is None or packet.dts * packet.time_base * FRAME_RATE >= frames:
                    break
                packet.stream = stream
                copy.mux(packet)
        yield path


def errors(points: np.ndarray, reference: np.ndarray, group: slice) -> np.ndarray:
    """Distances in percent of the shoulder width, where both see a point."""
    frames = min(len(points), len(reference))
    both = np.stack([points[:frames, group], reference[:frames, group]])
    shoulders = np.diff(reference[:, skeleton.SHOULDERS, :2], axis=1)
    distances = np.linalg.norm(both[0, ..., :2] - both[1, ..., :2], axis=2)
    seen = (both[..., 2] >= skeleton.VISIBLE).all(axis=0)
    return 100 * distances[seen] / np.median(np.linalg.norm(shoulders, axis=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--frames", type=int, default=200, help="from the start of each video")
    arguments = parser.parse_args()
    methods = {
        BASELINE: holistic_twice,
        EVERY_FRAME: tracked_by(PersonTracker(stride=1, crops=True)),
        "hands=True": tracked_by(PersonTracker()),
        "hands=False, crops=True": tracked_by(PersonTracker(hands=False, crops=True)),
    }
    seconds: dict[str, float] = defaultdict(float)
    found = defaultdict(list)
    for video in arguments.videos:
        with opening_of(video, arguments.frames) as path:
            for name, method in methods.items():
                start = time.process_time()
                found[name].append(method(path))
                seconds[name] += time.process_time() - start

    frames = sum(map(len, found[BASELINE]))
    print(f"{frames} frames. Errors are in % of the shoulder width: median / 95th percentile.")
    for name, results in found.items():
        hands = np.concatenate(results)[:, GROUPS["hands"], 2] >= skeleton.VISIBLE
        print(
            f"{name}: {1000 * seconds[name] / frames:.1f} ms a frame,",
            f"{seconds[BASELINE] / seconds[name]:.1f}×, hands found {hands.mean():.0%}",
        )
        for reference in (EVERY_FRAME, BASELINE):
            for label, group in GROUPS.items():
                pairs = zip(results, found[reference], strict=True)
                distances = np.concatenate([errors(*pair, group) for pair in pairs])
                if distances.any():
                    median, high = np.percentile(distances, [50, 95])
                    print(f"    {label} against {reference}: {median:.1f} / {high:.1f}")


if __name__ == "__main__":
    main()
