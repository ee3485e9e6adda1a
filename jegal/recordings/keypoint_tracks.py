"""Split a file of keypoints or features into person tracks, at cuts and at long gaps."""

from collections.abc import Iterator

import numpy as np

from jegal.keypoints.activity import true_runs
from jegal.keypoints.reading import Motion
from jegal.recordings.tracks import Chunk, PersonTrack
from jegal.tracking.reidentification import person_label
from jegal.tracking.track import NO_PERSON

_MAX_GAP_FRAMES = 12  # in keypoints; a longer drop-out ends a track, as it does in a video


def keypoint_tracks(motion: Motion, frames: range) -> Chunk:
    # Whether a drop-out at the edge is short depends on the frames beyond it.
    start = max(0, frames.start - _MAX_GAP_FRAMES - 1)
    values = motion.read(start, frames.stop + _MAX_GAP_FRAMES + 1)
    frames = range(frames.start, max(frames.start, min(frames.stop, motion.frames)))
    tracks, covered = [], np.zeros(len(frames), bool)
    nearby = [t for t in motion.turns if t.first < frames.stop and t.stop > frames.start]
    for index in range(motion.people):
        own = values[:, index]
        present = np.ones(len(own), bool) if motion.layout is None else own[..., 2].max(axis=1) > 0
        cuts = [cut - start for cut in motion.cuts(index, start, start + len(own))]
        for begin, end in _unbroken_runs(present, cuts):
            first, stop = max(start + begin, frames.start), min(start + end, frames.stop)
            if first < stop:
                covered[first - frames.start : stop - frames.start] = True
                person = motion.person(index, first)
                turns = (t for t in nearby if t.person == person and t.stop > first)
                tracks.append(
                    PersonTrack(
                        person=person_label(person),
                        turns=tuple(t for t in turns if t.first < stop) if motion.turns else None,
                        first=first,
                        motion=own[first - start : stop - start],
                        layout=motion.layout,
                    )
                )
    gaps = tuple((frames.start + a, frames.start + b, NO_PERSON) for a, b in true_runs(~covered))
    return Chunk(frames, tracks, gaps)


def _unbroken_runs(present: np.ndarray, cuts: list[int]) -> Iterator[tuple[int, int]]:
    """The half-open runs of `present` [T]. They bridge short drop-outs, and never a cut."""
    for offset, shot in zip([0, *cuts], np.split(present.copy(), cuts), strict=True):
        for first, stop in true_runs(~shot):
            shot[first:stop] = first > 0 and stop < len(shot) and stop - first <= _MAX_GAP_FRAMES
        yield from ((offset + first, offset + stop) for first, stop in true_runs(shot))
