"""A corpus's stored track as the person track that it was cut from, for the tools."""

from dataclasses import replace
from typing import Any

import numpy as np

from jegal.corpus.reading import CROPS, Corpus
from jegal.corpus.track import Track
from jegal.corpus.track_data import TrackReader
from jegal.recordings.tracks import PersonTrack
from jegal.tracking.reidentification import person_label


def track_with_words(corpus: Corpus, position: int) -> tuple[Track, list[dict[str, Any]]]:
    """The track in this row of the index, with its words' text and seconds."""
    return corpus.tracks()[position], corpus.index["words"][position].as_py()


def read_person_track(
    reader: TrackReader, track: Track, features: str | None
) -> tuple[PersonTrack, np.ndarray | None]:
    """The track and its sound.

    `features` names what a model reads in place of the keypoints, as for `TrackReader.track`.
    """
    motion, audio, _ = reader.track(track)
    layout = reader.layout(track.motion_shape)
    person = PersonTrack(person=person_label(0), first=track.first, motion=motion, layout=layout)

    def crops(frames: range, _steady: bool) -> np.ndarray:
        return reader.visual(track, range(track.frames)[person.rows(frames)], CROPS)

    if features is None:
        return person, audio
    if features == CROPS:
        return replace(person, crops=crops), audio
    stored = reader.visual(track, range(track.frames), features)
    return replace(person, stored_features=stored), audio
