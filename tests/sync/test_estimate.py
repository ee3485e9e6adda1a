"""The estimator, on synthetic vectors whose offset and drift are known."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.sync.estimate import Cue, estimate_offset
from jegal.sync.jaw import encode_jaw, encode_openings


def cue(seed, frames=500, late=0, signal=1.0):
    """Movement that shares `signal` with the sound `late` frames on. `late` may vary by frame."""
    rng = np.random.default_rng(seed)
    sound, noise = gaussian_filter1d(rng.normal(size=(2, frames, 4)), 1.5, axis=1)
    heard = sound[np.rint(np.arange(frames) + late).astype(int) % frames]
    return Cue([(0, (signal * heard + noise)[:, None])], sound)


def estimate(*arguments, reach=50, **keywords):
    return estimate_offset([cue(*arguments, **keywords)], None, reach)


@pytest.mark.parametrize("late", [-50, -1, 0, 17])
def test_a_clear_offset_has_a_narrow_range_and_no_reason(late):
    found = estimate(0, late=late)
    assert (found.frames, found.best_guess_frames) == (late, late)
    assert found.range_frames == (late - 3, late + 3)
    assert (found.drifts, found.reason, found.evidence) == (False, None, "gestures")


def test_the_range_holds_the_truth_also_where_the_evidence_is_faint():
    found = [estimate(seed, 300, late=seed - 20, signal=0.2) for seed in range(40)]
    unsure = [each for each in found if each.frames is None]
    assert len(unsure) > 10
    assert all(each.reason for each in unsure)
    ranges = np.array([each.range_frames for each in found])
    truth, guesses = np.arange(40) - 20, [each.best_guess_frames for each in found]
    assert ((ranges[:, 0] <= guesses) & (guesses <= ranges[:, 1])).all()
    assert ((ranges[:, 0] <= truth) & (truth <= ranges[:, 1])).mean() >= 0.95


def test_unrelated_sound_seldom_gives_an_offset_or_a_drift():
    found = [estimate(seed, 300, signal=0) for seed in range(40)]
    assert sum(each.frames is not None or each.drifts for each in found) <= 1


@pytest.mark.parametrize("percent", [-4, -1, 0.5, 1])
def test_a_drift_is_measured_and_is_no_offset(percent):
    late = 5 + np.arange(1500) * percent / 100
    found = estimate(1, 1500, late=late, signal=0.5)
    assert (found.frames, found.drifts) == (None, True)
    assert found.drift_percent == pytest.approx(percent, abs=0.15)
    assert found.range_frames[0] <= late.min() < late.max() <= found.range_frames[1]
    assert "drifts" in found.reason


@pytest.mark.parametrize("at", [400, 750, 1100])
def test_an_offset_that_jumps_is_no_offset(at):
    found = estimate(2, 1500, late=np.where(np.arange(1500) < at, -10, 20))
    assert (found.frames, found.drifts) == (None, True)
    assert "from -10 to +20" in found.reason


def test_a_fit_beyond_the_search_is_the_best_guess_and_names_the_option():
    found = estimate(3, 3000, late=90)
    assert (found.frames, found.best_guess_frames) == (None, 90)
    assert "--reach 100" in found.reason
    assert estimate(3, 1000, late=90, reach=100).frames == 90


@pytest.mark.parametrize("frames", [1, 2, 20, 49])
def test_a_moment_is_too_short_and_leaves_the_whole_range(frames):
    found = estimate(4, frames)
    assert (found.frames, found.range_frames) == (None, (-50, 50))
    assert "2 s are needed" in found.reason


def test_a_still_person_is_named_as_the_reason():
    still = Cue([(0, np.ones((500, 1, 4)))], np.ones((500, 4)))
    found = estimate_offset([still], None, 50)
    assert (found.frames, found.best_guess_frames, found.range_frames) == (None, 0, (-50, 50))
    assert "keeps still" in found.reason


def jaws(late, face_found=True, seed=5):
    """A jaw that drops 60 ms before each rise of a noise's loudness."""
    rng = np.random.default_rng(seed)
    opening = gaussian_filter1d(rng.normal(size=500), 1.5)
    times = np.arange(500 * SAMPLES_PER_FRAME) / SAMPLES_PER_FRAME - 0.5
    loudness = np.exp(2 * np.interp(times - 1.5 - late, np.arange(500), opening))
    samples = (300 * loudness * rng.normal(size=len(times))).astype(np.int16)
    speeds = 0.02 * np.diff(opening, prepend=opening[0])
    return Cue([(0, encode_jaw(speeds, np.full(500, face_found)))], encode_openings(samples))


def test_the_jaw_answers_where_gestures_cannot_and_only_if_a_face_shows():
    faint = [cue(6, signal=0)]
    found = estimate_offset(faint, jaws(7), 50)
    assert (found.frames, found.evidence) == (7, "jaw and gestures")
    found = estimate_offset(faint, jaws(7, face_found=False), 50)
    assert (found.frames, found.evidence) == (None, "gestures")


def test_a_jaw_that_is_only_noise_does_not_drown_the_gestures():
    noise = jaws(0)._replace(audio_vectors=jaws(0, seed=9).audio_vectors)
    found = estimate_offset([cue(7, late=-4, signal=0.5)], noise, 50)
    assert (found.frames, found.evidence) == (-4, "gestures")
