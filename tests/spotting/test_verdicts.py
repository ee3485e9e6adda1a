"""When a model is believed, and that its gestures are those of `annotate`."""

import json
import shutil

import numpy as np
import pytest
import torch

import jegal
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE, unnamed
from jegal.recordings.synthetic import has_synthetic_arms
from jegal.recordings.tracks import PersonTrack
from jegal.spotting import doubt
from jegal.spotting.movement import Movement
from tests.spotting.conversations import conversation

SKILL = {
    "threshold": 1.25, "own": 20, "swapped": 5, "interval": [12, 18], "words": 900, "clips": 30,
    "synthetic": False,
}  # fmt: skip
TALK = conversation(3, 400)
SYNTHETIC = TALK.keypoints[:, 0].copy()
SYNTHETIC[250:] = SYNTHETIC[0]  # the hands rest from 10 s
# The same wrists on arms whose elbows stay where they are.
OTHER = SYNTHETIC.copy()
OTHER[:, skeleton.ELBOWS] = OTHER[0, skeleton.ELBOWS]


@pytest.fixture
def described(model_folder, tmp_path):
    def model(**changes):
        folder = shutil.copytree(model_folder, tmp_path / "model")
        file = folder / "model.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))
        return folder

    return model


@pytest.mark.parametrize(
    ("changes", "keypoints", "reason"),
    [
        ({"skill": SKILL}, OTHER, None),
        ({"skill": SKILL | {"synthetic": True}}, SYNTHETIC, None),
        ({"skill": SKILL | {"synthetic": True}}, OTHER, doubt.SYNTHETIC_ONLY),
        ({"skill": SKILL | {"interval": [-1, 31]}}, OTHER, doubt.NO_SKILL),
        ({"skill": SKILL | {"clips": 3}}, OTHER, doubt.TOO_FEW_CLIPS),
        ({}, SYNTHETIC, doubt.NEVER_SCORED),
        ({"format_version": 2}, SYNTHETIC, None),
        ({"format_version": 2}, OTHER, doubt.SYNTHETIC_ONLY),
        ({"format_version": 2, "origin": {"synthetic": False}}, OTHER, doubt.NEVER_SCORED),
        ({"origin": {"released": "the authors"}}, OTHER, None),
    ],
)
def test_only_a_model_with_skill_on_such_speakers_gives_verdicts(
    described, changes, keypoints, reason
):
    folder = described(**changes)
    found = jegal.spot(folder, keypoints, TALK.words)
    usual = 0.5 if "released" in changes.get("origin", {}) else 3
    assert (found.model, found.threshold) == (str(folder), 1.25 if "skill" in changes else usual)
    moving = [word for word in found.words if word.reason != "the hands rest"]
    assert len(moving) > 20
    assert max(word.start for word in moving) < 11
    assert {word.reason for word in moving} == {reason}
    for word in moving:
        by_score = "gestured" if word.score >= found.threshold else "not gestured"
        assert word.verdict == ("cannot tell" if reason else by_score)
    assert {word.verdict for word in found.words if word.start > 11} == {"not gestured"}


def test_a_users_threshold_accepts_words_but_rejects_none_and_passes_no_rest(model_folder):
    found = jegal.spot(model_folder, OTHER, TALK.words, threshold=1)
    moving = {(word.verdict, word.score >= 1) for word in found.words if not word.resting}
    assert moving == {("gestured", True), ("cannot tell", False)}
    assert max(word.start for word in found.at(-1).gestured) < 11


def test_the_times_are_those_of_annotate_also_in_the_index(described, tmp_path):
    folder, file = described(skill=SKILL), TALK.save(tmp_path / "a.npy")
    apexes = {(each.start, each.end): each.apex for each in jegal.annotate(file).gestures}
    found = jegal.spot(folder, file).gestured
    spotted = [(word.gesture_start, word.gesture_end, word.stroke) for word in found]
    assert len(spotted) > 5
    assert all((start, end) in apexes and start <= stroke < end for start, end, stroke in spotted)
    assert {stroke == apexes[start, end] for start, end, stroke in spotted} == {True, False}
    assert jegal.add_to_index(folder, file, tmp_path / "index").threshold == 1.25
    hits = jegal.open_index(folder, tmp_path / "index").search("big", find="words", top=99)
    assert sorted((hit.start, hit.end, hit.stroke) for hit in hits) == sorted(spotted)


def test_the_index_says_when_it_cannot_tell(model_folder, tmp_path, caplog):
    file, index = TALK.save(tmp_path / "a.npy"), tmp_path / "index"
    done = jegal.add_to_index(model_folder, file, index)
    assert (done.words, done.cannot_tell) == (0, {doubt.NEVER_SCORED: 1})
    assert doubt.NEVER_SCORED in caplog.text
    again = jegal.add_to_index(model_folder, file, index, threshold=3)
    assert (again.indexed, again.cannot_tell) == (1, {})


def test_skill_is_lost_when_the_weights_change(described):
    model = jegal.load(described(skill=SKILL))
    assert model.spot(OTHER, TALK.words).doubts == []
    with torch.no_grad():
        next(model.parameters()).add_(1)
    assert model.spot(OTHER, TALK.words).doubts == [doubt.NEVER_SCORED]


def test_a_model_from_ones_own_loop_can_be_measured(model_folder, corpus, tmp_path):
    model = jegal.load(model_folder)
    with torch.no_grad():
        next(model.parameters()).add_(1)
    skill = model.measure_skill(corpus)
    model.save(tmp_path / "saved")
    for each in (model, tmp_path / "saved"):
        found = jegal.spot(each, OTHER, TALK.words)
        assert (found.threshold, found.doubts) == (skill.threshold, [doubt.NO_SKILL])


def test_without_wrists_only_a_long_rest_is_known():
    track = PersonTrack(person="", first=0, motion=SYNTHETIC, layout=unnamed(75))
    movement = Movement.of(track, 0.15)
    assert (movement.active[:240].all(), movement.active[300:].any()) == (True, False)
    assert not movement.gesture.any()
    assert Movement.of(PersonTrack(person="", first=0, motion=np.ones((200, 8))), 0.15).active.all()


def test_a_synthetic_speaker_is_known_in_any_copy_but_not_with_a_face():
    one_arm, with_face = SYNTHETIC.copy(), SYNTHETIC.copy()
    one_arm[:, skeleton.WRISTS.start], with_face[:, skeleton.NOSE] = 0, [400, 100, 1]
    for copy in (SYNTHETIC[::2], SYNTHETIC * [-3, 3, 1], one_arm):
        assert has_synthetic_arms(copy, MEDIAPIPE)
    for other in (OTHER, with_face, SYNTHETIC * 0):
        assert not has_synthetic_arms(other, MEDIAPIPE)


@pytest.mark.slow
def test_training_stores_the_demos_skill_which_holds_for_synthetic_speakers_only(demo):
    (folder,) = demo[0].glob("runs/*/model")
    model = jegal.load(folder)
    found = model.spot(SYNTHETIC, TALK.words)
    assert (found.threshold, found.doubts) == (model.description.skill.threshold, [])
    assert model.spot(OTHER, TALK.words).doubts == [doubt.SYNTHETIC_ONLY]
