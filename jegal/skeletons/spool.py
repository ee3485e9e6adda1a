"""A whole recording's tracks, kept on disk so that memory does not grow with its length."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.activity import true_runs
from jegal.keypoints.samples import Span, StatedTurn
from jegal.keypoints.table import MAIN, ROLES, SPEAKER
from jegal.keypoints.writing import Block
from jegal.media.clock import FRAME_RATE
from jegal.recordings.recording import Recording
from jegal.recordings.speakers import find_speakers, main_person
from jegal.recordings.tracks import Chunk, Gap, PersonTrack, no_person
from jegal.tracking.reidentification import person_index, person_label

_BLOCK_FRAMES = 500
_ROW = np.dtype(
    [
        ("frame", "i8"),
        ("track", "i4"),
        ("role", "i1"),
        ("keypoints", "f4", (skeleton.POINTS, 3)),
        ("head", "f4", 3),
    ]
)
_PARTS: dict[str, slice | list[int]] = {
    "left_hand": skeleton.LEFT_HAND,
    "right_hand": skeleton.RIGHT_HAND,
    "left_wrist": [skeleton.WRISTS.start],
    "right_wrist": [skeleton.WRISTS.start + 1],
}


@dataclass(frozen=True)
class TrackedPerson:
    """Each hand and wrist is the share of the person's `frames` in which it was found."""

    video: str
    person: str
    tracks: int
    frames: int
    seconds: float
    left_hand: float
    right_hand: float
    left_wrist: float
    right_wrist: float


class Spool:
    def __init__(self, recording: Recording, file: IO[bytes]) -> None:
        self.recording, self._file = recording, file
        self.spans: list[Span] = []  # of every track, in order of their first frames
        self.turns: list[StatedTurn] = []
        self.frames = range(recording.frames.start, recording.frames.start)
        self._blocks: list[range] = []
        self._latest: dict[str, int] = {}  # each person's track
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)

    def add(self, chunk: Chunk) -> None:
        """Chunks come in order, with a margin that shows which tracks run on."""
        tracks = [track for track in chunk.tracks if track.within(chunk.frames)]
        numbers = [self._register(track, chunk.frames) for track in tracks]
        roles = self._roles(chunk)
        for at in range(0, len(chunk.frames), _BLOCK_FRAMES):
            frames = chunk.frames[at : at + _BLOCK_FRAMES]
            parts = (_rows(t, n, roles[t], frames) for t, n in zip(tracks, numbers, strict=True))
            rows = np.concatenate([np.zeros(0, _ROW), *parts])
            np.save(self._file, rows[np.lexsort((rows["track"], rows["frame"]))])
            self._blocks.append(frames)
        self.frames = range(self.frames.start, chunk.frames.stop)

    def blocks(self) -> Iterator[Block]:
        return (block for block, _ in self.blocks_with_heads())

    def blocks_with_heads(self) -> Iterator[tuple[Block, np.ndarray]]:
        """The heads are [N, 3], as the tracker measured them. Several passes may be under way."""
        position = 0
        for frames in self._blocks:
            self._file.seek(position)
            rows, position = np.load(self._file), self._file.tell()
            yield (
                Block(frames, rows["frame"], rows["track"], rows["role"], rows["keypoints"]),
                rows["head"],
            )

    def labels(self) -> list[str]:
        """Each track's person."""
        return [person_label(span.person) for span in self.spans]

    def people(self) -> list[TrackedPerson]:
        tracks = Counter(span.person for span in self.spans)
        return [
            TrackedPerson(
                video=self.recording.name,
                person=person_label(person),
                tracks=tracks[person],
                frames=counts["frames"],
                seconds=counts["frames"] / FRAME_RATE,
                **{part: round(counts[part] / counts["frames"], 4) for part in _PARTS},
            )
            for person, counts in sorted(self._counts.items())
        ]

    def _roles(self, chunk: Chunk) -> dict[PersonTrack, np.ndarray]:
        """Keypoints cannot show who speaks, so what the faces show is saved with them."""
        recording = self.recording
        audio = recording.audio(chunk.frames) if recording.motion is None else None
        roles = {track: np.zeros(len(track.frames), np.int8) for track in chunk.tracks}
        spoken = find_speakers(chunk, audio, recording.source).turns
        for role, turns in ((MAIN, main_person(recording, chunk)), (SPEAKER, spoken)):
            for track, frames in turns:
                roles[track][track.rows(frames)] = ROLES.index(role)
        self.turns += (
            StatedTurn(
                person_index(track.person), track.first + a, track.first + b, role == SPEAKER
            )
            for track, own in roles.items()
            for role in (MAIN, SPEAKER)
            for a, b in true_runs(own == ROLES.index(role))
        )
        return roles

    def _register(self, track: PersonTrack, chunk: range) -> int:
        frames, person = track.within(chunk), person_index(track.person)
        if track.first < chunk.start and track.person in self._latest:
            number = self._latest[track.person]
            self.spans[number] = self.spans[number]._replace(stop=frames.stop)
        else:
            number = self._latest[track.person] = len(self.spans)
            self.spans.append(Span(person, frames.start, frames.stop))
        seen = track.motion[track.rows(frames), :, 2] >= skeleton.VISIBLE
        found = {part: int(seen[:, points].any(axis=1).sum()) for part, points in _PARTS.items()}
        self._counts[person].update(found, frames=len(frames))
        return number


@contextmanager
def spooled(recording: Recording) -> Iterator[Spool]:
    """Track everyone, from the recording's start to its end."""
    if recording.motion is not None and recording.motion.layout is None:
        raise JegalError(f"{recording.name} holds features, which have no keypoints to write")
    with tempfile.TemporaryFile() as file:
        spool, gaps = Spool(recording, file), list[Gap]()
        for chunk in recording.chunks(margin=1):
            spool.add(chunk)
            gaps += chunk.gaps
        if not spool.spans:
            raise JegalError(no_person(recording.name, gaps))
        yield spool


def _rows(track: PersonTrack, number: int, roles: np.ndarray, block: range) -> np.ndarray:
    frames = track.within(block)
    rows = np.zeros(len(frames), _ROW)
    if frames:
        rows["frame"], rows["track"] = frames, number
        rows["role"] = roles[track.rows(frames)]
        rows["keypoints"] = track.motion[track.rows(frames)]
        rows["head"] = track.video.heads[track.rows(frames)] if track.video else 0
    return rows
