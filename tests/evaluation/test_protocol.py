"""The scores of encoders whose right scores are known."""

import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from jegal.corpus.samples import Sample
from jegal.evaluation.embedding import ChunkResult, embed_chunk
from jegal.evaluation.protocol import plan_chunks, summarise, validation_score


def read(clips):
    """Each word, and each frame in which it is spoken, gets the word's own random vector."""
    samples = []
    for clip in clips:
        spans = clip.track.spans[clip.words] - clip.first
        rng = np.random.default_rng([zlib.crc32(clip.track.source.encode()), clip.first])
        words, frames = rng.normal(size=(len(spans), 256)), np.zeros((clip.frames, 256))
        for word, (start, stop) in zip(words, spans, strict=True):
            frames[start:stop] = word
        samples.append(Sample(visual=frames, spans=spans, text=["big"] * len(spans), audio=words))
    return samples


class WithoutSyncHead:
    network = SimpleNamespace(sync=None, inputs=SimpleNamespace(visual_shape=(256,)))


class Oracle(WithoutSyncHead):
    def gestures(self, samples):
        return [sample.visual / 16 for sample in samples]

    def contents(self, samples):
        # With text alone it knows nothing.
        return [
            np.ones((len(s.spans), 256)) / 16 if s.audio is None else s.audio / 16 for s in samples
        ]


class Clock(WithoutSyncHead):
    """Sees nothing but how long a clip is."""

    def gestures(self, samples):
        return [self._of(len(sample.visual), len(sample.visual)) for sample in samples]

    def contents(self, samples):
        return [self._of(sample.spans.max(), len(sample.spans)) for sample in samples]

    def _of(self, frames, rows):
        return np.tile([np.cos(frames / 100), np.sin(frames / 100)], (rows, 1))


def scored(corpus, encoder):
    return summarise(
        embed_chunk(encoder, read, chunk) for chunk in plan_chunks(corpus.tracks(), 5000)
    )


def test_a_perfect_model_scores_100_and_its_controls_do_not(corpus):
    metrics = scored(corpus, Oracle())
    for task in (
        "retrieval_r1",
        "gesture_retrieval_r1",
        "retrieval_r10_matched",
        "spotting",
        "speaker_6",
    ):
        assert metrics[task] == metrics[f"{task}_audio"] == pytest.approx(100)
        assert metrics[f"{task}_swapped"] < metrics[f"{task}_chance"] + 10
        assert metrics[f"{task}_text"] <= metrics[f"{task}_chance"] + 3
    assert validation_score(metrics) > 70


def test_a_few_clips_without_word_times_still_tell_epochs_apart():
    def score(gestures):
        result = ChunkResult(False, ["a"] * 5, gestures, {"both": np.eye(5)}, {})
        return validation_score(summarise([result]))

    assert score(np.eye(5)) > score(np.ones((5, 5))) == 0 > score(-np.eye(5))


def test_duration_gives_the_natural_gallery_away_but_not_the_matched_one(corpus):
    metrics = scored(corpus, Clock())
    assert metrics["retrieval_r10"] == pytest.approx(100)
    for task in ("retrieval_r10_matched", "speaker_2"):
        assert metrics[task] == pytest.approx(metrics[f"{task}_chance"])
