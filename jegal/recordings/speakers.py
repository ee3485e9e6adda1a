"""Attribute each frame's speech to a person track, or to nobody if that is unclear."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jegal.keypoints import skeleton
from jegal.keypoints.activity import true_runs
from jegal.keypoints.layouts import is_named
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.tracks import Chunk, Gap, PersonTrack
from jegal.tracking.active_speaker import NO_SOUND, UNCLEAR, speaking_parts

NO_FACES = (
    "several people, and keypoints do not show who speaks: list the file in a manifest, with "
    "the columns face_x, face_y and frame_size"
)
_MAX_FACE_DISTANCE = 1.5  # in shoulder widths, from the position that a manifest gives

Turn = tuple[PersonTrack, range]


class Speakers(NamedTuple):
    turns: list[Turn]  # in order of time
    unclear: list[Gap]  # someone is in view, and nobody is plainly the speaker
    # The parts of `unclear` in which no face can be read, so that gestures may decide.
    faceless: list[range]


def find_speakers(chunk: Chunk, audio: np.ndarray | None, source: Source) -> Speakers:
    """Within `chunk.frames`, with which `audio` starts."""
    tracks = [track for track in chunk.tracks if track.within(chunk.frames)]
    if source.face is None and any(track.turns is not None for track in tracks):
        return _as_stated(tracks, chunk.frames)
    if not any(track.video for track in tracks):
        return _without_faces(tracks, chunk.frames, source)
    filmed = {
        track: track.video.part(frames.start, frames.stop)
        for track in tracks
        if track.video and (frames := track.within(chunk.frames))
    }
    parts, unclear = speaking_parts(list(filmed.values()), audio, chunk.frames.start, source.face)
    turns = [
        (track, range(part.first, part.stop))
        for part in parts
        for track, whole in filmed.items()
        if np.may_share_memory(whole.heads, part.heads)
    ]
    hidden = [track for track, whole in filmed.items() if whole.face_found.mean() < 0.5]
    faceless = [
        range(first, stop)
        for first, stop, reason in unclear
        if reason == NO_SOUND
        or (reason == UNCLEAR and any(track.within(range(first, stop)) for track in hidden))
    ]
    return Speakers(turns, unclear, faceless)


def main_person(recording: Recording, chunk: Chunk) -> list[Turn]:
    """One person for each frame: the speaker, or else whoever is largest and longest in view."""
    choice = len(chunk.tracks) > 1 and any(track.video for track in chunk.tracks)
    audio = recording.audio(chunk.frames) if choice else None
    speakers = find_speakers(chunk, audio, recording.source)
    chosen = [
        (max(present, key=lambda track: _prominence(track, range(first, stop))), frames)
        for first, stop, _ in speakers.unclear
        for frames, present in _company(chunk.tracks, range(first, stop))
    ]
    if recording.source.face is None and any(track.turns is not None for track in chunk.tracks):
        chosen = _stated_turns(chunk.tracks, chunk.frames, speaks=False) or chosen
    return _merged(sorted(speakers.turns + chosen, key=lambda turn: turn[1].start))


def possible_speakers(recording: Recording, chunk: Chunk) -> set[str]:
    """The people who are in view together, in keypoints that do not show who speaks."""
    unclear = find_speakers(chunk, None, recording.source).unclear if recording.motion else []
    shared = [range(first, stop) for first, stop, reason in unclear if reason == NO_FACES]
    return {track.person for track in chunk.tracks if any(map(track.within, shared))}


def _as_stated(tracks: list[PersonTrack], frames: range) -> Speakers:
    """Use the speaking turns that `jegal track` saved with the keypoints."""
    turns, open_frames = _stated_turns(tracks, frames, speaks=True), np.zeros(len(frames), bool)
    for runs, is_open in (
        ([t.within(frames) for t in tracks], True),
        ([r for _, r in turns], False),
    ):
        for run in runs:
            open_frames[run.start - frames.start : run.stop - frames.start] = is_open
    faceless = [frames[first:stop] for first, stop in true_runs(open_frames)]
    return Speakers(turns, [(run.start, run.stop, UNCLEAR) for run in faceless], faceless)


def _stated_turns(tracks: list[PersonTrack], frames: range, speaks: bool) -> list[Turn]:
    turns = [
        (track, run)
        for track in tracks
        for _, first, stop, spoken in track.turns or ()
        if spoken == speaks
        and (run := track.within(range(max(first, frames.start), min(stop, frames.stop))))
    ]
    return _merged(sorted(turns, key=lambda turn: turn[1].start))


def _without_faces(tracks: list[PersonTrack], frames: range, source: Source) -> Speakers:
    """The speaker is the person at the manifest's face position, or else a person who is alone."""
    company = list(_company(tracks, frames))
    crowded = {
        track: sum(len(run) for run, present in company if track in present and len(present) > 1)
        for track in tracks
    }
    turns, faceless = [], []
    for run, present in company:
        # A person does not count as alone while the tracker briefly loses another.
        alone = len(present) == 1 and crowded[present[0]] <= len(present[0].within(frames)) / 2
        if speaker := _at_face(present, source) or (present[0] if alone else None):
            turns.append((speaker, run))
        else:
            faceless.append(run)
    return Speakers(_merged(turns), [(run.start, run.stop, NO_FACES) for run in faceless], faceless)


def _company(tracks: list[PersonTrack], frames: range) -> Iterator[tuple[range, list[PersonTrack]]]:
    """Split `frames` wherever a track starts or ends, and give the tracks in each piece."""
    covered = filter(None, (track.within(frames) for track in tracks))
    for first, stop in pairwise(
        sorted({edge for run in covered for edge in (run.start, run.stop)})
    ):
        if present := [track for track in tracks if first in track.frames]:
            yield range(first, stop), present


def _merged(turns: list[Turn]) -> list[Turn]:
    """Join neighbouring turns of one track."""
    merged: list[Turn] = []
    for track, frames in turns:
        if merged and merged[-1][0] is track and merged[-1][1].stop == frames.start:
            frames = range(merged.pop()[1].start, frames.stop)
        merged.append((track, frames))
    return merged


def _at_face(present: list[PersonTrack], source: Source) -> PersonTrack | None:
    if source.face is None or source.frame_size is None:
        return None
    face = np.multiply(source.face, source.frame_size)

    def distance(track: PersonTrack) -> float:
        centre, width = _shoulders(track)
        return float(np.linalg.norm(face - centre + (0, width / 2)) / width) if width else np.inf

    nearest = min(present, key=distance)
    return nearest if distance(nearest) <= _MAX_FACE_DISTANCE else None


def _prominence(track: PersonTrack, frames: range) -> float:
    within = track.within(frames)
    if track.video:
        return float(np.square(track.video.heads[track.rows(within), 2]).sum())
    return len(within) * _shoulders(track)[1] ** 2


def _shoulders(track: PersonTrack) -> tuple[np.ndarray, float]:
    """Their usual centre and width. The width is 0 if they are never both seen."""
    if track.layout and is_named(track.layout):
        both = track.motion[:, skeleton.SHOULDERS]
        if len(both := both[both[..., 2].all(axis=1), :, :2]):
            widths = np.linalg.norm(both[:, 0] - both[:, 1], axis=1)
            return np.median(both.mean(axis=1), axis=0), float(np.median(widths))
    return np.zeros(2), 0.0
