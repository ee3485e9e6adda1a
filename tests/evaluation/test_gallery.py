"""A gallery's scores, block by block, against the plain way with whole matrices."""

import tracemalloc

import numpy as np
import pytest

from jegal.corpus.clips import equal_clips
from jegal.evaluation.corpus import grouped
from jegal.evaluation.embedding import ChunkResult
from jegal.evaluation.protocol import has_two_clips, plan_chunks, summarise
from jegal.metrics.ranking import accuracies_among, pairwise_accuracy, rank, within_rank
from tests.small import drawn_clips


def results_of(rng, clips, matched, chunk=4, speakers=3):
    """Small whole numbers, so that many scores tie."""
    gestures, contents = rng.integers(-1, 2, (2, clips, 3)).astype(np.float32)
    timing = rng.integers(-1, 2, (clips, 2, 2, 2)).astype(np.float32)
    names = rng.choice([f"speaker {n}" for n in range(speakers)], clips)
    results = [
        ChunkResult(
            matched, names[part].tolist(), gestures[part], {"both": contents[part]},
            {"both": np.zeros((0, 3))}, timing[part],
        )
        for part in np.array_split(np.arange(clips), -(-clips // chunk))
    ]  # fmt: skip
    heard = 3.5 * np.einsum("itd,jtd->ij", timing[:, 1], timing[:, 0]) / 2
    return results, contents @ gestures.T, heard, names


def swapped(scores):
    moved, rows = np.roll(scores, 1, axis=1), np.arange(len(scores))
    moved[rows, np.roll(rows, -1)] = moved[rows, np.roll(rows, 1 if len(rows) > 2 else 0)]
    return moved


@pytest.mark.parametrize("clips", [2, 3, 7, 9, 30])
def test_blocks_give_the_scores_of_the_whole_matrix(clips, monkeypatch):
    monkeypatch.setattr("jegal.evaluation.gallery._QUERIES_AT_ONCE", 8)
    rng = np.random.default_rng(clips)
    natural, cosines, _, _ = results_of(rng, clips, matched=False)
    matched, own, heard, names = results_of(rng, clips, matched=True)
    metrics = summarise(ChunkResult.of_arrays(result.arrays()) for result in matched + natural)
    others = names[:, None] != names
    for control, shown in (("", lambda scores: scores), ("_swapped", swapped)):
        expected = {
            "retrieval_r5": within_rank(rank(shown(cosines)), 5),
            "gesture_retrieval_r1": within_rank(rank(shown(cosines).T), 1),
            "gesture_retrieval_r5_matched": within_rank(rank(shown(own).T), 5),
            "retrieval_of_2": pairwise_accuracy(rank(shown(cosines))),
        }
        for choices in (n for n in (2, 4, 6) if n <= clips):
            negatives = others | (others.sum(1, keepdims=True) < choices - 1)
            expected[f"speaker_{choices}"] = accuracies_among(
                shown(own + heard), negatives, choices
            )
        for name, outcomes in expected.items():
            assert metrics[name + control] == pytest.approx(100 * outcomes.mean()), name + control


def test_no_matrix_of_all_clips_is_held():
    results, *_ = results_of(np.random.default_rng(0), 3000, matched=False, chunk=64)
    tracemalloc.start()
    summarise(results)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 4  # one such matrix of float32


@pytest.mark.parametrize("limit", [5, 5000])
def test_the_sample_is_drawn_from_all_clips_in_the_tracks_order(corpus, limit):
    tracks, rng = corpus.tracks(), np.random.default_rng(0)
    natural = drawn_clips(tracks, rng)
    equal = [clip for track in tracks for clip in equal_clips(track, 75)]
    expected = [clips[i] for clips in (equal, natural) for i in rng.permutation(len(clips))[:limit]]
    assert [clip for chunk in plan_chunks(tracks, limit) for clip in chunk.clips] == expected
    assert has_two_clips(tracks) and not has_two_clips([])


def test_a_group_has_its_own_tracks_and_their_words(corpus):
    for speaker, group in grouped(corpus.tracks(), "speaker").items():
        own = [track for track in corpus.tracks() if track.speaker == speaker]
        assert list(group) == own
        assert [(t.text, t.spans.tolist()) for t in group] == [
            (t.text, t.spans.tolist()) for t in own
        ]
