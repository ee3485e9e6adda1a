"""What every benchmark's scoring takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jegal.evaluation.benchmarks.lists import BenchmarkList, ListedClip, ListedRow, Phrase
from jegal.evaluation.scores import Score, ScoreTable, SpeakerMeasure
from jegal.metrics.intervals import bootstrap_interval, median_interval
from jegal.models.skill import UNMEASURED_THRESHOLD
from jegal.spotting.movement import Movement

_CONTROLS = ("swapped", "chance", "blind")


class ClipVectors(NamedTuple):
    """One model's vectors of one clip."""

    frames: np.ndarray  # [T, D], of unit length; zeros where nobody is in view
    words: dict[Phrase, dict[str, np.ndarray]]  # [W, D], by modality: both, text and audio
    movement: Movement | None = None

    def arrays(self) -> dict[str, np.ndarray]:
        """Phrases are given by their numbers."""
        words = {
            f"{number}.{modality}": vectors
            for number, by_modality in enumerate(self.words.values())
            for modality, vectors in by_modality.items()
        }
        return {"frames": self.frames} | words | (self.movement._asdict() if self.movement else {})

    @classmethod
    def of_arrays(
        cls, arrays: Mapping[str, np.ndarray], phrases: Sequence[Phrase]
    ) -> "ClipVectors":
        words: dict[Phrase, dict[str, np.ndarray]] = {phrase: {} for phrase in phrases}
        for name, vectors in arrays.items():
            number, _, modality = name.partition(".")
            if modality:
                words[phrases[int(number)]][modality] = vectors
        parts = [arrays[name] for name in Movement._fields if name in arrays]
        return cls(arrays["frames"], words, Movement(*parts) if parts else None)


@dataclass(frozen=True)
class Evidence:
    """A list, and one model's vectors of those of its clips that could be embedded."""

    listed: BenchmarkList
    embedded: Mapping[ListedClip, ClipVectors]
    reference: np.ndarray | None = None  # the words that `find_strokes` takes its unit from
    threshold: float = UNMEASURED_THRESHOLD  # the model's, from which a word is gestured

    @cached_property
    def rows(self) -> list[ListedRow]:
        return [row for row in self.listed.rows if row.clip in self.embedded]

    @cached_property
    def clips(self) -> list[ListedClip]:
        return [clip for clip in self.listed.clips if clip in self.embedded]

    @cached_property
    def places(self) -> dict[ListedClip, int]:
        return {clip: index for index, clip in enumerate(self.clips)}

    @cached_property
    def partners(self) -> dict[ListedClip, ListedClip]:
        """Whose video each clip gets when swapped: one as long, so that length still helps."""
        clips = sorted(self.clips, key=lambda clip: clip.name)
        shuffled = np.random.default_rng(0).permutation(len(clips))
        order = sorted((clips[index] for index in shuffled), key=lambda clip: clip.frames)
        return dict(zip(order, order[1:] + order[:1], strict=True))

    @property
    def modalities(self) -> list[str]:
        return list(self.words(self.rows[0]))

    def words(self, row: ListedRow) -> dict[str, np.ndarray]:
        return self.embedded[row.clip].words[row.words]

    def videos(self, clip: ListedClip) -> tuple[np.ndarray, np.ndarray]:
        """The clip's frames, and its partner's stretched to as many, so that place still helps."""
        own, other = self.embedded[clip].frames, self.embedded[self.partners[clip]].frames
        return own, other[self._stretched(clip)]

    def movements(self, clip: ListedClip) -> tuple[Movement | None, Movement | None]:
        """Of the two `videos`."""
        own, other = self.embedded[clip].movement, self.embedded[self.partners[clip]].movement
        return own, other and other.take(self._stretched(clip))

    def _stretched(self, clip: ListedClip) -> np.ndarray:
        own, other = (len(self.embedded[each].frames) for each in (clip, self.partners[clip]))
        return np.linspace(0, other - 1, own).round().astype(int)


def score_of(
    task: str,
    title: str,
    modality: str,
    rows: Sequence[ListedRow],
    listed: int,
    outcomes: Sequence[np.ndarray] | np.ndarray,
    is_rank: bool = False,
    measure: SpeakerMeasure | None = None,
) -> Score:
    """`outcomes` are the model's [rows], then those of each control: swapped, chance, blind."""
    videos = np.array([row.clip.video_id for row in rows])
    groups = videos if len(set(videos)) > 1 else None  # one group could not vary
    value, *controls = (
        float(np.median(each) if is_rank else 100 * np.mean(each)) for each in outcomes
    )
    if is_rank:
        low, high = median_interval(outcomes[0], groups)
    else:
        low, high = (100 * min(max(x, 0.0), 1.0) for x in bootstrap_interval(outcomes[0], groups))
    return Score(
        task=task,
        title=title,
        modality=modality,
        value=value,
        interval=(low, high),
        controls=dict(zip(_CONTROLS, controls, strict=True)),
        found=len(rows),
        listed=listed,
        is_rank=is_rank,
        measure=measure,
    )


class Case(NamedTuple):
    """How one row went, with text and audio."""

    row: ListedRow
    merit: float  # higher is better
    remark: str
    probabilities: np.ndarray | None = None  # [W, T], for a heatmap


class WordCount(NamedTuple):
    word: str
    gestured: float  # how often the model finds its gesture
    swapped: float
    asked: int


@dataclass(frozen=True)
class Findings:
    tables: list[ScoreTable] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    words: list[WordCount] = field(default_factory=list)


def count_words(words: Sequence[str], own: np.ndarray, swapped: np.ndarray) -> list[WordCount]:
    names, index = np.unique(words, return_inverse=True)
    columns = (np.bincount(index, weights).tolist() for weights in (own, swapped, None))
    return list(map(WordCount, names.tolist(), *columns))
