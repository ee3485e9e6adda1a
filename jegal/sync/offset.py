"""How far a recording's sound is from its picture, estimated from the gestures alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
from scipy import special

from jegal.errors import JegalError
from jegal.inference.synchrony import Synchrony, agreement
from jegal.media.clock import FRAME_RATE
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.recording import Recording
from jegal.recordings.sources import one_source
from jegal.recordings.speakers import main_person, possible_speakers
from jegal.recordings.speech import read_samples
from jegal.recordings.tracks import Gap, no_person

REACH_FRAMES = 50
MAX_REACH_FRAMES = 750
SURE = 0.99
_ENOUGH_FRAMES = 120 * FRAME_RATE  # of a person in view; more would only take longer
_FEWEST_FRAMES = 2 * FRAME_RATE
_NULL_FRAMES = 200  # shifts beyond the search, which give the null distribution
_PEAK_FRAMES = 10  # shifts this near the peak are left out of the null distribution

EncodedTurn = tuple[int, np.ndarray]  # the first frame, and `Synchrony.encode_track` from there


@dataclass(frozen=True, kw_only=True)
class Offset:
    frames: int | None  # positive if the sound is late; None for "cannot tell"
    confidence: float  # 1 − the chance that unrelated sound would agree as well somewhere
    searched_frames: int  # to each side; less than asked for in a short clip
    watched_frames: int

    @property
    def seconds(self) -> float | None:
        return None if self.frames is None else self.frames / FRAME_RATE


def find_offset(
    synchrony: Synchrony,
    video: str | Path | np.ndarray,
    audio: str | Path | np.ndarray | None = None,
    reach_frames: int = REACH_FRAMES,
    **options: Unpack[ReadingOptions],
) -> Offset:
    """`video` is a file or an array. `audio` replaces its own sound, or the sound beside it."""
    if not 1 <= reach_frames <= MAX_REACH_FRAMES:
        raise JegalError(f"the search reaches 1 to {MAX_REACH_FRAMES} frames, not {reach_frames}")
    file = None if isinstance(audio, np.ndarray) else audio
    (source,) = with_options([one_source(video, file)], options)
    recording = synchrony.visual.open(
        source,
        video if isinstance(video, np.ndarray) else None,
        read_samples(audio) if isinstance(audio, np.ndarray) else None,
        slack_frames=2 * reach_frames,  # a sound that is late may be longer by as much
    )
    recording.require_sound()
    main, people = _encode_person(synchrony, recording)
    candidates = [main, *(_encode_person(synchrony, recording, who)[0] for who in sorted(people))]
    stop = max(first + len(vectors) for turns in candidates for first, vectors in turns)
    samples = recording.audio(range(stop + reach_frames + _NULL_FRAMES))
    if samples is None or not len(samples):
        raise JegalError("the sound is empty")
    audio_vectors = synchrony.encode_audio(samples)
    return _surest([best_offset(turns, audio_vectors, reach_frames) for turns in candidates])


def _encode_person(
    synchrony: Synchrony, recording: Recording, person: str | None = None
) -> tuple[list[EncodedTurn], set[str]]:
    """By default the main person. Also gives the others who may be the speaker in those frames."""
    stretches, people, gaps, wanted = [], set[str](), list[Gap](), _ENOUGH_FRAMES
    for chunk in recording.chunks(synchrony.visual.margin):
        gaps += chunk.gaps
        people |= possible_speakers(recording, chunk)
        runs = ((track, track.within(chunk.frames)) for track in chunk.tracks)
        own = [(track, run) for track, run in runs if run and track.person == person]
        for track, frames in own if person else main_person(recording, chunk):
            stretches.append((frames.start, synchrony.encode_track(track, frames[:wanted])))
            if (wanted := wanted - len(frames)) <= 0:
                return stretches, people
    if not stretches:
        raise JegalError(no_person(recording.name, gaps))
    return stretches, people


def _surest(offsets: list[Offset]) -> Offset:
    """Each person who is tried is one more chance for unrelated sound to fit."""
    best = max(offsets, key=lambda offset: offset.confidence)
    tries = sum(offset.watched_frames >= _FEWEST_FRAMES for offset in offsets)
    confidence = best.confidence ** max(tries, 1)
    return replace(best, confidence=confidence, frames=best.frames if confidence >= SURE else None)


def best_offset(
    stretches: Iterable[EncodedTurn], audio_vectors: np.ndarray, reach_frames: int
) -> Offset:
    stretches = list(stretches)
    in_view = sum(len(motion_vectors) for _, motion_vectors in stretches)
    usable = min(in_view, len(audio_vectors))
    reach = min(reach_frames, usable // 4)
    facts = {"searched_frames": reach, "watched_frames": in_view}
    if usable < _FEWEST_FRAMES:
        return Offset(frames=None, confidence=0.0, **facts)
    furthest = min(reach + _NULL_FRAMES, 3 * usable // 4)
    shifts = np.arange(-furthest, furthest + 1)
    scores = np.ma.masked_invalid(
        np.concatenate(
            [agreement(m, audio_vectors, shifts.tolist(), first) for first, m in stretches]
        )
    )
    # A sum over fewer frames varies less, so each shift is scaled by its own count.
    sums = (scores - scores.mean(1)[:, None]).sum(0).filled(0)
    curve = sums / np.sqrt(scores.count(0).clip(min=1))
    peak = int(np.where(abs(shifts) <= reach, curve, -np.inf).argmax())
    null = curve[abs(shifts - shifts[peak]) > _PEAK_FRAMES]
    confidence = _confidence(curve[peak], null, 2 * reach + 1)
    if curve.max() > curve[peak]:  # the best fit lies outside the search
        confidence = 0.0
    frames = int(shifts[peak]) if confidence >= SURE else None
    return Offset(frames=frames, confidence=confidence, **facts)


def _confidence(peak: float, null: np.ndarray, searched: int) -> float:
    """The chance that a curve like `null` stays under `peak` for `searched` shifts."""
    # With still hands or silence the curve is only rounding error, so bound its deviation.
    deviation = max(null.std(), 1e-2)
    pace = max(np.diff(null).std() / deviation, 0.1)  # the share of independent shifts
    height, freedom = (peak - null.mean()) / deviation, len(null) * pace / 2
    # Rice's rate of upward crossings, for a deviation that is itself an estimate.
    rate = pace / (2 * np.pi) * (1 + height**2 / freedom) ** ((1 - freedom) / 2)
    return float(special.stdtr(freedom, height) * np.exp(-searched * rate))
