import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jegal.models.skill import UNMEASURED_THRESHOLD
from jegal.spotting.strokes import CONTEXT_FRAMES, find_strokes


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def planted(rng, frames=600):
    """The first word's gesture lasts from 290 to 310. The second word has none."""
    words, reference = unit(rng.normal(size=(2, 64))), unit(rng.normal(size=(50, 64)))
    seen = rng.normal(size=64) + 0.2 * rng.normal(size=(frames, 64))
    seen[290:310] = 8 * words[0] + 0.2 * rng.normal(size=(20, 64))
    return unit(seen), words, np.array([[300, 306], [307, 312]]), reference


def test_a_gesture_has_its_own_bounds_and_goes_to_its_own_word():
    found = find_strokes(*planted(np.random.default_rng(0)))
    assert (found.first[0], found.stop[0]) == (290, 310)
    assert 291 <= found.stroke[0] < 310
    assert found.score[0] > UNMEASURED_THRESHOLD > found.score[1]


def test_a_score_depends_on_neither_other_words_nor_distant_frames():
    frames, words, spans, reference = planted(np.random.default_rng(1))
    cut = spans[0, 0] - CONTEXT_FRAMES - 5
    alone = find_strokes(frames[cut:420], words[:1], spans[:1] - cut, reference)
    np.testing.assert_allclose(alone.score, find_strokes(frames, words, spans, reference).score[:1])


def test_a_score_does_not_depend_on_the_scale_of_cosines():
    frames, words, spans, reference = planted(np.random.default_rng(2))

    def narrowed(vectors):  # every cosine becomes 0.9 + cosine / 10
        return unit(np.pad(vectors, ((0, 0), (0, 1)), constant_values=3))

    narrow = find_strokes(narrowed(frames), narrowed(words), spans, narrowed(reference))
    wide = find_strokes(frames, words, spans, reference)
    np.testing.assert_allclose(narrow.score, wide.score, atol=1e-3)


def test_a_movement_that_suits_all_words_alike_is_no_words_gesture():
    rng = np.random.default_rng(3)
    frames, words, spans, reference = planted(rng)
    alike = unit(words[0] + 0.1 * unit(rng.normal(size=(52, 64))))
    assert find_strokes(frames, alike[:2], spans, alike[2:]).score.max() < UNMEASURED_THRESHOLD
    assert find_strokes(frames, alike[:2], spans, reference).score.min() > UNMEASURED_THRESHOLD


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 300), st.lists(st.tuples(st.integers(-20, 320), st.integers(1, 400))))
def test_a_gesture_holds_its_stroke_and_lies_within_the_frames(frames, spoken):
    rng = np.random.default_rng(frames)
    spans = np.array(spoken, int).reshape(-1, 2).cumsum(1)
    found = find_strokes(*(unit(rng.normal(size=(n, 8))) for n in (frames, len(spans))), spans)
    assert found.score.shape == (len(spans),)
    assert np.isfinite(found.score).all()
    assert ((found.first >= 0) & (found.first <= found.stroke)).all()
    assert ((found.stroke < found.stop) & (found.stop <= frames)).all()
