"""Group speech by the sound of the voice, with models that are fitted to the recording itself.

Each voice is a Gaussian over cepstra. It says which stretches belong together, and not whose they
are. Nothing about a voice is kept.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.fft import dct
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import logsumexp

from jegal.diarisation.markov import forward_backward
from jegal.media.clock import SAMPLE_RATE, SAMPLES_PER_FRAME
from jegal.media.mel import HOP_SAMPLES, log_mel

STEP_FRAMES = 5
COLUMNS_PER_FRAME = SAMPLES_PER_FRAME // HOP_SAMPLES
_MAX_VOICES = 8
_CEPSTRA = 16
_LOUD_RANGE = 4.5  # in log amplitude, below the loudest sound of the second around
_SPECTRAL_RANGE = 10  # a band that is further below the whole sound is noise
_MIN_LOUD_COLUMNS = 3  # in a step
_COLUMN_WEIGHT = 0.15  # neighbouring columns are far from independent
# Each voice's mean and covariance start as this many columns of the average voice's.
_PRIOR_MEAN_COLUMNS, _PRIOR_SPREAD_COLUMNS = 60, 600
_MAX_LOG_ODDS = 1.5  # of a step, so that a cough or a laugh cannot make a turn
_SHORT_DOUBT = 0.2  # that speech is one voice's, where there is too little to tell
_COST_OF_A_VOICE = 0.05  # for each column: a further Gaussian always fits one voice a bit better
_FIT_WEIGHT = 0.3  # of the sound against the cues, in comparing groupings
_CHANGE_IN_SPEECH, _CHANGE_AFTER_PAUSE = 0.02, 0.2
_SMOOTHED_STEPS = 7  # for the first guess
_FOLDS, _STEPS_IN_FOLD = 4, 5
_ROUNDS, _REGROUPING_ROUNDS = 4, 2


class Grouping(NamedTuple):
    voices: np.ndarray  # [steps]: the likeliest voice, from 0
    doubt: np.ndarray  # [steps]: the probability that it is another
    log_weight: float  # how well it fits the sound, beside the other groupings


def spectrogram(audio: np.ndarray, frames: int) -> np.ndarray:
    """Log-mel [4 × frames, 80] of int16 `audio`, which may end early."""
    samples = np.zeros(frames * SAMPLES_PER_FRAME, np.float32)
    samples[: len(audio)] = audio[: len(samples)]
    return log_mel(torch.from_numpy(samples)).numpy()


class Voices:
    """The speech of one stretch, in steps of `STEP_FRAMES`."""

    def __init__(self, mel: np.ndarray, voiced: np.ndarray) -> None:
        moments = _moments(mel, voiced)
        self._steps = len(moments)
        self._heard = np.flatnonzero(moments[:, -1, -1] >= _MIN_LOUD_COLUMNS)
        self._moments = moments[self._heard]
        self._too_short = len(self._heard) < _FOLDS * _STEPS_IN_FOLD

    def groupings(self, most: int) -> list[Grouping]:
        """As one voice, as two, and so on up to `most`, by the sound alone."""
        if self._too_short:
            return [self.regrouped(np.ones((self._steps, 1)))]
        means = uniform_filter1d(self._moments[:, -1, :-1], _SMOOTHED_STEPS, axis=0)
        guesses = cut_tree(linkage(means, "ward"), range(min(most, _MAX_VOICES), 0, -1)).T
        return [self._fitted(np.eye(guess.max() + 1)[guess], _ROUNDS) for guess in guesses]

    def regrouped(self, probabilities: np.ndarray) -> Grouping:
        """With a voice for each speaker of `probabilities` [steps, speakers] who says enough."""
        if self._too_short:
            return Grouping(np.zeros(self._steps, int), np.full(self._steps, _SHORT_DOUBT), 0)
        shares = probabilities[self._heard]
        said = np.bincount(shares.argmax(1), minlength=shares.shape[1])
        most_heard = np.argsort(-said)[:_MAX_VOICES]
        kept = most_heard[said[most_heard] >= min(_STEPS_IN_FOLD, said.max())]
        return self._fitted(shares[:, kept], _REGROUPING_ROUNDS)

    def _fitted(self, shares: np.ndarray, rounds: int) -> Grouping:
        """Expectation-maximisation from a first guess [heard steps, voices]."""
        count, after_pause = shares.shape[1], np.diff(self._heard, prepend=0) > 1
        changes = np.where(after_pause, _CHANGE_AFTER_PAUSE, _CHANGE_IN_SPEECH)
        for _ in range(rounds):
            fits = _COLUMN_WEIGHT * _held_out_fits(self._moments, shares)
            fits = np.maximum(fits, fits.max(1, keepdims=True) - _MAX_LOG_ODDS)
            shares, totals = forward_backward(fits, changes, np.full(count, 1 / count))
        cost = count * _COST_OF_A_VOICE * _COLUMN_WEIGHT * self._moments[:, -1, -1].sum()
        nearest = np.interp(range(self._steps), self._heard, range(len(shares))).round().astype(int)
        voices = np.unique(shares.argmax(1), return_inverse=True)[1]
        return Grouping(
            voices[nearest], 1 - shares.max(1)[nearest], _FIT_WEIGHT * (totals.sum() - cost)
        )


def _moments(mel: np.ndarray, voiced: np.ndarray) -> np.ndarray:
    """For each step, the sum of x xᵀ over its loud columns, where x is whitened cepstra and a 1."""
    level = logsumexp(2 * mel, axis=1) / 2
    loud = level > maximum_filter1d(level, SAMPLE_RATE // HOP_SAMPLES) - _LOUD_RANGE
    loud &= voiced.repeat(COLUMNS_PER_FRAME)
    columns = STEP_FRAMES * COLUMNS_PER_FRAME
    rows = np.zeros((len(mel) + -len(mel) % columns, _CEPSTRA + 1))
    if loud.any():
        floored = np.logaddexp(mel[loud], level[loud, None] - _SPECTRAL_RANGE, dtype=float)
        cepstra = dct(floored, norm="ortho")[:, :_CEPSTRA]
        cepstra -= cepstra.mean(0)
        spread = np.linalg.cholesky(cepstra.T @ cepstra / len(cepstra) + 1e-3 * np.eye(_CEPSTRA))
        whitened = np.linalg.solve(spread, cepstra.T).T
        rows[np.flatnonzero(loud)] = np.pad(whitened, ((0, 0), (0, 1)), constant_values=1)
    steps = rows.reshape(-1, columns, _CEPSTRA + 1)
    return steps.transpose(0, 2, 1) @ steps


def _held_out_fits(moments: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Log likelihoods [steps, voices]. A voice that was fitted to a step would always keep it."""
    flat, fits = moments.reshape(len(moments), -1), np.empty_like(shares)
    folds = np.arange(len(moments)) // _STEPS_IN_FOLD % _FOLDS
    for fold in range(_FOLDS):
        held = folds == fold
        models = _gaussians((shares[~held].T @ flat[~held]).reshape(-1, *moments.shape[1:]))
        distances = flat[held] @ np.linalg.inv(models).reshape(len(models), -1).T
        fits[held] = -(distances + flat[held, -1:] * np.linalg.slogdet(models)[1]) / 2
    return fits


def _gaussians(moments: np.ndarray) -> np.ndarray:
    """From each voice's sum of x xᵀ → its expected x xᵀ, shrunk towards the average voice."""
    counts, sums = moments[:, -1:, -1:] + 1e-6, moments[:, :, -1:]
    scatters = moments - sums * sums.swapaxes(1, 2) / counts
    usual = scatters.sum(0) / counts.sum() + 1e-3 * np.diag([*np.ones(_CEPSTRA), 0])
    spreads = (scatters + _PRIOR_SPREAD_COLUMNS * usual) / (counts + _PRIOR_SPREAD_COLUMNS)
    average = sums.sum(0) / counts.sum()
    means = (sums + _PRIOR_MEAN_COLUMNS * average) / (counts + _PRIOR_MEAN_COLUMNS)
    return spreads + means * means.swapaxes(1, 2)
