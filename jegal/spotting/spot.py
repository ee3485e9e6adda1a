"""Which of a recording's words are gestured, and when."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from tqdm import tqdm

from jegal.errors import JegalError
from jegal.inference.model import JegalModel
from jegal.recordings.recording import CHUNK_FRAMES
from jegal.recordings.source import Source
from jegal.spotting.results import SpottedWord, Spotting
from jegal.spotting.scoring import PAST_THE_END, WordScorer, bounded_spans, track_margin, unseen
from jegal.spotting.spoken import spoken_words
from jegal.tracking.reidentification import person_label
from jegal.transcripts.mentions import find_mentions
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)


def spot_source(
    model: JegalModel,
    name: str,
    source: Source,
    threshold: float | None = None,
    wanted: tuple[str, ...] = (),
    person: int | None = None,
    beats: bool = False,
    array: np.ndarray | None = None,
    words: Sequence[Word] | None = None,
) -> Spotting:
    """`jegal.spot` of a listed recording, with `array` or `words` in place of its own if given.

    `name` is the model's, for the outputs.
    """
    if person is not None and person < 1:
        raise JegalError(f"people count from 1, so there is no person {person}")
    recording = model.visual.open(source, array)
    spoken, language = spoken_words(model, recording, words, wanted)
    targets = find_mentions(spoken, wanted, language) if wanted else spoken
    label = None if person is None else person_label(person - 1)
    score = WordScorer(model, recording, spoken, label, beats, threshold is not None)
    context = score.rule.context_frames
    spans, everything = bounded_spans(targets), bounded_spans(spoken)
    found: list[SpottedWord] = []
    people: set[str] = set()
    with tqdm(desc=source.name, total=len(targets), unit=" words", disable=None, delay=2) as bar:
        for group in _groups(spans, context):
            first = max(0, int(spans[group, 0].min()) - context)
            stop = int(spans[group, 1].max()) + context
            chunk = recording.chunk(range(first, stop), track_margin(model))
            if not chunk.frames:
                break
            people |= {track.person for track in chunk.tracks}
            # The words around the wanted ones help to tell who speaks.
            near = np.flatnonzero((everything[:, 0] >= first) & (everything[:, 1] <= stop))
            found += score(chunk, targets[group], [spoken[index] for index in near])
            bar.update(group.stop - group.start)
    found += [unseen(word, PAST_THE_END) for word in targets[len(found) :]]
    if late := sum(word.reason == PAST_THE_END for word in found):
        log.warning("%s ends before %d of the words: is the transcript its own?", source.name, late)
    if label and people and label not in people:
        raise JegalError(f"{source.name} has no {label}, only {', '.join(sorted(people))}")
    own, layout = model.description.threshold, model.description.inputs.layout
    result = Spotting(source, found, own, wanted, array, layout, name)
    return result.with_verdicts(own) if threshold is None else result.at(threshold)


def _groups(spans: np.ndarray, context_frames: int) -> Iterator[slice]:
    """Words that are looked at together: near each other, and within a bounded time."""
    first = 0
    for index in range(1, len(spans) + 1):
        if (
            index == len(spans)
            or spans[index, 0] - spans[index - 1, 1] > 2 * context_frames
            or spans[index, 0] - spans[first, 0] > CHUNK_FRAMES
        ):
            yield slice(first, index)
            first = index
