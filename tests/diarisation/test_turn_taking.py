"""From synthetic cues and synthetic voices to names, with no model."""

import numpy as np
import pytest

from jegal.diarisation.cues import Cues
from jegal.diarisation.turn_taking import speaker_probabilities
from jegal.diarisation.turns import choose_speakers
from jegal.diarisation.voices import Voices

TRUTH = np.repeat([0, 1, 2, 0, 1, 0, 2, 1], 100)  # 2 is out of view
PEOPLE, NAMES = ["person 1", "person 2"], np.array(["person 1", "person 2", "unknown"])
ALWAYS = np.ones(len(TRUTH), bool)


def voices(rng, difference=0.3):
    spectra = difference * rng.standard_normal((3, 10)).repeat(8, axis=1)
    return Voices(spectra[TRUTH.repeat(4)] + rng.standard_normal((4 * len(TRUTH), 80)), ALWAYS)


def cues(rng, faces=False, **leads):
    found = Cues.empty(len(TRUTH), 2)
    found.present[:], found.hands_show[:], found.face_shows[:] = True, True, faces
    for name, lead in leads.items():
        getattr(found, name)[:] = rng.standard_normal((len(TRUTH), 2)) + lead * np.eye(3)[TRUTH, :2]
    return found


def answers(found, heard, confidence=0.7):
    probabilities = speaker_probabilities(found, ALWAYS, heard)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    return choose_speakers(PEOPLE, probabilities, found, ALWAYS, confidence)


@pytest.mark.parametrize("faces", [True, False], ids=["facing the camera", "in profile"])
def test_the_jaw_names_the_speaker_and_is_given_as_the_evidence(faces):
    rng = np.random.default_rng(0)
    found = answers(cues(rng, faces, jaw=0.4, gestures=0), voices(rng))
    assert (found.speakers == NAMES[TRUTH])[TRUTH < 2].mean() > 0.95
    assert (found.speakers == "unknown")[TRUTH == 2].mean() > 0.9
    assert found.by_jaw[TRUTH < 2].mean() > 0.95


@pytest.mark.parametrize("face_found", [False, True])
def test_gestures_decide_for_a_masked_person_beside_one_whose_face_shows(face_found):
    rng = np.random.default_rng(0)
    found = answers(cues(rng, [True, face_found], jaw=[0.4, 0], gestures=0.4), voices(rng))
    assert (found.speakers == NAMES[TRUTH]).mean() > 0.9
    assert found.by_jaw[TRUTH == 0].mean() > 0.95
    assert found.by_jaw[TRUTH == 1].mean() < 0.05


def test_a_voice_carries_a_name_to_turns_whose_own_cues_say_nothing():
    rng = np.random.default_rng(0)
    found = cues(rng, gestures=0.5)
    found.gestures[300:] = 0
    assert (answers(found, voices(rng)).speakers == NAMES[TRUTH]).mean() > 0.9
    assert (answers(found, voices(rng, 0)).speakers == NAMES[TRUTH])[300:].mean() < 0.6


def test_clear_cues_part_voices_that_sound_alike():
    rng = np.random.default_rng(0)
    found = answers(cues(rng, True, jaw=0.5, gestures=1), voices(rng, 0))
    assert (found.speakers == NAMES[TRUTH]).mean() > 0.9


def test_most_speech_is_unknown_if_every_jaw_says_something_else():
    rngs = map(np.random.default_rng, range(8))
    named = [answers(cues(rng, True, jaw=0), voices(rng)).speakers != "unknown" for rng in rngs]
    assert np.mean(named) < 0.2


def test_nobody_is_named_who_is_less_likely_than_unknown():
    rng = np.random.default_rng(0)
    probabilities, found = rng.dirichlet(np.ones(3), len(TRUTH)), cues(rng)
    found.present[::2, 1] = False  # what an absent person is given counts for "unknown"
    speakers = choose_speakers(PEOPLE, probabilities, found, ALWAYS, 0.01).speakers
    seen = probabilities[:, :2] * found.present
    assert (speakers == NAMES[np.column_stack([seen, 1 - seen.sum(1)]).argmax(1)]).all()


@pytest.mark.parametrize("frames", [1, 7, 99, 101])
@pytest.mark.parametrize("level", [0, 1])
def test_a_very_short_or_unchanging_sound_gives_probabilities(frames, level):
    mel = level * np.random.default_rng(0).standard_normal((4 * frames, 80))
    found, voiced = Cues.empty(frames, 1), np.ones(frames, bool)
    found.present[:] = True
    probabilities = speaker_probabilities(found, voiced, Voices(mel, voiced))
    np.testing.assert_allclose(probabilities.sum(1), np.ones(frames))
