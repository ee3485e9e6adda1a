"""The authors' rule, and the windows that their weights were trained on."""

import json
import shutil

import numpy as np
import pytest

import jegal
from jegal.inference.encoder import ArrayEncoder
from jegal.metrics.spotting import spotted, word_probabilities
from jegal.spotting.sentences import TOO_FEW_WORDS, cut_sentences
from jegal.transcripts.word import word_spans
from tests.spotting.conversations import conversation

TALK = conversation(3, 1000)
POINTS = TALK.keypoints[:, 0]


@pytest.fixture(scope="module")
def model(model_folder, tmp_path_factory):
    """A small model that is described as an earlier release's import of the authors' weights."""
    folder = shutil.copytree(model_folder, tmp_path_factory.mktemp("imported") / "model")
    described = json.loads((folder / "model.json").read_text()) | {"origin": {"released": "x"}}
    described["settings"]["model"]["window_frames"] = 500
    del described["settings"]["model"]["window_words"]
    (folder / "model.json").write_text(json.dumps(described))
    return jegal.load(folder, "float32")


@pytest.mark.parametrize("seed", range(5))
def test_sentences_hold_every_word_once_and_are_as_long_as_the_authors_clips(seed):
    random = np.random.default_rng(seed)
    lengths, pauses = random.integers(3, 12, 300), random.choice([0, 0, 0, 1, 15], 300)
    stops = np.cumsum(lengths + pauses)
    spans = np.column_stack([stops - lengths, stops])
    sentences = list(cut_sentences(spans))
    assert [word for sentence in sentences for word in sentence] == list(range(300))
    for sentence in sentences:
        assert 5 <= len(sentence) <= 19
        assert np.ptp(spans[sentence]) <= 250


def test_an_earlier_import_is_given_no_more_than_it_was_trained_on(model, monkeypatch):
    frames, words = [], []
    gestures, contents = ArrayEncoder.gestures, ArrayEncoder.contents

    def seeing(self, samples):
        frames.extend(len(sample.visual) for sample in samples)
        return gestures(self, samples)

    def hearing(self, samples):
        words.extend(len(sample.spans) for sample in samples)
        return contents(self, samples)

    monkeypatch.setattr(ArrayEncoder, "gestures", seeing)
    monkeypatch.setattr(ArrayEncoder, "contents", hearing)
    assert len(model.embed(POINTS, text="big " * 100).content) == 100
    model.spot(POINTS, TALK.words)
    assert (max(frames), max(words)) == (250, 20)
    assert min(words) >= 5


def test_a_clips_scores_are_those_of_the_benchmarks_rule(model):
    words = [word for word in TALK.words if word.end < 6][:19]
    spans = word_spans(words)
    first, stop = max(0, spans.min() - 9), spans.max() + 9
    embedded = model.embed(POINTS[:stop], words=words)
    shares = word_probabilities(embedded.gesture[first:], embedded.content)
    near = spotted(shares / shares.max(1, keepdims=True), spans - first)
    found = model.spot(POINTS[:stop], words)
    moving = [not word.resting for word in found.words]
    assert found.threshold == 0.5
    assert 0 < near[moving].sum() < len(words)
    scores = [word.score for word in found.words]
    np.testing.assert_allclose(scores, shares.max(1) * near * moving, atol=0.0101)


def test_a_word_scores_the_same_when_it_alone_is_asked_for_and_in_an_index(model, tmp_path):
    every = model.spot(POINTS, TALK.words, threshold=0.01)
    best = max(every.words[20:], key=lambda word: word.score)
    alone = model.spot(POINTS, TALK.words, word=best.text, threshold=0.01).words
    assert best in alone
    assert all(word in every.words for word in alone if word.text == best.text)

    np.save(tmp_path / "talk.npy", POINTS)
    rows = [f"{word.text},{word.start},{word.end}" for word in TALK.words]
    (tmp_path / "talk.csv").write_text("\n".join(["word,start,end", *rows]))
    indexed = jegal.add_to_index(model, tmp_path / "talk.npy", tmp_path / "a", threshold=0.01)
    assert indexed.words == len(every.gestured) > 0


def test_a_word_with_no_sentence_is_not_called_gestured_for_want_of_rivals(model):
    (word,) = model.spot(POINTS, [jegal.Word("big", 1, 9)]).words
    assert (word.verdict, word.reason) == ("cannot tell", TOO_FEW_WORDS)
