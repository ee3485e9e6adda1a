"""`jegal sync`'s estimator on real tracks whose sound is moved, stretched or another track's."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import resample_poly

from jegal.corpus.reading import Corpus
from jegal.corpus.track import Track
from jegal.corpus.track_data import TrackReader
from jegal.inference.synchrony import Synchrony
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.sync.estimate import Cue, estimate_offset
from jegal.sync.jaw import encode_jaw, encode_openings
from jegal.sync.results import REACH_FRAMES, Offset
from jegal.tracking.tracker import PersonTracker

MINUTE_FRAMES = 60 * FRAME_RATE


class Talk(NamedTuple):
    gestures: np.ndarray
    jaw: np.ndarray | None
    audio: np.ndarray


def read_talks(
    synchrony: Synchrony, corpus: Corpus, tracks: Sequence[Track], videos: Path | None, cache: Path
) -> list[Talk]:
    """The tracks of 10 s or more. A corpus stores no jaw, so that is tracked in the `videos`."""
    talks = []
    for track in (track for track in tracks if track.frames >= 10 * FRAME_RATE):
        keypoints, audio, _ = TrackReader(corpus.root).track(track)
        jaw = _jaw(videos / track.video, track, keypoints, cache) if videos else None
        whole = np.resize(audio, track.frames * SAMPLES_PER_FRAME)
        talks.append(Talk(synchrony.encode_motion(keypoints), jaw, whole))
    return talks


def try_shifts(synchrony: Synchrony, talks: list[Talk]) -> Counter:
    """Each talk with its sound moved by up to a second, and with another talk's sound."""
    rng, counts = np.random.default_rng(0), Counter()
    for index, talk in enumerate(talks):
        late = int(rng.integers(-25, 26))
        found = _estimate(synchrony, talk, np.roll(talk.audio, late * SAMPLES_PER_FRAME))
        unrelated = np.resize(talks[index - len(talks) // 2].audio, len(talk.audio))
        other = _estimate(synchrony, talk, unrelated)
        error, (low, high) = abs(found.best_guess_frames - late), found.range_frames
        answered = found.frames is not None
        counts.update(
            {
                "tracks": 1,
                "answers": answered,
                "answers within 1": answered and error <= 1,
                "answers within 3": answered and error <= 3,
                "best guesses within 3": error <= 3,
                "ranges that hold the truth": low <= late <= high,
                "ranges of at most 9 frames": high - low < 9,
                "said to drift": found.drifts,
                "answers or drifts with other sound": other.frames is not None or other.drifts,
            }
        )
    return counts


def try_drifts(synchrony: Synchrony, talks: list[Talk]) -> Counter:
    """Minutes that are joined from one host's talks, with the sound 1% slow, 1% fast and as is."""
    counts = Counter()
    joined = [
        None if each[0] is None else np.concatenate(each) for each in zip(*talks, strict=True)
    ]
    gestures, jaw, audio = joined
    for first in range(0, len(gestures) - MINUTE_FRAMES + 1, MINUTE_FRAMES):
        rows = slice(first, first + MINUTE_FRAMES)
        sound = audio[rows.start * SAMPLES_PER_FRAME : rows.stop * SAMPLES_PER_FRAME]
        minute = Talk(gestures[rows], None if jaw is None else jaw[rows], sound)
        found = _estimate(synchrony, minute, sound)
        counts["steady minutes"] += 1
        counts["steady minutes within 3"] += found.frames is not None and abs(found.frames) <= 3
        counts["steady minutes said to drift"] += found.drifts
        for percent in (-1, 1):
            stretched = resample_poly(sound.astype(float), 100 + percent, 100).clip(-32768, 32767)
            found = _estimate(synchrony, minute, stretched.astype(np.int16))
            counts["drifting minutes"] += 1
            counts["drifts found"] += found.drifts
            counts["drifts within 0.3"] += abs((found.drift_percent or 0) - percent) <= 0.3
            counts["drifts taken for an offset"] += found.frames is not None
    return counts


def _estimate(synchrony: Synchrony, talk: Talk, audio: np.ndarray) -> Offset:
    gestures = Cue([(0, talk.gestures)], synchrony.encode_audio(audio))
    jaws = None if talk.jaw is None else Cue([(0, talk.jaw)], encode_openings(audio))
    return estimate_offset([gestures], jaws, REACH_FRAMES)


def _jaw(video: Path, track: Track, keypoints: np.ndarray, cache: Path) -> np.ndarray:
    file = cache / f"{video.name}-{track.first}.npz"
    if not file.exists():
        stop = track.first + track.frames
        # The hands change neither the pose nor the jaw.
        found = PersonTracker(hands=False, stride=2).tracks(video, track.first, stop)
        whole = [each for each in found if each.stop - each.first == track.frames]
        own = min(whole, key=lambda each: abs(each.keypoints[0, 0] - keypoints[0, 0]).sum())
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(file, speeds=own.jaw_speeds, face_found=own.face_found)
    return encode_jaw(**np.load(file))
