"""Clips of tracks, cut at word boundaries, and the order in which training reads them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jegal.corpus.track import Track
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.settings import Settings, TrainingSettings

_BATCHES_SORTED_TOGETHER = 8


class Clip(NamedTuple):
    track: Track
    first: int  # frames of the track, half open
    stop: int
    words: slice
    text: bool = True
    audio: bool = True
    visual: bool = True

    @property
    def frames(self) -> int:
        return self.stop - self.first


class Epoch(NamedTuple):
    clips: list[Clip]
    batches: list[list[int]]  # of indices into `clips`, in the order of the steps


def draw_clips(
    track: Track, rng: np.random.Generator, shortest: int, longest: int
) -> Iterator[Clip]:
    """Consecutive clips of random lengths. A track without word times is one whole clip."""
    if not track.timed:
        yield Clip(track, 0, track.frames, slice(None))
        return
    starts, stops = track.spans[:, 0], np.maximum.accumulate(track.spans[:, 1])
    word = 0
    while word < len(starts):
        first = int(starts[word])
        aim = int(rng.integers(shortest, longest + 1))
        long_enough, near_aim = np.searchsorted(stops, [first + shortest, first + aim + 1])
        last = int(max(long_enough, near_aim - 1, word))
        if last == len(stops) or stops[last] - first > longest:
            word += 1
            continue
        yield Clip(track, first, int(stops[last]), slice(word, last + 1))
        word = last + 1


def equal_clips(track: Track, frames: int) -> Iterator[Clip]:
    """Consecutive clips of exactly `frames`, each from a word's start, with its whole words."""
    if not track.timed:
        return
    starts, stops = track.spans[:, 0], np.maximum.accumulate(track.spans[:, 1])
    word = 0
    while word < len(starts) and starts[word] + frames <= track.frames:
        first = int(starts[word])
        end = int(np.searchsorted(stops, first + frames, side="right"))
        if end - word < 2:  # spotting is trivial with a single word
            word += 1
            continue
        yield Clip(track, first, first + frames, slice(word, end))
        word = int(np.searchsorted(starts, first + frames))


def training_clips(
    tracks: Sequence[Track], settings: TrainingSettings, rng: np.random.Generator
) -> list[Clip]:
    limits = to_frames(settings.min_clip_seconds), to_frames(settings.max_clip_seconds)
    return [clip for track in tracks for clip in draw_clips(track, rng, *limits)]


def draw_epoch(
    tracks: Sequence[Track], settings: TrainingSettings, epoch: int, workers: int = 1
) -> Epoch:
    """Clips and global batches, fixed by the seed and the epoch. Each has a clip per worker."""
    rng = np.random.default_rng([settings.seed, epoch])
    clips, least = training_clips(tracks, settings, rng), max(2, workers)
    if not clips:
        return Epoch([], [])
    while len(clips) < least:  # a tiny corpus is cut more than once
        clips += training_clips(tracks, settings, rng)
    clips = [_drop_modality(clip, settings, rng) for clip in clips]
    count = min(-(-len(clips) // settings.batch_size), len(clips) // least)
    lengths = np.array([clip.frames for clip in clips])
    shuffled = np.array_split(rng.permutation(len(clips)), count)
    batches = []
    # With clips of similar length, a pair cannot be matched by duration, and padding is small.
    for first in range(0, count, _BATCHES_SORTED_TOGETHER):
        group = shuffled[first : first + _BATCHES_SORTED_TOGETHER]
        members = np.concatenate(group)
        batches += np.array_split(members[lengths[members].argsort(kind="stable")], len(group))
    return Epoch(clips, [batches[place].tolist() for place in rng.permutation(count)])


def sync_batches(
    tracks: Sequence[Track], settings: Settings, epoch: int, workers: int = 1
) -> list[list[Clip]]:
    """GestSync's batches: clips of one length from anywhere, about one for each second."""
    rng, frames = np.random.default_rng([settings.training.seed, epoch]), settings.sync.clip_frames
    usable = [track for track in tracks if track.has_audio and track.frames >= frames]
    if not usable:
        return []
    lengths = np.array([track.frames for track in usable])
    count = max(workers, round(lengths.sum() / FRAME_RATE))
    chosen = rng.choice(len(usable), count, p=lengths / lengths.sum())
    firsts = rng.integers(lengths[chosen] - frames + 1).tolist()
    steps = min(-(-count // settings.training.batch_size), count // workers)
    return [
        [Clip(usable[chosen[i]], firsts[i], firsts[i] + frames, slice(0)) for i in members]
        for members in np.array_split(np.arange(count), steps)
    ]


def _drop_modality(clip: Clip, settings: TrainingSettings, rng: np.random.Generator) -> Clip:
    draw, half = rng.random(), settings.modality_drop / 2
    if not clip.track.has_audio:
        return clip
    return clip._replace(text=draw >= half, audio=not half <= draw < 2 * half)
