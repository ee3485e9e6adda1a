"""One clip of a corpus as a heatmap, to go with a model's scores."""

from pathlib import Path

import numpy as np

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.evaluation.embedding import gestured_words
from jegal.evaluation.protocol import plan_chunks
from jegal.inference.encoder import ArrayEncoder
from jegal.metrics.spotting import word_probabilities
from jegal.spotting.heatmap import draw_heatmap

_EXAMPLE_FRAMES = 125


def draw_example(
    path: Path, encoder: ArrayEncoder, corpus: Corpus, split: str, features: str | None
) -> None:
    """Of the clip nearest to 5 s long: chosen without looking at how the model does on it."""
    clips = [clip for chunk in plan_chunks(corpus.tracks(split), 200) for clip in chunk.clips]
    clip = min(clips, key=lambda clip: abs(clip.frames - _EXAMPLE_FRAMES))
    samples = SampleReader(corpus.root, features)([clip])
    text = list(samples[0].text or [])
    marks = gestured_words(clip, text)
    labels = [f"{word} *" if mark else word for word, mark in zip(text, marks, strict=True)]
    title = (
        f"A {'synthetic ' if corpus.synthetic else ''}{split} clip. Boxes: when each word is spoken"
    )
    probabilities = word_probabilities(encoder.gestures(samples)[0], encoder.contents(samples)[0])
    title += ". *: a gestured word" if marks.any() else ""
    draw_heatmap(path, probabilities, labels, np.asarray(samples[0].spans), title)
