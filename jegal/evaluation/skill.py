"""Measure a model's threshold for gestured words, and whether it beats swapped video."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from jegal.corpus.clips import Clip
from jegal.corpus.epochs import with_columns
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track
from jegal.evaluation.embedding import read_in_groups
from jegal.evaluation.sampling import ClipPlaces
from jegal.inference.encoder import ArrayEncoder
from jegal.media.clock import FRAME_RATE
from jegal.metrics.intervals import bootstrap_interval
from jegal.models.skill import Skill
from jegal.recordings.synthetic import has_synthetic_arms
from jegal.spotting.strokes import find_strokes
from jegal.spotting.word_vectors import embed_alone, reference_words
from jegal.transcripts.word import Word

FALSE_ALARMS = 0.05  # the share of words that may reach the threshold with another clip's video
_MAX_CLIPS = 150  # about as many frames as one epoch's validation reads
_LONGEST, _SHORTEST = 10 * FRAME_RATE, FRAME_RATE


def measure_skill(
    encoder: ArrayEncoder, read: Callable[[Sequence[Clip]], list[Sample]], tracks: Sequence[Track]
) -> Skill | None:
    """On held-out `tracks`, with the scores of `jegal spot`. None if too few have word times."""
    longest = min(_LONGEST, encoder.network.settings.window_frames)
    tracks = with_columns(tracks)
    every = ClipPlaces(tracks, partial(_clips, longest=longest), tracks.timed)
    chosen = every.take(np.random.default_rng(0).permutation(len(every))[:_MAX_CLIPS])
    # Each clip is swapped with its neighbour here, which is about as long.
    clips = sorted((clip._replace(audio=False) for clip in chosen), key=lambda clip: clip.frames)
    if len(clips) < 2:
        return None
    videos, words, synthetic = [], [], True
    samples = (sample for group in read_in_groups(encoder, read, clips) for sample in group)
    for clip, sample in zip(clips, samples, strict=True):
        videos += encoder.gestures([sample])
        vectors = embed_alone(encoder, [Word(text, 0, 0) for text in sample.text or ()])
        words.append((vectors, np.asarray(sample.spans)))
        synthetic = synthetic and _is_synthetic(clip, sample)
    reference, own, swapped = reference_words(encoder), [], []
    for video, other, said in zip(videos, videos[1:] + videos[:1], words, strict=True):
        own.append(find_strokes(video, *said, reference).score)
        swapped.append(find_strokes(np.resize(other, video.shape), *said, reference).score)
    return skill_of(own, swapped, synthetic)


def skill_of(own: list[np.ndarray], swapped: list[np.ndarray], synthetic: bool) -> Skill:
    """From each clip's words' scores, with its own video and with another."""
    usual = np.quantile(np.concatenate(swapped), 1 - FALSE_ALARMS, method="higher")
    threshold = math.floor(100 * usual + 1.5) / 100  # the next score above it
    hits, alarms = (100.0 * (np.concatenate(each) >= threshold) for each in (own, swapped))
    low, high = bootstrap_interval(hits - alarms, np.repeat(range(len(own)), list(map(len, own))))
    return Skill(
        threshold=threshold,
        own=round(hits.mean(), 2),
        swapped=round(alarms.mean(), 2),
        interval=(round(low, 2), round(high, 2)),
        words=len(hits),
        clips=len(own),
        synthetic=synthetic,
    )


def _clips(track: Track, longest: int) -> Iterator[Clip]:
    """Consecutive pieces, each with the words that start in it."""
    for first in range(0, track.frames - _SHORTEST + 1, longest):
        stop = min(first + longest, track.frames)
        begin, end = track.spans[:, 0].searchsorted([first, stop]).tolist()
        if begin < end:
            yield Clip(track, first, stop, slice(begin, end))


def _is_synthetic(clip: Clip, sample: Sample) -> bool:
    is_declared = clip.track.labels.get("synthetic") == "true"
    return is_declared or has_synthetic_arms(np.asarray(sample.visual), sample.layout)
