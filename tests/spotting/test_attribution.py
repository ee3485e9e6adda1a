import numpy as np

from jegal.recordings.source import Source
from jegal.recordings.tracks import Chunk, PersonTrack
from jegal.spotting import attribution
from jegal.spotting.attribution import NOBODY
from tests.tracking.puppets import track_at
from tests.tracking.test_active_speaker import speech

SPANS = np.arange(0, 400, 10)[:, None] + [0, 8]


def chunk_of(*tracks):
    seen = [
        PersonTrack(person=f"person {n + 1}", first=0, motion=track.keypoints, video=track)
        for n, track in enumerate(tracks)
    ]
    return Chunk(range(400), seen)


def attribute_words(*given, **options):
    return attribution.attribute_words(*given, Source(name="talk"), **options)


def first_persons_hands(seen):
    return np.tile([4.0, 0, 0, 0], 10) * (seen.person == "person 1")


def test_a_listeners_hands_get_no_word_however_well_they_match():
    audio, jaw = speech(400, 0)
    both = chunk_of(track_at(60, 0, 400), track_at(190, 0, 400, jaw))
    assert set(attribute_words(both, SPANS, audio, first_persons_hands)) == {1}
    assert set(attribute_words(both, SPANS, audio, first_persons_hands, person="person 1")) == {0}
    for listeners in ([track_at(60, 0, 400)], [track_at(60, 0, 400), track_at(190, 0, 400)]):
        found = attribute_words(chunk_of(*listeners), SPANS, audio, first_persons_hands)
        assert set(found) == {NOBODY}


def test_hands_decide_where_a_face_is_hidden_if_they_can():
    audio, _ = speech(400, 0)
    masked = chunk_of(track_at(60, 0, 400, face_found=False), track_at(190, 0, 400))
    assert set(attribute_words(masked, SPANS, audio, first_persons_hands)) == {0}
    for score in (0.0, 4.0):
        alike = attribute_words(masked, SPANS, audio, lambda _, s=score: np.full(40, s))
        assert set(alike) == {NOBODY}
