"""Finding gestures, which needs no model."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from jegal.annotation.annotate import find_all, measure_intervals
from jegal.annotation.corrections import read_corrections, with_corrections
from jegal.annotation.labels import Labels, place_labels, read_own_labels
from jegal.annotation.learning import learn
from jegal.annotation.results import Annotation
from jegal.calls import Array, File, public, without_tensor
from jegal.errors import JegalError
from jegal.jobs.annotate import observer
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.sources import one_source
from jegal.storage import Location
from jegal.transcripts.labels import read_labels
from jegal.transcripts.word import Word


@public
def annotate(
    video: File | Array,
    words: File | None = None,
    *,
    audio: File | None = None,
    labels: File | None = None,
    intervals: File | Sequence[Word] | None = None,
    label_tier: str | None = None,
    label_value: str | Collection[str] = (),
    language: str | None = None,
    tier: str | None = None,
    start: float | None = None,
    end: float | None = None,
    asr: str | None = None,
    no_words: bool = False,
    **options: Unpack[ReadingOptions],
) -> Annotation:
    """Find every gesture in one recording, with its stroke, apex and hand.

    `video` is a video, or keypoints as a file or an array. `words` is a transcript, by default the
    one beside the file; `asr` names a Whisper model for speech that has none. With `labels`, it
    learns your convention from the part that you labelled. With `intervals`, it measures those
    instead of finding any.
    """
    if labels is not None and intervals is not None:
        raise JegalError("give either `labels`, to learn from, or `intervals`, to measure")
    source = one_source(without_tensor(video), audio, words, language)
    (source,) = with_options([replace(source, tier=tier, start=start, end=end)], options)
    if isinstance(intervals, File):
        intervals = read_labels(intervals, label_tier, label_value)
    own, corrections = None, None
    if labels is not None:
        file, name = Location.of(labels), source.name
        corrections = read_corrections({name: file}, {name: source}, label_tier).get(name)
        if corrections is None:
            own = read_own_labels(file, label_tier, label_value)
        else:
            own = Labels(corrections)
    seen = observer(asr, no_words)(source, video if isinstance(video, np.ndarray) else None)
    if own is not None:
        placed = place_labels(seen, own)
        if corrections is None:
            return learn([placed]).annotate(seen, placed)
        return with_corrections(seen, learn([placed]).annotate(seen), corrections)
    return find_all(seen) if intervals is None else measure_intervals(seen, intervals)
