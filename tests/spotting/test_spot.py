import numpy as np
import pytest

from jegal import load, spot
from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.recordings.synthetic import GESTURED
from jegal.tracking import tracker
from jegal.transcripts.word import Word
from tests.spotting.conversations import conversation, tally
from tests.tracking.puppets import BLUE, ColourNetworks, film, puppet_frame


@pytest.fixture(scope="module")
def model(model_folder):
    return load(model_folder, "float32")


@pytest.fixture(scope="module")
def trained(demo_model):
    return load(demo_model, "float32")


def test_what_cannot_be_seen_is_not_visible(model):
    keypoints = conversation(0, 300).keypoints[:, 0]
    keypoints[75:150, skeleton.WRISTS], keypoints[200:] = 0, 0
    words = [Word("big", at, at + 0.2) for at in (1, 4, 10, 13, 9000)]
    found = spot(model, keypoints, words, threshold=0).words
    assert [(word.verdict, word.person, word.reason) for word in found] == [
        ("gestured", "person 1", None),
        ("not visible", "person 1", "the hands are out of view"),
        ("not visible", None, "nobody is in view"),
        *[("not visible", None, "the recording has ended")] * 2,
    ]
    assert found[0].gesture_start <= min(found[0].stroke, 1.2) < found[0].gesture_end
    assert {(word.score, word.gesture_start) for word in found[1:]} == {(None, None)}


def test_a_score_does_not_depend_on_the_sentence(model):
    talk = conversation(1, 150)
    among = spot(model, talk.keypoints, talk.words).words[6]
    (alone,) = spot(model, talk.keypoints, talk.words[6:7]).words
    assert alone.score == pytest.approx(among.score, abs=0.011)


def test_the_sound_counts_only_for_beats(model, tmp_path):
    talk = conversation(2, 100)
    file = talk.save(tmp_path / "a.npy")
    silent = spot(model, talk.keypoints, talk.words).words
    assert spot(model, file).words == silent != spot(model, file, beats=True).words


def test_a_wanted_word_decodes_only_around_itself(model_folder, tmp_path, monkeypatch):
    video = film(tmp_path / "a.mp4", (puppet_frame((BLUE, 90, 30, n)) for n in range(500)))
    decoded, read = [], tracker.read_frames
    monkeypatch.setattr(tracker, "Networks", ColourNetworks)
    monkeypatch.setattr(tracker, "SEGMENT_FRAMES", 100)
    monkeypatch.setattr(tracker, "read_frames", lambda *a: decoded.append(a[1:]) or read(*a))
    words = [Word("Bigger!", 1, 1.2), Word("a", 10, 10.2), Word("bag", 19, 19.2)]
    model = load(model_folder, "float32")
    (hit,) = spot(model, video, words, word="big").words
    assert (hit.text, hit.start, hit.person) == ("Bigger!", 1, "person 1")
    assert max(stop for _, stop in decoded) == 400
    assert not spot(model, video, words, word="small").words
    assert len(decoded) == 4
    assert spot(model, video, words).words[0] == hit


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "no sound and no transcript"),
        ({"words": ["big"]}, "each item a jegal.Word"),
        ({"words": [Word("big", 2, 1)]}, "has no times"),
        ({"words": [Word("big", 0, 1)], "person": 2}, "no person 2, only person 1"),
        ({"words": [], "person": 0}, "count from 1"),
        ({"words": [], "start": 3, "end": 2}, "before `end`"),
    ],
)
def test_mistakes(model, given, cause):
    with pytest.raises(JegalError, match=cause):
        spot(model, np.full((50, 75, 3), [300, 200, 1]), **given)


def test_the_language_chooses_among_subtitles(model, cli, model_folder, tmp_path):
    np.save("a.npy", np.full((50, 75, 3), [300, 200, 1]))
    for code, said in (("en", "big"), ("de", "groß")):
        (tmp_path / f"a.{code}.srt").write_text(f"1\n00:00:01,000 --> 00:00:01,300\n{said}\n")
    assert [word.text for word in spot(model, "a.npy", language="German").words] == ["groß"]
    for given in ("a.npy", "."):
        assert "groß" in cli("spot", model_folder, given, "--language", "de").out


@pytest.mark.slow
@pytest.mark.parametrize("people", [1, 2])
def test_the_demos_model_finds_planted_gestures(trained, tmp_path, monkeypatch, people):
    monkeypatch.setattr("jegal.spotting.spot.CHUNK_FRAMES", 1000)
    talk = conversation([7, people], 3500, people)
    right, found, planted = tally(talk, spot(trained, talk.save(tmp_path / "a.npy")).rows())
    assert planted > 60
    assert 2 * right / (found + planted) >= 0.8


@pytest.mark.slow
def test_the_verdict_comes_from_the_hands_and_not_from_the_text(trained):
    talk, rng = conversation(8, 2000, decoys=1), np.random.default_rng(0)
    still = talk.keypoints[:1] + rng.normal(0, 1, talk.keypoints.shape) * [1, 1, 0]
    assert not spot(trained, still, talk.words).gestured
    found = spot(trained, talk.keypoints, talk.words).gestured
    assert len(found) < 0.4 * sum(word.text in GESTURED for word in talk.words)


@pytest.mark.slow
def test_a_real_clip_with_subtitles_of_which_only_a_part_is_aligned(model, shared, tmp_path):
    (subtitles := tmp_path / "a.srt").write_text(
        "1\n00:00:00,000 --> 00:00:02,600\nto stop trusting people and read documents\n\n"
        "2\n00:00:02,600 --> 00:00:04,000\nfrom the beginning to the end.\n\n"
        "3\n00:59:00,000 --> 00:59:02,000\nnever reached\n"
    )
    video = shared / "data/videos/gestured_from_beginning_to_end.mp4"
    (hit,) = spot(model, video, subtitles, word="document", language="en").words
    assert (hit.text, hit.person) == ("documents", "person 1")
    assert hit.start == pytest.approx(2.17, abs=0.15)
    assert abs(hit.match.stroke - 2.4) < 0.8
