"""From vectors of movement and sound to an offset, its range, and whether it drifts.

Each shift of the sound gets a score, in standard deviations of the scores of wrong shifts. Over
time, a constant offset is a level line through those scores, and a drift is a sloping one.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from jegal.inference.synchrony import agreement
from jegal.media.clock import FRAME_RATE
from jegal.sync.results import Offset

SURE = 0.99
NULL_FRAMES = 200  # shifts beyond the search, which give the null distribution
TOLERANCE_FRAMES = 3  # offsets this near each other count as one
_FEWEST_FRAMES = 2 * FRAME_RATE
_PEAK_FRAMES = 10  # shifts this near the peak are left out of the null distribution
_LEAST_DEVIATION = 1e-2  # with still hands or silence, the scores are only rounding error
_JAW_WEIGHT = 2.5  # its peak is so many times as high as that of gestures
_RANGE_SHARPNESS, _RANGE_TAIL = 0.8, 0.01
_MAX_DRIFT = 0.05  # which includes 24 frames/s taken for 25
# The longer the time, the likelier it is that a clock has drifted by more than the tolerance.
_DRIFT_PRIOR_FRAMES, _DRIFT_PRIORS = (30 * FRAME_RATE, 60 * FRAME_RATE), (0.1, 0.4)
_DRIFT_SUSPECTED, _DRIFT_FOUND = 0.5, 0.9
_TIME_BLOCKS = 120

Stretch = tuple[int, np.ndarray]  # the first frame, and vectors [T, parts, D] from there


class Cue(NamedTuple):
    """One kind of movement, and the sound in the same space."""

    stretches: Sequence[Stretch]
    audio_vectors: np.ndarray  # [T, D]
    audio_first: int = 0


class _Scores(NamedTuple):
    frames: np.ndarray  # [T], of the file
    rows: np.ndarray  # [T, shifts]; their sum is each shift's score


class _Drift(NamedTuple):
    probability: float
    score: float
    middle: int  # the offset half way through
    change: int  # from the first frame to the last


def estimate_offset(people: Sequence[Cue], jaws: Cue | None, reach_frames: int) -> Offset:
    """`people` are the gestures of each person who may be the speaker. `jaws` are everyone's."""
    # A jaw that is badly seen would drown the gestures, so they are also tried alone.
    tried = [_estimate(gestures, None, reach_frames) for gestures in people]
    if jaws and _frames_seen(jaws) >= _FEWEST_FRAMES:
        tried.append(_estimate(people[0], jaws, reach_frames))
    _, best = max(tried, key=lambda pair: pair[0])
    # Each try is one more chance for unrelated sound to fit.
    tries = sum(offset.watched_frames >= _FEWEST_FRAMES for _, offset in tried)
    best = replace(best, confidence=best.confidence ** max(tries, 1))
    if best.frames is not None and best.confidence < SURE:
        return replace(best, frames=None, reason=_too_faint(best))
    return best


def drifting(offset: Offset, first: int, last: int, frames_apart: float) -> Offset:
    """`offset`, for a sound that is `first` frames late at one time and `last` at a later one."""
    percent = round(100 * (last - first) / frames_apart, 2)
    return replace(
        _spanning(offset, first, last),
        drifts=True,
        drift_percent=percent,
        reason=f"the sound drifts by {percent:+g}%: its offset goes from {first:+d} to {last:+d} "
        f"frames in {frames_apart / FRAME_RATE:.0f} s",
    )


def _spanning(offset: Offset, first: int, last: int) -> Offset:
    low, high = sorted((first, last))
    spread = (low - TOLERANCE_FRAMES, high + TOLERANCE_FRAMES)
    return replace(offset, frames=None, best_guess_frames=(low + high) // 2, range_frames=spread)


def _estimate(gestures: Cue, jaws: Cue | None, reach_frames: int) -> tuple[float, Offset]:
    """The offset, after the score of the line that fits best."""
    in_view = _frames_seen(gestures)
    usable = min(in_view, len(gestures.audio_vectors))
    reach = min(reach_frames, usable // 4)
    furthest = min(reach + NULL_FRAMES, 3 * usable // 4)
    shifts = np.arange(-furthest, furthest + 1)
    weighted = [(gestures, 1.0)]
    if jaws:
        weighted.append((jaws, _JAW_WEIGHT * math.sqrt(min(1, _frames_seen(jaws) / in_view))))
    scores = _combined(weighted, shifts, reach)
    curve = scores.rows.sum(0)
    peak = _peak(curve, shifts, reach)
    unsure = Offset(
        frames=None,
        best_guess_frames=int(shifts[peak]),
        range_frames=(-reach_frames, reach_frames),
        confidence=0.0,
        evidence="jaw and gestures" if jaws else "gestures",
        searched_frames=reach,
        watched_frames=in_view,
    )
    if usable < _FEWEST_FRAMES:
        seconds = usable / FRAME_RATE
        reason = f"a person is in view with sound for only {seconds:.1f} s, and 2 s are needed"
        return -math.inf, replace(unsure, reason=reason)
    if curve.std() < 0.1:
        return 0.0, replace(unsure, reason="the person keeps still, or the sound is silent")
    drift = _drift(scores, shifts, reach)
    ends = drift.middle - drift.change // 2, drift.middle + drift.change // 2
    if drift.probability >= _DRIFT_FOUND and drift.score >= curve.max():
        return drift.score, drifting(unsure, *ends, float(np.ptp(scores.frames)))
    offset = _constant(unsure, curve, shifts, reach)
    score = float(curve[offset.best_guess_frames + furthest])
    if offset.frames is not None and (jump := _jump(scores, shifts, reach)):
        reason = "the offset changes from {:+d} to {:+d} frames during the recording".format(*jump)
        offset = replace(_spanning(offset, *jump), confidence=0.0, drifts=True, reason=reason)
    elif drift.probability >= _DRIFT_SUSPECTED and abs(offset.best_guess_frames) <= reach:
        low, high = offset.range_frames
        offset = replace(
            offset,
            frames=None,
            confidence=min(offset.confidence, 1 - drift.probability),
            range_frames=(min(low, *ends), max(high, *ends)),
            reason="the sound may drift, from {:+d} to {:+d} frames".format(*ends),
        )
    return score, offset


def _constant(unsure: Offset, curve: np.ndarray, shifts: np.ndarray, reach: int) -> Offset:
    """`unsure`, with what the `curve` of scores says of one constant offset."""
    peak, highest = _peak(curve, shifts, reach), int(curve.argmax())
    beyond = curve[highest] > curve[peak]
    if beyond and _confidence(curve, highest, len(shifts)) >= SURE:
        guess = int(shifts[highest])
        short = reach < abs(guess) <= unsure.range_frames[1]
        advice = "the clip is too short to be sure" if short else f"give --reach {abs(guess) + 10}"
        return replace(
            unsure,
            best_guess_frames=guess,
            range_frames=_range(curve, shifts, highest, abs(shifts - guess) <= _PEAK_FRAMES),
            reason=f"the best fit lies beyond the search: {advice}",
        )
    confidence = 0.0 if beyond else _confidence(curve, peak, 2 * reach + 1)
    offset = replace(unsure, confidence=confidence)
    if confidence >= SURE:
        near = abs(shifts - shifts[peak]) <= _PEAK_FRAMES
        spread = _range(curve, shifts, peak, near)
        return replace(offset, frames=offset.best_guess_frames, range_frames=spread)
    if reach == unsure.range_frames[1]:  # otherwise the truth may lie where nothing was searched
        offset = replace(offset, range_frames=_range(curve, shifts, peak, abs(shifts) <= reach))
    return replace(offset, reason=_too_faint(offset))


def _too_faint(offset: Offset) -> str:
    return (
        f"in {offset.watched_frames / FRAME_RATE:.0f} s, the {offset.evidence} fit no offset "
        "clearly better than others; a longer stretch of the speaker would help"
    )


def _frames_seen(cue: Cue) -> int:
    return sum(int((~np.isnan(vectors[:, 0, 0])).sum()) for _, vectors in cue.stretches)


def _combined(weighted: list[tuple[Cue, float]], shifts: np.ndarray, reach: int) -> _Scores:
    """The cues' scores in order of time, scaled so that their sum has a deviation of 1."""
    norm = math.hypot(*(weight for _, weight in weighted))
    each = [(_scores(cue, shifts, reach), weight / norm) for cue, weight in weighted]
    frames = np.concatenate([scores.frames for scores, _ in each])
    rows = np.concatenate([weight * scores.rows for scores, weight in each])
    order = frames.argsort(kind="stable")
    return _Scores(frames[order], rows[order])


def _scores(cue: Cue, shifts: np.ndarray, reach: int) -> _Scores:
    cosines = np.ma.masked_invalid(
        np.concatenate(
            [
                agreement(vectors, cue.audio_vectors, shifts.tolist(), first - cue.audio_first)
                for first, vectors in cue.stretches
            ]
        )
    )
    # A sum over fewer frames varies less, so each shift is scaled by its own count.
    rows = (cosines - cosines.mean(1)[:, None]).filled(0) / np.sqrt(cosines.count(0).clip(min=1))
    curve = rows.sum(0)
    null = _null(curve, _peak(curve, shifts, reach))
    frames = np.concatenate([first + np.arange(len(vectors)) for first, vectors in cue.stretches])
    return _Scores(frames, rows / max(null.std() if len(null) else 0, _LEAST_DEVIATION))


def _peak(curve: np.ndarray, shifts: np.ndarray, reach: int) -> int:
    """Where all shifts score alike, it is at no shift."""
    searched = np.where(abs(shifts) <= reach, curve, -np.inf)
    return int(searched.argmax()) if curve.std() > 1e-3 else len(shifts) // 2


def _null(curve: np.ndarray, peak: int) -> np.ndarray:
    return curve[abs(np.arange(len(curve)) - peak) > _PEAK_FRAMES]


def _confidence(curve: np.ndarray, peak: int, searched: int) -> float:
    """The chance that a curve like this one away from its peak stays lower in `searched` shifts."""
    null = _null(curve, peak)
    deviation = max(null.std(), 1)  # which `_scores` scaled it to, unless it is nearly flat
    pace = max(np.diff(null).std() / deviation, 0.1)  # the share of independent shifts
    height, freedom = (curve[peak] - null.mean()) / deviation, len(null) * pace / 2
    # Rice's rate of upward crossings, for a deviation that is itself an estimate.
    rate = pace / (2 * np.pi) * (1 + height**2 / freedom) ** ((1 - freedom) / 2)
    return float(special.stdtr(freedom, height) * np.exp(-searched * rate))


def _range(
    curve: np.ndarray, shifts: np.ndarray, peak: int, possible: np.ndarray
) -> tuple[int, int]:
    """Where the posterior lies, if the true shift is expected to score about as the peak does."""
    weights = special.softmax(_RANGE_SHARPNESS * max(curve[peak], 0) * curve[possible])
    tails = [_RANGE_TAIL, 1 - _RANGE_TAIL]
    low, high = shifts[possible][weights.cumsum().searchsorted(tails)].tolist()
    # People differ in how far their movement leads their voice, which no curve shows.
    guess = int(shifts[peak])
    return min(low - 1, guess - TOLERANCE_FRAMES), max(high + 1, guess + TOLERANCE_FRAMES)


def _drift(scores: _Scores, shifts: np.ndarray, reach: int) -> _Drift:
    """The best sloping line, and the probability that the offset follows any such line."""
    span = int(np.ptp(scores.frames))
    most = min(int(_MAX_DRIFT * span), NULL_FRAMES)
    sizes = np.arange(TOLERANCE_FRAMES + 1, most + 1, 2)
    if not len(sizes):
        return _Drift(0.0, 0.0, 0, 0)
    changes = np.concatenate([-sizes, sizes])
    starts = np.unique(np.linspace(0, len(scores.frames), _TIME_BLOCKS, endpoint=False).astype(int))
    blocks = np.pad(np.add.reduceat(scores.rows, starts), [(0, 0), (most, most)])
    times = np.add.reduceat(scores.frames, starts) / np.diff(starts, append=len(scores.frames))
    places = (times - scores.frames[0]) / span - 0.5
    moved = np.lib.stride_tricks.sliding_window_view(blocks, len(shifts), axis=1)
    leads = most + np.rint(changes[:, None] * places).astype(int)
    lines = np.stack([moved[np.arange(len(starts)), lead].sum(0) for lead in leads])
    searched = abs(shifts) <= reach + abs(changes[:, None]) / 2  # some part of the line is in reach
    prior = searched / searched.sum(1, keepdims=True) / abs(changes[:, None])  # slow ones are usual
    sloping = special.logsumexp(_log_likelihood_ratio(lines), b=prior / prior.sum())
    level = _log_likelihood_ratio(scores.rows.sum(0)[abs(shifts) <= reach])
    # The sound may also be unrelated, which has a ratio of 1.
    others = np.logaddexp(special.logsumexp(level, b=1 / len(level)), 0)
    odds = special.logit(np.interp(span, _DRIFT_PRIOR_FRAMES, _DRIFT_PRIORS)) + sloping - others
    probability = special.expit(odds)
    line, middle = np.unravel_index(np.where(searched, lines, -np.inf).argmax(), lines.shape)
    return _Drift(
        float(probability), float(lines[line, middle]), int(shifts[middle]), int(changes[line])
    )


def _log_likelihood_ratio(scores: np.ndarray) -> np.ndarray:
    """Of a true line against noise, if its expected score is half-normal with a scale of 4."""
    variance = 4**2
    shrunk = scores * math.sqrt(variance / (1 + variance))
    return shrunk**2 / 2 + special.log_ndtr(shrunk) + math.log(2 / math.sqrt(1 + variance))


def _jump(scores: _Scores, shifts: np.ndarray, reach: int) -> tuple[int, int] | None:
    """Two offsets that differ, if the parts before and after some time are each sure of one."""
    for cut in (len(scores.rows) * quarters // 4 for quarters in (2, 1, 3)):
        before = _offset_of_part(scores.rows, slice(cut), shifts, reach)
        after = _offset_of_part(scores.rows, slice(cut, None), shifts, reach)
        if before is not None and after is not None and abs(after - before) > TOLERANCE_FRAMES:
            return before, after
    return None


def _offset_of_part(rows: np.ndarray, part: slice, shifts: np.ndarray, reach: int) -> int | None:
    # At a large shift, a part near the start or the end has little or no sound under it.
    heard = np.count_nonzero(rows[part], axis=0)
    enough = heard > heard.max() / 2
    if enough.sum() < 4 * _PEAK_FRAMES:
        return None
    shares = heard[enough] / np.count_nonzero(rows[:, enough], axis=0)
    curve = rows[part, enough].sum(0) / np.sqrt(shares)
    peak = _peak(curve, shifts[enough], reach)
    return int(shifts[enough][peak]) if _confidence(curve, peak, 2 * reach + 1) >= SURE else None
