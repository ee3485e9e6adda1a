"""A model's scores on a corpus: which tracks count, and the tables that the figures make."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jegal.corpus.reading import Corpus
from jegal.corpus.splits import explain_splits, straddling_speakers
from jegal.corpus.track import Track, Tracks
from jegal.errors import JegalError
from jegal.evaluation import sync
from jegal.evaluation.embedding import ChunkResult, ClipChunk
from jegal.evaluation.protocol import count_clips, plan_chunks, summarise
from jegal.evaluation.scores import (
    CONTROLS,
    MODALITIES,
    Interval,
    Score,
    Scores,
    ScoreSection,
    ScoreTable,
    SpeakerMeasure,
    metric_name,
)
from jegal.media.clock import FRAME_RATE
from jegal.metrics.ranking import RANKS, SPEAKER_CHOICES
from jegal.models.folder import Description
from jegal.settings import EvaluationSettings

log = logging.getLogger(__name__)

_MAX_GROUPS = 100
_TAGGED = ("retrieval_r10", "retrieval_r10_matched", "spotting", "speaker_2", "sync_100", "sync_25")
_MAIN_TITLES = {
    "retrieval_r10": "Retrieval, R@10",
    "retrieval_r10_matched": "Retrieval, R@10, one duration",
    "spotting": "Spotting",
    **{f"speaker_{n}": f"Speaker of {n}, corpus clips" for n in SPEAKER_CHOICES},
}
_OTHER_TITLES = {
    f"{task}_r{rank}{ending}": f"{direction}, R@{rank}{gallery}"
    for ending, gallery in (("", ""), ("_matched", ", one duration"))
    for task, direction in (("retrieval", "Retrieval"), ("gesture_retrieval", "Gesture to speech"))
    for rank in RANKS
    if f"{task}_r{rank}{ending}" not in _MAIN_TITLES
} | {"retrieval_of_2": "Retrieval, of 2"}
_SYNC_TITLES = {
    **{f"sync_{length}": f"Sync, F = {length}" for length in sync.LENGTHS},
    **{f"voice_{n}": f"Voice of {n}" for n in SPEAKER_CHOICES},
}
_SYNC_SPEAKER_TITLES = {f"speaker_{n}": f"Speaker of {n}, synchrony" for n in SPEAKER_CHOICES}
_PRINTED_BY_GROUP = ("spotting", "speaker_2", "sync_25", "sync_100", "voice_2")

AnyChunk = TypeVar("AnyChunk")
Result = TypeVar("Result")
_Groups = Mapping[str | None, Tracks]  # the whole split is under None


class _Scored(NamedTuple):
    tables: list[ScoreTable]
    of_groups: list[Score]
    clips: dict[str, int]
    facts: dict[str, Any]  # more fields of `Scores`


def score_corpus(
    model: str,
    description: Description,
    corpus: Corpus,
    split: str,
    settings: EvaluationSettings,
    by: str | None,
    embed: Callable[[list[ClipChunk]], Iterable[ChunkResult]],
    try_sync: Callable[[list[sync.SyncChunk]], Iterable[sync.Outcomes]],
) -> Scores:
    """`embed` and `try_sync` run the model on chunks, anywhere, and give the results in order."""
    tracks = _unseen_tracks(corpus, split, description)
    # A group is sampled by itself and has its own negatives, so that a small one is not left out.
    groups = grouped(tracks, by) if by and tracks else {}
    everything: _Groups = dict([(None, tracks), *groups.items()])
    is_jegal, parts = description.kind == "jegal", []
    if settings.sync or not is_jegal:
        parts.append(_score_sync(everything, split, settings.max_clips, try_sync, not is_jegal))
    if is_jegal:
        parts.insert(0, _score_tasks(everything, split, settings.max_clips, embed))
    tables = [table for part in parts for table in part.tables]
    tables += _group_tables(str(by), [score for part in parts for score in part.of_groups])

    reasons = corpus.source_column("reason")
    # Scores on another corpus must not overwrite those on the model's own.
    is_own = description.origin.get("corpus") == corpus.identity()
    section = ScoreSection(
        name=f"Scores on the {split} split" if split != "all" else "Scores on the whole corpus",
        summary=f"{len(tracks)} tracks{' of SYNTHETIC data' if corpus.synthetic else ''}. "
        + explain_splits(corpus.split_by, straddling_speakers(corpus.index)),
        tables=[table for table in tables if table.scores],
        coverage={"found": reasons.null_count, "listed": len(reasons)},
        key=split if is_own else f"{corpus.identity()}.{split}",
        tagged=_TAGGED,
    )
    return Scores(
        model=model,
        trained_on_synthetic=bool(description.origin.get("synthetic")),
        sections=[section],
        split=split,
        split_by=corpus.split_by,
        synthetic=corpus.synthetic,
        clips={name: count for part in parts for name, count in part.clips.items()},
        groups=list(groups),
        **{name: fact for part in parts for name, fact in part.facts.items()},
    )


def _unseen_tracks(corpus: Corpus, split: str, description: Description) -> Tracks:
    unseen = corpus.tracks(split, without=description.training_fingerprints)
    held_out = split in ("validation", "test")
    if seen := len(corpus.rows(split, ["row"])) - len(unseen):
        fate = "are left out" if held_out else "are included"
        log.warning("%d track(s) that the model was trained on %s.", seen, fate)
        if held_out and not unseen:
            raise JegalError(
                f"the model was trained on all of the {split} split: give it other recordings"
            )
    return unseen if held_out else corpus.tracks(split)


def grouped(tracks: Tracks, column: str) -> dict[str, Tracks]:
    """By the values of a manifest's column. Tracks with an empty cell are a group of their own."""
    names = {name for track in tracks for name, value in _labels(track).items() if value}
    if not (found := [name for name in names if name.casefold() == column.strip().casefold()]):
        raise JegalError(
            f"no track has a value for {column!r}: --by takes {', '.join(sorted(names))}"
        )
    numbers: dict[str, int] = {}
    values = (_labels(track).get(found[0]) or "(none)" for track in tracks)
    members = np.fromiter((numbers.setdefault(value, len(numbers)) for value in values), int)
    if len(numbers) > _MAX_GROUPS:
        raise JegalError(
            f"{column!r} has {len(numbers)} values, and --by takes up to {_MAX_GROUPS}"
        )
    return {value: tracks.where(members == numbers[value]) for value in sorted(numbers)}


def _labels(track: Track) -> dict[str, str | None]:
    return {**track.labels, "speaker": track.speaker, "video": track.video}


def _score_tasks(
    groups: _Groups,
    split: str,
    limit: int,
    embed: Callable[[list[ClipChunk]], Iterable[ChunkResult]],
) -> _Scored:
    plans = {group: plan_chunks(tracks, limit) for group, tracks in groups.items()}
    if not (chunks := plans[None]):
        raise _too_small(split, "fewer than two clips")
    metrics = {group: summarise(results) for group, results in _run(plans, embed)}
    whole, clips = metrics.pop(None), count_clips(chunks)
    seconds = next((c.clips[0].frames / FRAME_RATE for c in chunks if c.matched), None)
    targets = "marked words" if chunks[0].marked else "all words"
    note = f"Swapped: the same model on swapped video. {clips['natural']} clips"
    if seconds:
        note += (
            f", and {clips['matched']} of {seconds:g} s for all but the first task. Spotting is of "
            f"{targets}. The speaker's clip is picked from among other speakers' clips"
        )
    tables = [
        ScoreTable("Tasks", f"{note}.", _scores(_MAIN_TITLES, whole, {}, "corpus_clips")),
        ScoreTable("More retrieval", "", _scores(_OTHER_TITLES, whole, {}), printed=False),
    ]
    of_groups = [
        score
        for group, own in metrics.items()
        for score in _scores(_MAIN_TITLES | _OTHER_TITLES, own, {}, "corpus_clips", group)
    ]
    facts = {"matched_seconds": seconds, "spotting_targets": targets}
    return _Scored(tables, of_groups, clips, facts)


def _score_sync(
    groups: _Groups,
    split: str,
    limit: int,
    try_sync: Callable[[list[sync.SyncChunk]], Iterable[sync.Outcomes]],
    with_speaker: bool,
) -> _Scored:
    """A JEGAL model has a speaker task of its own, under the same keys."""
    plans = {group: sync.plan_sync(tracks, limit) for group, tracks in groups.items()}
    if not plans[None]:
        raise _too_small(split, "no 5 s in one shot, with sound,")
    outcomes = {group: sync.joined(results) for group, results in _run(plans, try_sync)}
    titles = _SYNC_TITLES | (_SYNC_SPEAKER_TITLES if with_speaker else {})
    whole, *of_groups = (
        _scores(titles, sync.sync_metrics(own), sync.sync_intervals(own), "synchrony", group)
        for group, own in outcomes.items()
    )
    too_short = sync.too_short(groups[None])
    trials = {name: len(outcomes[None][name][0]) for name in too_short if name in outcomes[None]}
    note = (
        "Swapped: with another track's sound. Reversed: with the gestures played backwards. From "
        f"the shortest F to the longest: {', '.join(str(trials.get(n, 0)) for n in too_short)} "
        "trials. Tracks without sound, or too short for all shifts: "
        f"{', '.join(map(str, too_short.values()))}."
    )
    joined = [score for scores in of_groups for score in scores]
    return _Scored([ScoreTable("Sync", note, whole)], joined, trials, {"too_short": too_short})


def _run(
    plans: Mapping[str | None, Sequence[AnyChunk]],
    run: Callable[[list[AnyChunk]], Iterable[Result]],
) -> Iterator[tuple[str | None, Iterator[Result]]]:
    """All the groups' chunks are one job, so that the model is loaded once. Read each in turn."""
    results = iter(run([chunk for plan in plans.values() for chunk in plan]))
    return ((group, islice(results, len(plan))) for group, plan in plans.items())


def _scores(
    titles: dict[str, str],
    metrics: dict[str, float],
    intervals: dict[str, Interval],
    measure: SpeakerMeasure | None = None,
    group: str | None = None,
) -> list[Score]:
    """Those of the tasks in `titles` that have figures."""

    def of_controls(name: str, figures: dict[str, Any]) -> dict[str, Any]:
        return {c: figures[f"{name}_{c}"] for c in CONTROLS if f"{name}_{c}" in figures}

    return [
        Score(
            task=task,
            title=title,
            modality=modality,
            value=metrics[name],
            interval=intervals.get(name),
            controls=of_controls(name, metrics),
            control_intervals=of_controls(name, intervals),
            measure=measure if task.startswith("speaker") else None,
            group=group,
        )
        for task, title in titles.items()
        for modality in MODALITIES
        if (name := metric_name(task, modality)) in metrics
    ]


def _group_tables(column: str, scores: list[Score]) -> list[ScoreTable]:
    # Clips with no word times have no gallery of one duration.
    matched = any(score.task == "retrieval_r10_matched" for score in scores)
    names = ("retrieval_r10_matched" if matched else "retrieval_r10", *_PRINTED_BY_GROUP)
    main = [score for name in names for score in scores if score.name == name]
    others = [score for score in scores if score.name not in names]
    note = "Each group is a gallery of its own, so its chance differs."
    return [
        ScoreTable(f"By {column}", note, main),
        ScoreTable(f"More by {column}", note, others, printed=False),
    ]


def _too_small(split: str, lack: str) -> JegalError:
    hint = "" if split == "all" else ": the corpus is too small to split. --split all uses it whole"
    return JegalError(f"the {split} split has {lack} to score{hint}")
