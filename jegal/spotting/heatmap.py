"""Words against frames, like the paper's Figure 3."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jegal.media.clock import FRAME_RATE
from jegal.spotting.results import SpottedWord, Spotting
from jegal.spotting.strokes import CONTEXT_FRAMES
from jegal.transcripts.tiers import printable
from jegal.transcripts.word import Word, word_spans

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

MAX_PANELS = 10
_ROW_INCHES = 0.22
_PANEL_SECONDS, _PANEL_WORDS, _PANEL_MARGIN_FRAMES = 3.0, 30, 12
_GESTURE_COLOUR = "#0b6bcb"


def draw_heatmap(
    path: Path, shares: np.ndarray, words: Sequence[str], spans: np.ndarray, title: str
) -> None:
    """`shares` [W, T], with each word's half-open `spans` [W, 2] outlined."""
    figure = _figure(9, 1.3 + _ROW_INCHES * len(words))
    axes = figure.subplots()
    image = _draw_rows(axes, shares, words, spans / FRAME_RATE, 0, 1)
    axes.set_xlabel("seconds")
    axes.set_title(title, fontsize=10, parse_math=False)
    figure.colorbar(image, label="the word's share of the frame")
    _save(figure, path)


def draw_spotting(path: Path, spotting: Spotting) -> None:
    """A panel for each few seconds of speech. Of a long recording, those that score highest."""
    passages = _passages(spotting.words)
    best = sorted(passages, key=lambda words: -max(word.score or 0 for word in words))
    shown = sorted(best[:MAX_PANELS], key=lambda words: words[0].start)
    columns = 1 if len(shown) < 3 else 2
    rows = [max(map(len, shown[n : n + columns])) for n in range(0, len(shown), columns)] or [1]
    figure = _figure(3 + 6 * columns, 1.4 + sum(0.4 + _ROW_INCHES * count for count in rows))
    panels = figure.subplots(len(rows), columns, squeeze=False, height_ratios=rows).ravel()
    for axes in panels[len(shown) :]:
        axes.set_axis_off()
    top = 3 * max(spotting.threshold, 0.1)
    images = [_draw_passage(axes, words, top) for axes, words in zip(panels, shown, strict=False)]
    if images:
        bar = figure.colorbar(images[0], ax=panels, label="score", extend="max", aspect=40)
        bar.ax.axhline(spotting.threshold, color=_GESTURE_COLOUR)
    title = printable(spotting.source.name) + ("" if shown else ": no words")
    if len(shown) < len(passages):
        title += f": the {len(shown)} passages of {len(passages)} that score highest"
    cautions = [f"The scores cannot be believed: {doubt}." for doubt in spotting.doubts]
    title = "\n".join([title, printable(spotting.provenance), *cautions])
    figure.suptitle(title, fontsize=11, parse_math=False)
    key = "Seconds. Box: the word is spoken. Blue: its gesture and stroke. Grey: not scored."
    figure.supxlabel(key, fontsize=9)
    _save(figure, path)


def _passages(words: Sequence[SpottedWord]) -> list[list[SpottedWord]]:
    passages: list[list[SpottedWord]] = []
    for word in words:
        fits = passages and word.start - passages[-1][0].start <= _PANEL_SECONDS
        if fits and len(passages[-1]) < _PANEL_WORDS:
            passages[-1].append(word)
        else:
            passages.append([word])
    return passages


def _draw_passage(axes: "Axes", words: Sequence[SpottedWord], top: float) -> "AxesImage":
    starts = word_spans([Word(word.text, word.start, word.end) for word in words])[:, 0]
    first = max(0, starts[0] - _PANEL_MARGIN_FRAMES)
    frames = np.arange(first, starts[-1] + 2 * _PANEL_MARGIN_FRAMES)
    scores = np.full((len(words), len(frames)), np.nan)
    for row, (word, start) in enumerate(zip(words, starts, strict=True)):
        if word.match:
            times = start - CONTEXT_FRAMES + np.arange(len(word.match.curve))
            scores[row] = np.interp(frames, times, word.match.curve, np.nan, np.nan)
        if gesture := word.gesture:
            axes.plot([gesture.start, gesture.end], [row + 0.33] * 2, color=_GESTURE_COLOUR, lw=2.5)
            axes.plot(gesture.stroke + 0.5 / FRAME_RATE, row, "o", color=_GESTURE_COLOUR, mec="w")
    labels = [printable(word.text)[:30] for word in words]
    spoken = np.array([(word.start, word.end) for word in words])
    image = _draw_rows(axes, scores, labels, spoken, first, top)
    for label, word in zip(axes.get_yticklabels(), words, strict=True):
        label.set_fontweight("bold" if word.gesture else "normal")
    return image


def _draw_rows(
    axes: "Axes",
    values: np.ndarray,
    words: Sequence[str],
    spoken: np.ndarray,
    first: int,
    top: float,
) -> "AxesImage":
    """`values` [W, T] start at frame `first`; `spoken` [W, 2] is in seconds."""
    from matplotlib.patches import Rectangle

    extent = (first / FRAME_RATE, (first + values.shape[1]) / FRAME_RATE, len(words) - 0.5, -0.5)
    image = axes.imshow(
        values, "Reds", aspect="auto", extent=extent, vmin=0, vmax=top, interpolation="none"
    )
    for row, (start, end) in enumerate(spoken):
        axes.add_patch(Rectangle((start, row - 0.5), end - start, 1, fill=False))
    axes.set(facecolor="0.85", xlim=extent[:2], ylim=extent[2:])
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.set_yticks(range(len(words)), words, parse_math=False)  # "$5" is a word, not a formula
    return image


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow to import

    return Figure(figsize=(width, height), layout="constrained")


def _save(figure: "Figure", path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # about glyphs that the font lacks
        figure.savefig(path, format="png", dpi=110)
