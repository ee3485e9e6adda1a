"""Words against frames, like the paper's Figure 3."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.evaluation.embedding import gestured_words
from jegal.evaluation.protocol import plan_chunks
from jegal.media.clock import FRAME_RATE
from jegal.metrics.spotting import word_shares
from jegal.tasks.encoder import Encoder

_EXAMPLE_FRAMES = 125


def draw_example(
    path: Path, encoder: Encoder, corpus: Corpus, split: str, backbone: str | None
) -> None:
    """Of the clip nearest to 5 s long: chosen without looking at how the model does on it."""
    clips = [clip for chunk in plan_chunks(corpus.tracks(split), 200) for clip in chunk.clips]
    clip = min(clips, key=lambda clip: abs(clip.frames - _EXAMPLE_FRAMES))
    samples = SampleReader(corpus.root, backbone)([clip])
    text = list(samples[0].text or [])
    marks = gestured_words(clip, text)
    labels = [f"{word} *" if mark else word for word, mark in zip(text, marks, strict=True)]
    title = (
        f"A {'synthetic ' if corpus.synthetic else ''}{split} clip. Boxes: when each word is spoken"
    )
    shares = word_shares(encoder.gestures(samples)[0], encoder.contents(samples)[0])
    title += ". *: a gestured word" if marks.any() else ""
    draw_heatmap(path, shares, labels, np.asarray(samples[0].spans), title)


def draw_heatmap(
    path: Path, shares: np.ndarray, words: Sequence[str], spans: np.ndarray, title: str
) -> None:
    """`shares` [W, T], with each word's half-open `spans` [W, 2] outlined."""
    from matplotlib.figure import Figure  # slow to import
    from matplotlib.patches import Rectangle

    figure = Figure(figsize=(9, 1.3 + 0.22 * len(words)), layout="constrained")
    axes = figure.subplots()
    extent = (0, shares.shape[1] / FRAME_RATE, len(words) - 0.5, -0.5)
    image = axes.imshow(
        shares, "Reds", aspect="auto", extent=extent, vmin=0, vmax=1, interpolation="none"
    )
    for row, (start, stop) in enumerate(spans / FRAME_RATE):
        axes.add_patch(Rectangle((start, row - 0.5), stop - start, 1, fill=False))
    axes.set_yticks(range(len(words)), words, parse_math=False)  # "$5" is a word, not a formula
    axes.set_xlabel("seconds")
    axes.set_title(title, fontsize=10, parse_math=False)
    figure.colorbar(image, label="the word's share of the frame")
    with warnings.catch_warnings(action="ignore"):  # about glyphs that the font lacks
        figure.savefig(path, format="png", dpi=110)
