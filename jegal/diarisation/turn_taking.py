"""The probability that each person is speaking, from everyone's cues and the voices.

Every voice has an owner, who is a person in view or someone unseen. The cues of all its turns say
who that is, so weak ones add up. A turn goes to the owner unless its own cues say otherwise.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit, logsumexp, softmax

from jegal.diarisation.cues import Cues
from jegal.diarisation.markov import forward_backward
from jegal.diarisation.voices import STEP_FRAMES, Grouping, Voices

# A lead is how far a speaker's agreement exceeds a listener's. It is unknown, so several are tried.
_GESTURE_LEADS = np.geomspace(0.04, 1.6, 6)  # one for the recording, as it depends on the model
_BEAT_LEAD = 0.04
# One for each voice: where a face is found, and where it is turned away or perhaps covered.
_JAW_LEADS = np.array([[0.12, 0.0], [0.22, 0.1], [0.32, 0.25]])
# The log odds against speaking, for each frame of rest. Some people speak without their hands.
_JAW_REST_COST, _ARM_REST_COSTS = 0.1, np.array([0.004, 0.04])
_COVERED_ODDS = 0.05  # against each lead, that a face is found although its mouth is covered
_HABIT_PRIORS = np.append(np.ones(len(_JAW_LEADS)), _COVERED_ODDS).repeat(len(_ARM_REST_COSTS))
_MAX_AGREEMENT = 3.0
_MAX_LOG_ODDS = 20  # of a step

_UNSEEN_ODDS = 0.08  # that a voice is of someone unseen, against its being one given person's
_SHARING_ODDS = 0.08  # that two voices are one person's
_EXCEPTION = 0.02  # the probability that a turn is not its voice's owner's
_CHANGE_IN_SPEECH, _CHANGE_IN_PAUSE = 0.02, 0.2  # the probability of a new turn at each step
_CHANGES_WITHOUT_VOICES = 0.4  # as a share of those
_PROVEN_LOG_ODDS = 30
_SPARE_VOICES = 2  # beside those of the people in view
_CANDIDATES = 3  # the owners that are tried for each voice


def speaker_probabilities(cues: Cues, voiced: np.ndarray, voices: Voices) -> np.ndarray:
    """[T, people + 1], the last for someone unseen.

    It is unclear how the speech divides into voices, so several groupings are tried, and each
    counts as well as it fits the sound and the cues.
    """
    log_odds, present = _log_odds(cues, voiced), cues.present[::STEP_FRAMES]
    changes = np.where(voiced[::STEP_FRAMES], _CHANGE_IN_SPEECH, _CHANGE_IN_PAUSE)
    given = partial(_given_voices, log_odds, present, changes)
    found = list(map(given, voices.groupings(present.sum(1).max() + _SPARE_VOICES)))
    alone, fit = _by_cues_alone(log_odds, present, changes)
    # Voices that sound alike are told apart better from a first guess that the cues have made.
    found.append(given(voices.regrouped(alone)))
    found.append(given(voices.regrouped(_averaged(found))))
    probabilities = _averaged(found)
    if not cues.jaw.any():
        # Every grouping may mix people, and gestures seldom overrule a voice as a jaw does. So
        # where they have proved themselves over the recording, clear ones count by themselves.
        clear = expit(fit - _PROVEN_LOG_ODDS) * alone[:, :-1].max(1, keepdims=True) ** 2
        probabilities = clear * alone + (1 - clear) * probabilities
    return probabilities.repeat(STEP_FRAMES, axis=0)[: len(voiced)]


def _averaged(found: list[tuple[np.ndarray, float]]) -> np.ndarray:
    probabilities, log_weights = zip(*found, strict=True)
    return np.tensordot(softmax(log_weights), probabilities, 1)


def _log_odds(cues: Cues, voiced: np.ndarray) -> np.ndarray:
    """That a person speaks and is no listener: [steps, gesture leads, habits, people + 1].

    A habit is one pair of a lead of the jaw and a cost of resting arms.
    """

    def per_step(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values * voiced[:, None], range(0, len(voiced), STEP_FRAMES))

    def agreeing(agreement: np.ndarray, lead: np.ndarray | float) -> np.ndarray:
        bounded = agreement.clip(-_MAX_AGREEMENT, _MAX_AGREEMENT)
        return per_step(lead * bounded - lead**2 / 2 * (agreement != 0))

    gestures = [agreeing(cues.gestures, lead) for lead in _GESTURE_LEADS]
    rests = per_step(_JAW_REST_COST * cues.jaw_rests)
    leads = (np.where(cues.face_shows, found, unfound) for found, unfound in _JAW_LEADS)
    jaws = [agreeing(cues.jaw, lead) - rests for lead in leads]
    jaws.append(np.zeros_like(rests))  # a covered mouth
    habits = [jaw - per_step(cost * cues.arms_rest) for jaw in jaws for cost in _ARM_REST_COSTS]
    beats = agreeing(cues.beats, _BEAT_LEAD)
    total = np.stack(gestures, 1)[:, :, None] + np.stack(habits, 1)[:, None] + beats[:, None, None]
    return np.pad(total.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS), [(0, 0)] * 3 + [(0, 1)])


def _by_cues_alone(
    log_odds: np.ndarray, present: np.ndarray, changes: np.ndarray
) -> tuple[np.ndarray, float]:
    """The probabilities [steps, people + 1] if all voices sounded alike, and the log odds."""
    speakers, fits = forward_backward(
        log_odds.reshape(len(log_odds), -1, log_odds.shape[-1]),
        changes * _CHANGES_WITHOUT_VOICES,
        _anyone(present)[:, None],
    )
    return softmax(fits.sum(0)) @ speakers, fits.sum(0).max()


def _given_voices(
    log_odds: np.ndarray, present: np.ndarray, changes: np.ndarray, grouping: Grouping
) -> tuple[np.ndarray, float]:
    """The probabilities [steps, people + 1] if `grouping` is right, and how well it all fits."""
    voices = grouping.voices
    changes = np.where(np.diff(voices, prepend=-1), 1, np.maximum(changes, grouping.doubt))
    priors = _priors(present, grouping.doubt)[:, None, None]
    # [steps, gesture leads, habits, owners, speakers], and the same without the speakers.
    speakers, fits = forward_backward(log_odds[..., None, :], changes, priors)
    by_voice = np.tensordot(np.eye(voices.max() + 1)[voices].T, fits, 1)
    by_voice += np.log(_HABIT_PRIORS / _HABIT_PRIORS.sum())[:, None]
    owners, totals = zip(*map(_owners, logsumexp(by_voice, 2).swapaxes(0, 1)), strict=True)
    weights = np.einsum("vgho,gvo,g->vgho", softmax(by_voice, 2), owners, softmax(totals))
    probabilities = np.einsum("tghos,tgho->ts", speakers, weights[voices])
    return probabilities, logsumexp(totals) + grouping.log_weight


def _priors(present: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Who begins a turn, before any cue, for each owner of its voice: [steps, owners, speakers]."""
    anyone = _anyone(present)
    # After a cut, the owner may be in view under another label, or not at all.
    kept = ((anyone > 0) * (1 - _EXCEPTION) * (1 - doubt[:, None]))[..., None]
    return kept * np.eye(anyone.shape[1]) + (1 - kept) * anyone[:, None]


def _anyone(present: np.ndarray) -> np.ndarray:
    """Equal probabilities [steps, people + 1] for those in view and for someone unseen."""
    possible = np.pad(present, ((0, 0), (0, 1)), constant_values=True)
    return possible / possible.sum(1, keepdims=True)


def _owners(fits: np.ndarray) -> tuple[np.ndarray, float]:
    """From log likelihoods [voices, people + 1] → each owner's probability, and their total."""
    voices, unseen = np.arange(len(fits)), fits.shape[1] - 1
    prior = np.append(np.ones(unseen), _UNSEEN_ODDS)
    fits = fits + np.log(prior / prior.sum())
    likeliest = np.argsort(-fits[:, :-1], axis=1)[:, :_CANDIDATES]
    choices = np.array(list(product(*([*people, unseen] for people in likeliest))))
    scores = fits[voices, choices].sum(1)
    for later in voices[1:]:
        shares = (choices[:, :later] == choices[:, later, None]).any(1)
        scores += np.log(_SHARING_ODDS) * (shares & (choices[:, later] != unseen))
    weights = softmax(scores)
    owners = [np.bincount(column, weights, unseen + 1) for column in choices.T]
    return np.array(owners), logsumexp(scores)
