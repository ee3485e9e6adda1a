"""Learn a lab's convention from its labels, test it on labels that were held out, and apply it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from jegal.annotation.annotate import annotation_of
from jegal.annotation.classifier import Classifier, Features, decide
from jegal.annotation.labels import Labelled
from jegal.annotation.measures import frames_of, measure
from jegal.annotation.observation import Observation
from jegal.annotation.phases import phases_of
from jegal.annotation.results import Annotation
from jegal.annotation.units import CONTEXT_FRAMES, MIN_FRAMES, Activity, find_units
from jegal.annotation.wrists import Wrists
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE
from jegal.metrics.agreement import Agreement, Comparison, agreement, chance_agreement, flags_of

_MIN_GESTURES, _MIN_REST_SECONDS = 5, 3
_FOLDS = 5
_MIN_KAPPA_OVER_CHANCE = 0.2
_TRAINING_STEP, _MAX_TRAINING_FRAMES = 2, 8000  # more frames of the same labels add only time


class LearnedModel(NamedTuple):
    classifier: Classifier
    divides: bool  # whether the lab marks several gestures between leaving rest and returning


@dataclass(frozen=True)
class Convention:
    """What was learned. Without a `model`, the rules find the gestures."""

    summary: str  # a sentence that says which of the two is used, and why
    annotated: list[dict[str, Any]]  # for each labelled recording, what was taken as annotated
    scores: dict[str, Agreement] = field(default_factory=dict)  # learned, rules and chance
    model: LearnedModel | None = field(default=None, repr=False)

    def document(self) -> dict[str, Any]:
        held_out = {
            name: {
                "kappa": round(kappa, 3),
                "event_f1": round(f1, 3),
                "boundary_error": None if frames is None else round(frames / FRAME_RATE, 3),
            }
            for name, (kappa, f1, frames) in self.scores.items()
        }
        return {
            "used": "learned" if self.model else "rules",
            "summary": self.summary,
            "annotated": self.annotated,
            "held_out": held_out or None,
        }

    def annotate(self, seen: Observation, labelled: Labelled | None = None) -> Annotation:
        """The person's own gestures where they annotated, and predicted ones everywhere else."""
        gestures = list(labelled.gestures) if labelled else []
        for person, wrists in seen.tracks:
            activity, rows = Activity.of(wrists), range(len(wrists))
            if self.model:
                found = self.model.classifier.probabilities(Features(wrists, activity), rows)
                units = decide(found) & wrists.seen.any(axis=1)
            else:
                units = find_units(activity)
            if labelled:
                units = _unannotated(units, _annotated_rows(labelled, person, wrists))
            split = self.model.divides if self.model else True
            gestures += [
                measure(wrists, phases, person)
                for unit in _runs(units)
                for phases in phases_of(wrists, activity, unit, split)
            ]
        result = annotation_of(seen, gestures)
        return replace(result, method="learned from your labels") if self.model else result


def learn(recordings: Sequence[Labelled]) -> Convention:
    """The rules stay in use unless learning beats them on labels that it did not learn from."""
    annotated = [each.document() for each in recordings]
    stretches = [stretch for each in recordings for stretch in _stretches(each)]
    gestures = sum(len(stretch.gestures) for stretch in stretches)
    rest = sum(int((~stretch.is_gesture).sum()) for stretch in stretches) / FRAME_RATE
    if gestures < _MIN_GESTURES or rest < _MIN_REST_SECONDS:
        summary = (
            f"The rules are used, as there is too little to learn from: {gestures} gesture(s) and"
            f" {rest:.1f} s of rest with a hand in view. It takes at least {_MIN_GESTURES} gestures"
            f" and {_MIN_REST_SECONDS} s of rest, and a few minutes work best."
        )
        return Convention(summary, annotated)
    held_out = _cross_validated(stretches)
    learned, chance = agreement(held_out), chance_agreement(held_out)
    rules = agreement([stretch.compared(stretch.by_rules()) for stretch in stretches])
    scores = {"learned": learned, "rules": rules, "chance": chance}
    if learned.kappa <= rules.kappa:
        summary = "The rules are used, as learning did not beat them on held-out labels."
    elif learned.kappa < chance.kappa + _MIN_KAPPA_OVER_CHANCE:
        summary = (
            "The rules are used, as learning was hardly better than chance on held-out labels."
            " Check that the labels belong to these recordings."
        )
    else:
        model = _fit(stretches, [np.ones(len(stretch.rows), bool) for stretch in stretches])
        summary = "Your convention is used, as it beat the rules on held-out labels."
        return Convention(summary, annotated, scores, model)
    return Convention(summary, annotated, scores)


class _Track(NamedTuple):
    wrists: Wrists
    activity: Activity
    features: Features
    units: np.ndarray  # by the rules


class _Stretch:
    """Annotated rows of a track, with a hand in view. Its events count from its own start."""

    def __init__(self, track: _Track, rows: range, gestures: Sequence[range]) -> None:
        """`gestures` are in rows of the track."""
        self.track, self.rows = track, rows
        inside = (range(max(g.start, rows.start), min(g.stop, rows.stop)) for g in gestures)
        self.gestures = [_moved(gesture, -rows.start) for gesture in inside if gesture]
        self.is_gesture = flags_of(self.gestures, len(rows))
        # At each unit's middle frame: how much dividing it reduces the error in the gesture count.
        self.dividing = np.zeros(len(rows))
        starts = np.bincount([gesture.start for gesture in self.gestures], minlength=len(rows))
        for unit in _runs(self.is_gesture):
            theirs, ours = starts[unit].sum(), len(self.events(unit, divides=True))
            self.dividing[unit[len(unit) // 2]] = abs(theirs - 1) - abs(theirs - ours)

    def events(self, unit: range, divides: bool) -> list[range]:
        if not divides:
            return [unit]
        wrists, activity, *_ = self.track
        found = phases_of(wrists, activity, _moved(unit, self.rows.start))
        return [_moved(each.frames, -wrists.first - self.rows.start) for each in found]

    def by_rules(self) -> list[range]:
        units = _runs(self.track.units[self.rows])
        return [event for unit in units for event in self.events(unit, divides=True)]

    def compared(self, guess: list[range]) -> Comparison:
        return Comparison(len(self.rows), self.gestures, guess)


def _stretches(labelled: Labelled) -> list[_Stretch]:
    stretches = []
    for person, wrists in labelled.seen.tracks:
        if runs := _runs(_annotated_rows(labelled, person, wrists) & wrists.seen.any(axis=1)):
            activity = Activity.of(wrists)
            track = _Track(wrists, activity, Features(wrists, activity), find_units(activity))
            own = [wrists.rows(frames_of(g)) for g in labelled.gestures if g.person == person]
            stretches += [_Stretch(track, rows, own) for rows in runs]
    return stretches


def _cross_validated(stretches: list[_Stretch]) -> list[Comparison]:
    """Each block of time is predicted by a model that saw neither it nor the frames around it."""
    sizes = [len(stretch.rows) for stretch in stretches]
    folds = np.split(np.arange(sum(sizes)) * _FOLDS // sum(sizes), np.cumsum(sizes)[:-1])
    probabilities = [np.zeros(size) for size in sizes]
    divides = np.ones(_FOLDS, bool)
    for fold in range(_FOLDS):
        blocks = [
            (index, range(*run))
            for index, own in enumerate(folds)
            for run in true_runs(own == fold)
        ]
        near: dict[Wrists, list[range]] = {}
        for index, block in blocks:
            rows = _moved(block, stretches[index].rows.start)
            widened = range(rows.start - CONTEXT_FRAMES, rows.stop + CONTEXT_FRAMES)
            near.setdefault(stretches[index].track.wrists, []).append(widened)
        usable = [
            ~flags_of([_moved(r, -s.rows.start) for r in near.get(s.track.wrists, [])], len(s.rows))
            for s in stretches
        ]
        if not any(map(np.any, usable)):  # the block is then predicted as rest
            continue
        classifier, divides[fold] = _fit(stretches, usable)
        for index, block in blocks:
            track, rows = stretches[index].track, _moved(block, stretches[index].rows.start)
            probabilities[index][block] = classifier.probabilities(track.features, rows)
    return [
        stretch.compared([
            event
            for unit in _runs(decide(found))
            for event in stretch.events(unit, divides[own[unit[len(unit) // 2]]])
        ])
        for stretch, own, found in zip(stretches, folds, probabilities, strict=True)
    ]  # fmt: skip


def _fit(stretches: list[_Stretch], usable: list[np.ndarray]) -> LearnedModel:
    """`usable` marks the frames of each stretch that may be learned from."""
    step = max(_TRAINING_STEP, sum(map(np.count_nonzero, usable)) // _MAX_TRAINING_FRAMES)
    features, is_gesture, dividing = [], [], 0.0
    for stretch, flags in zip(stretches, usable, strict=True):
        frames = np.flatnonzero(flags)[::step]
        features.append(stretch.track.features.at(stretch.rows.start + frames))
        is_gesture.append(stretch.is_gesture[frames])
        dividing += stretch.dividing[flags].sum()
    return LearnedModel(
        Classifier(np.vstack(features), np.concatenate(is_gesture)), bool(dividing > 0)
    )


def _annotated_rows(labelled: Labelled, person: str, wrists: Wrists) -> np.ndarray:
    """bool [T]. Someone who was not annotated may still have been given a label or two."""
    if person in labelled.people:
        return labelled.covered[wrists.first :][: len(wrists)]
    own = [wrists.rows(frames_of(each)) for each in labelled.gestures if each.person == person]
    return flags_of(own, len(wrists))


def _unannotated(units: np.ndarray, annotated: np.ndarray) -> np.ndarray:
    """A short overhang of a unit that the person has labelled is no gesture of its own."""
    kept = units & ~annotated
    for first, stop in true_runs(units):
        if annotated[first:stop].any() and kept[first:stop].sum() < FRAME_RATE:
            kept[first:stop] = False
    return kept


def _runs(flags: np.ndarray) -> list[range]:
    return [range(first, stop) for first, stop in true_runs(flags) if stop - first >= MIN_FRAMES]


def _moved(frames: range, by: int) -> range:
    return range(frames.start + by, frames.stop + by)
