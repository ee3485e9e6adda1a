"""Measure how much of a lone speaker's footage is kept, and how often a voice goes astray.

python benchmarks/people_speech.py VIDEO [VIDEO ...]

Give it videos of one person talking. For the second figure, each speaker is put beside each of the
others, who talks just as much but is not heard.
"""

import argparse
from itertools import permutations
from pathlib import Path

import numpy as np

from jegal.keypoints.activity import active_spans
from jegal.media.audio import read_audio
from jegal.media.video import read_frames
from jegal.settings import PreprocessSettings
from jegal.tracking.active_speaker import speaking_parts
from jegal.tracking.track import VideoTrack
from jegal.tracking.tracker import PersonTracker

PAIRED_FRAMES = 200


def length(tracks: list[VideoTrack]) -> int:
    return sum(track.stop - track.first for track in tracks)


def attributed_frames(speaker: VideoTrack, other: VideoTrack, audio: np.ndarray) -> tuple[int, int]:
    """The frames that go to the right person, and to the wrong one."""
    parts, _ = speaking_parts([speaker, other], audio, 0, None)
    right = length([part for part in parts if np.shares_memory(part.heads, speaker.heads)])
    return right, length(parts) - right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    tracker, counts, openings = PersonTracker(hands=False), [], []
    for video in parser.parse_args().videos:
        tracks, audio = tracker.tracks(video), read_audio(video)
        if audio is None:
            parser.error(f"{video} has no sound")
        parts, _ = speaking_parts(tracks, audio, 0, None)
        spans = [
            span
            for part in parts
            for span in active_spans(part.keypoints, PreprocessSettings().min_activity)
        ]
        frames, active = sum(1 for _ in read_frames(video)), sum(b - a for a, b in spans)
        counts.append((frames, length(parts), active))
        print(f"{video.name}: {len(tracks)} tracks, {active} of {frames} frames kept")
        if parts and parts[0].first == 0 and parts[0].stop >= PAIRED_FRAMES:
            openings.append((parts[0].part(0, PAIRED_FRAMES), audio))

    frames, attributed, active = np.sum(counts, axis=0)
    print(f"Of {frames} frames: {attributed / frames:.1%} attributed, {active / frames:.1%} kept")
    pairs = [attributed_frames(a, b, audio) for (a, audio), (b, _) in permutations(openings, 2)]
    if pairs:
        right, wrong = np.mean(pairs, axis=0) / PAIRED_FRAMES
        print(f"In {len(pairs)} pairs: {right:.1%} to the speaker, {wrong:.1%} to the other")


if __name__ == "__main__":
    main()
