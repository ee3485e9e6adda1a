"""A corpus's stored track as the person track that it was cut from, for the tools."""

from dataclasses import replace

import numpy as np

from jegal.corpus.reading import CROPS, layout_of, read_stored, read_track
from jegal.recordings.tracks import PersonTrack
from jegal.storage import Location
from jegal.tracking.reidentification import person_label


def read_person_track(
    root: Location, source: str, row: int, first: int, features: str | None
) -> tuple[PersonTrack, np.ndarray | None]:
    """The track, which starts at frame `first` of its file, and its sound.

    `features` names what a model reads in place of the keypoints, as for `read_track`.
    """
    motion, audio, _ = read_track(root, source, row, None)

    track = PersonTrack(
        person=person_label(0), first=first, motion=motion, layout=layout_of(root, motion.shape[1:])
    )
    if features is None:
        return track, audio
    visual = read_stored(root, source, row, features).visual
    if features == CROPS:
        return replace(track, crops=lambda frames, _: visual[track.rows(frames)]), audio
    return replace(track, stored_features=visual), audio
