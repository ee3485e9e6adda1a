"""Watching a recording, to find how far its sound is from its picture."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from jegal.errors import JegalError
from jegal.inference.synchrony import Synchrony
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.sources import one_source
from jegal.recordings.speakers import main_person, possible_speakers
from jegal.recordings.speech import read_samples
from jegal.recordings.tracks import Chunk, Gap, no_person
from jegal.sync.estimate import (
    NULL_FRAMES,
    TOLERANCE_FRAMES,
    Cue,
    Stretch,
    drifting,
    estimate_offset,
)
from jegal.sync.jaw import encode_jaw, encode_openings
from jegal.sync.results import REACH_FRAMES, Evidence, Offset, check_reach

# How long a person is watched at the start, and in a longer recording at the end too.
_START_FRAMES, _END_FRAMES = 120 * FRAME_RATE, 60 * FRAME_RATE
_FEWEST_END_FRAMES = 20 * FRAME_RATE  # a shorter rest is too near the start to have drifted
_AUDIO_CONTEXT_FRAMES = 250


@dataclass
class _Watched:
    gestures: list[Stretch] = field(default_factory=list)
    jaws: list[Stretch] = field(default_factory=list)  # of everyone in view
    others: set[str] = field(default_factory=set)  # who may be the speaker too
    gaps: list[Gap] = field(default_factory=list)

    @property
    def in_view(self) -> int:
        return sum(len(vectors) for _, vectors in self.gestures)

    @property
    def frames(self) -> range:
        stop = max(first + len(vectors) for first, vectors in self.gestures)
        return range(min(first for first, _ in self.gestures), stop)


def find_offset(
    synchrony: Synchrony,
    video: str | Path | np.ndarray,
    audio: str | Path | np.ndarray | None = None,
    reach_frames: int = REACH_FRAMES,
    evidence: Evidence = "all",
    **options: Unpack[ReadingOptions],
) -> Offset:
    """`video` is a file or an array. `audio` replaces its own sound, or the sound beside it."""
    check_reach(reach_frames)
    file = None if isinstance(audio, np.ndarray) else audio
    (source,) = with_options([one_source(video, file)], options)
    array = video if isinstance(video, np.ndarray) else None
    samples = read_samples(audio) if isinstance(audio, np.ndarray) else None
    return source_offset(synchrony, source, reach_frames, evidence, array, samples)


def source_offset(
    synchrony: Synchrony,
    source: Source,
    reach_frames: int,
    evidence: Evidence,
    array: np.ndarray | None = None,
    samples: np.ndarray | None = None,
) -> Offset:
    # A sound that is late may be longer by as much.
    recording = synchrony.visual.open(source, array, samples, slack_frames=2 * reach_frames)
    recording.require_sound()
    margin = synchrony.visual.margin

    def watch_start(person: str | None) -> _Watched:
        return _watch(synchrony, recording, recording.chunks(margin), _START_FRAMES, person)

    def watch_end(person: str | None) -> _Watched:
        chunks = _from_the_end(recording, start.frames.stop, margin)
        return _watch(synchrony, recording, chunks, _END_FRAMES, person)

    start = watch_start(None)
    if not start.gestures:
        raise JegalError(no_person(recording.name, start.gaps))
    people = [start, *map(watch_start, sorted(start.others))]
    offset = _measure(synchrony, recording, people, reach_frames, evidence)
    if offset.frames is None or start.in_view < _START_FRAMES:
        return offset
    # A slow drift, such as 29.97 frames/s taken for 30, shows only over many minutes.
    if (end := watch_end(None)).in_view < _FEWEST_END_FRAMES:
        return offset
    people = [end, *map(watch_end, sorted(end.others))]
    later = _measure(synchrony, recording, people, reach_frames, evidence)
    return _with_end(offset, later, float(np.mean(end.frames) - np.mean(start.frames)))


def _from_the_end(recording: Recording, first: int, margin: int) -> Iterator[Chunk]:
    """The recording after frame `first`, a minute at a time, backwards."""
    length = recording.expected_frames
    if length is None:  # its header does not say
        sound = recording.audio(range(recording.frames.stop))
        length = 0 if sound is None else len(sound) // SAMPLES_PER_FRAME
    for stop in range(min(length, recording.frames.stop), first, -_END_FRAMES):
        frames = range(max(first, stop - _END_FRAMES), stop)
        sound = recording.audio(frames)  # it can end long before the picture does
        if heard := frames[: 0 if sound is None else len(sound) // SAMPLES_PER_FRAME]:
            yield recording.chunk(heard, margin)


def _watch(
    synchrony: Synchrony,
    recording: Recording,
    chunks: Iterable[Chunk],
    wanted_frames: int,
    person: str | None,
) -> _Watched:
    """Encode the gestures of `person`, or else of the main person, until there are enough."""
    watched = _Watched()
    for chunk in chunks:
        watched.gaps += chunk.gaps
        watched.others |= possible_speakers(recording, chunk)
        runs = [(track, run) for track in chunk.tracks if (run := track.within(chunk.frames))]
        own = [(track, run) for track, run in runs if track.person == person]
        for track, turn in own if person else main_person(recording, chunk):
            frames = turn[: wanted_frames - watched.in_view]
            watched.gestures.append((frames.start, synchrony.encode_track(track, frames)))
            # Who speaks cannot be told from a sound that is out of step, so every jaw counts.
            for other, _ in runs:
                if other.video and (shared := other.within(frames)):
                    rows = other.rows(shared)
                    jaw = encode_jaw(other.video.jaw_speeds[rows], other.video.face_found[rows])
                    watched.jaws.append((shared.start, jaw))
            if watched.in_view >= wanted_frames:
                return watched
    return watched


def _measure(
    synchrony: Synchrony,
    recording: Recording,
    people: list[_Watched],
    reach_frames: int,
    evidence: Evidence,
) -> Offset:
    """The first of `people` is the main person."""
    furthest = reach_frames + NULL_FRAMES
    first = max(0, min(each.frames.start for each in people) - furthest - _AUDIO_CONTEXT_FRAMES)
    samples = recording.audio(range(first, max(each.frames.stop for each in people) + furthest))
    if samples is None or not len(samples):
        raise JegalError(f"the sound of {recording.name} is empty, or ends before anyone is seen")
    sound, jaws = synchrony.encode_audio(samples, first), None
    if evidence == "all" and people[0].jaws:
        jaws = Cue(people[0].jaws, encode_openings(samples), first)
    return estimate_offset([Cue(p.gestures, sound, first) for p in people], jaws, reach_frames)


def _with_end(start: Offset, end: Offset, frames_apart: float) -> Offset:
    """The offset of the start holds only if the end has the same."""
    early, late = start.best_guess_frames, end.best_guess_frames
    both = replace(start, watched_frames=start.watched_frames + end.watched_frames)
    if abs(late - early) <= TOLERANCE_FRAMES and not end.drifts:
        return both
    low, high = end.range_frames
    if end.drifts:
        both = replace(both, drifts=True, drift_percent=end.drift_percent)
        reason = f"near the end, {end.reason}"
    elif end.frames is not None or abs(late) > end.searched_frames:
        return drifting(replace(both, confidence=0.0), early, late, frames_apart)
    else:
        reason = f"the start has an offset of {early:+d} frames, but the end does not confirm it"
    spread = min(low, start.range_frames[0]), max(high, start.range_frames[1])
    return replace(both, frames=None, confidence=0.0, range_frames=spread, reason=reason)
