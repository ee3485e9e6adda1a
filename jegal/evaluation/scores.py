"""The result of scoring a model, on a corpus or on benchmarks. writing.py has its file forms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from jegal.evaluation.benchmarks.evidence import Case, WordCount

MODALITIES = ("both", "text", "audio")
CONTROLS = ("swapped", "reversed", "chance", "blind")

Interval = tuple[float, float]
# Three measures share the keys `speaker_N`, and cannot be compared. docs/scores.md defines them.
SpeakerMeasure = Literal["corpus_clips", "synchrony", "listed_negatives"]


@dataclass(frozen=True, kw_only=True)
class Score:
    """One figure, beside its controls."""

    task: str
    title: str
    modality: str = "both"  # what the model was given of the speech
    value: float
    interval: Interval | None = None  # 95%
    controls: dict[str, float]  # by CONTROLS
    control_intervals: dict[str, Interval] = field(default_factory=dict)
    is_rank: bool = False  # otherwise it is in percent
    measure: SpeakerMeasure | None = None
    group: str | None = None  # the value of the `by` column that it is limited to
    found: int | None = None  # the rows of a benchmark that it is of
    listed: int | None = None  # the rows that it would be of, with no clip missing

    @property
    def name(self) -> str:
        return metric_name(self.task, self.modality)


@dataclass(frozen=True)
class ScoreTable:
    title: str
    note: str  # what is asked, and of which clips
    scores: list[Score]
    printed: bool = True  # otherwise it is in files only

    def rows(self) -> list[list[Score]]:
        """The scores that differ only in their modality."""
        rows: dict[tuple[str, str | None], list[Score]] = {}
        for score in self.scores:
            rows.setdefault((score.task, score.group), []).append(score)
        return list(rows.values())

    @property
    def modalities(self) -> list[str]:
        return [name for name in MODALITIES if any(s.modality == name for s in self.scores)]

    @property
    def controls(self) -> list[str]:
        return [name for name in CONTROLS if any(name in s.controls for s in self.scores)]


@dataclass(frozen=True, kw_only=True)
class ScoreSection:
    """The scores on one split of a corpus, or on one benchmark's list."""

    name: str
    summary: str  # what was scored
    tables: list[ScoreTable]
    coverage: dict[str, int]  # `found` and `listed`
    key: str  # what its metrics and tags start with in MLflow
    tagged: tuple[str, ...]  # the main scores, which are the ones shown there
    # Of a benchmark only:
    file: str | None = None
    released: bool = False  # whether the list is the one that its authors released
    missing: list[str] = field(default_factory=list)  # clips, negatives included
    published: dict[str, dict[str, float]] = field(default_factory=dict)  # by task and modality
    best: list["Case"] = field(default_factory=list)
    worst: list["Case"] = field(default_factory=list)
    words: list["WordCount"] = field(default_factory=list)

    @property
    def scores(self) -> list[Score]:
        return [score for table in self.tables for score in table.scores]


@dataclass(frozen=True, kw_only=True, repr=False)
class Scores:
    """One model's scores.

    `print(scores)` shows the tables, `scores["spotting"]` is one `Score` with its controls,
    `scores.metrics` holds every percentage by name, and `scores.save("scores.csv")` writes a file.
    """

    model: str
    trained_on_synthetic: bool
    sections: list[ScoreSection]
    # On a corpus:
    split: str | None = None
    split_by: str | None = None
    synthetic: bool = False
    clips: dict[str, int] = field(default_factory=dict)  # in each gallery, or each sync score
    too_short: dict[str, int] = field(default_factory=dict)  # tracks that a sync score leaves out
    matched_seconds: float | None = None
    spotting_targets: str | None = None
    groups: list[str] = field(default_factory=list)  # the values of the `by` column
    # On benchmarks:
    missing: dict[str, str] = field(default_factory=dict)  # each missing clip's reason

    def __iter__(self) -> Iterator[Score]:
        """Every score, except those of the groups."""
        return iter(self._of_group(None))

    def __contains__(self, name: object) -> bool:
        return any(score.name == name for score in self)

    def __getitem__(self, name: str) -> Score:
        named = {score.name: score for score in self}
        if name not in named:
            raise KeyError(f"there is no score {name!r}, only {', '.join(named)}")
        return named[name]

    @property
    def metrics(self) -> dict[str, float]:
        """Each percentage under its name, and each control as in `spotting_chance`."""
        return figures(score for score in self if not score.is_rank)

    @property
    def median_ranks(self) -> dict[str, float]:
        return figures(score for score in self if score.is_rank)

    @property
    def intervals(self) -> dict[str, Interval]:
        return intervals(self)

    @property
    def measures(self) -> dict[str, SpeakerMeasure]:
        """Which measure each speaker score is."""
        return {score.name: score.measure for score in self if score.measure}

    @property
    def by(self) -> dict[str, dict[str, Any]]:
        """The `metrics` and `intervals` of each group."""
        scores = {group: self._of_group(group) for group in self.groups}
        return {g: {"metrics": figures(s), "intervals": intervals(s)} for g, s in scores.items()}

    @property
    def coverage(self) -> dict[str, int]:
        """How many sources of the corpus, or rows of the lists, were `listed` and `found`."""
        return {
            key: sum(section.coverage[key] for section in self.sections)
            for key in ("found", "listed")
        }

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        from jegal.evaluation.writing import document

        return document([self])

    def save(self, path: str | Path) -> None:
        """Write a .json, .csv or .html file, locally or on S3."""
        from jegal.evaluation.writing import write_scores

        write_scores(path, [self])

    def __str__(self) -> str:
        from jegal.evaluation.writing import plain_text

        return plain_text([self])

    def __repr__(self) -> str:
        main = {name for section in self.sections for name in section.tagged}
        values = "".join(f", {s.name}={s.value:.1f}" for s in self if s.name in main)
        return f"Scores(model={self.model!r}{values})"

    def _of_group(self, group: str | None) -> list[Score]:
        return [s for section in self.sections for s in section.scores if s.group == group]


def metric_name(task: str, modality: str) -> str:
    return task if modality == "both" else f"{task}_{modality}"


def figures(scores: Iterable[Score]) -> dict[str, float]:
    """Each score under its name, and each control under that name and its own."""
    flat = {}
    for score in scores:
        flat[score.name] = score.value
        flat |= {f"{score.name}_{control}": value for control, value in score.controls.items()}
    return flat


def intervals(scores: Iterable[Score]) -> dict[str, Interval]:
    """Under the names of `figures`, where there are any."""
    flat: dict[str, Interval] = {}
    for score in scores:
        flat |= {score.name: score.interval} if score.interval else {}
        flat |= {f"{score.name}_{name}": each for name, each in score.control_intervals.items()}
    return flat
