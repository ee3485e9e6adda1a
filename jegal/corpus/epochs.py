"""An epoch's clips and their order, drawn as arrays so that half a million take a moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jegal.corpus.track import Track, Tracks
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.settings import Settings, TrainingSettings

# A row of a plan is a `Clip`, with its track's number. `seed` fixes its augmentation.
PLAN_ROW = np.dtype(
    [(name, np.int32) for name in ("track", "first", "stop", "first_word", "stop_word")]
    + [("seed", np.uint32), ("text", bool), ("audio", bool)]
)
_BATCHES_SORTED_TOGETHER = 8
_TRACKS_AT_ONCE = 8192  # which bounds the memory of what is worked out for each word


class TrackList(list[Track]):
    """Tracks that come from no corpus's index, with the same columns as those that do."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        super().__init__(tracks)
        self.frames = np.array([track.frames for track in self], int)
        self.timed = np.array([track.timed for track in self], bool)
        self.has_audio = np.array([track.has_audio for track in self], bool)
        self.spans = np.concatenate([np.zeros((0, 2), int), *(track.spans for track in self)])
        self.word_offsets = np.cumsum([0, *(len(track.spans) for track in self)])

    def take(self, indices: np.ndarray) -> list[Track]:
        return [self[index] for index in indices]


def with_columns(tracks: Sequence[Track]) -> Tracks | TrackList:
    return tracks if isinstance(tracks, Tracks | TrackList) else TrackList(tracks)


@dataclass(frozen=True, eq=False)
class BatchIndices(Sequence[list[int]]):
    """Batch `i` is `members[first:stop]`, with those two in row `i` of `bounds`."""

    members: np.ndarray
    bounds: np.ndarray

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return BatchIndices(self.members, self.bounds[index])
        return self.members[slice(*self.bounds[index])].tolist()


class Epoch(NamedTuple):
    plan: np.ndarray  # a `PLAN_ROW` for each clip
    batches: Sequence[list[int]]  # of indices into `plan`, in the order of the steps


def draw_epoch(
    tracks: Sequence[Track], settings: TrainingSettings, epoch: int, workers: int = 1
) -> Epoch:
    """Clips and global batches, fixed by the seed and the epoch. Each has a clip per worker."""
    rng, tracks = np.random.default_rng([settings.seed, epoch]), with_columns(tracks)
    plan, least = cut_tracks(tracks, settings, rng), max(2, workers)
    if not len(plan):
        return Epoch(plan, [])
    while len(plan) < least:  # a tiny corpus is cut more than once
        plan = np.concatenate([plan, cut_tracks(tracks, settings, rng)])
    draws, half = rng.random(len(plan)), settings.modality_drop / 2
    draws[~tracks.has_audio[plan["track"]]] = 1
    plan["text"], plan["audio"] = draws >= half, (draws < half) | (draws >= 2 * half)
    plan["seed"] = rng.integers(2**32, size=len(plan), dtype=np.uint32)

    count = min(-(-len(plan) // settings.batch_size), len(plan) // least)
    members, bounds = rng.permutation(len(plan)).astype(np.int32), _even_bounds(len(plan), count)
    lengths = plan["stop"] - plan["first"]
    # With clips of similar length, a pair cannot be matched by duration, and padding is small.
    for group in np.split(members, bounds[_BATCHES_SORTED_TOGETHER::_BATCHES_SORTED_TOGETHER, 0]):
        group[:] = group[lengths[group].argsort(kind="stable")]
    return Epoch(plan, BatchIndices(members, bounds[rng.permutation(count)]))


def draw_sync_epoch(
    tracks: Sequence[Track], settings: Settings, epoch: int, workers: int = 1
) -> Epoch:
    """GestSync's epoch: clips of one length from anywhere, about one for each second."""
    rng, frames = np.random.default_rng([settings.training.seed, epoch]), settings.sync.clip_frames
    tracks = with_columns(tracks)
    usable = np.flatnonzero(tracks.has_audio & (tracks.frames >= frames))
    if not len(usable):
        return Epoch(np.zeros(0, PLAN_ROW), [])
    lengths = tracks.frames[usable]
    plan = np.zeros(count := max(workers, round(lengths.sum() / FRAME_RATE)), PLAN_ROW)
    # Shuffling afterwards is several times as fast as `rng.choice` with probabilities.
    chosen = np.repeat(usable, rng.multinomial(count, lengths / lengths.sum()))
    plan["track"], plan["first"] = chosen, rng.integers(tracks.frames[chosen] - frames + 1)
    plan["stop"], plan["audio"] = plan["first"] + frames, True
    plan["seed"] = rng.integers(2**32, size=count, dtype=np.uint32)
    steps = min(-(-count // settings.training.batch_size), count // workers)
    members = rng.permutation(count).astype(np.int32)
    return Epoch(plan, BatchIndices(members, _even_bounds(count, steps)))


def cut_tracks(
    tracks: Sequence[Track], settings: TrainingSettings, rng: np.random.Generator
) -> np.ndarray:
    """The rule of `clips.draw_clips`, for all tracks at once. Rows are in the tracks' order."""
    tracks = with_columns(tracks)
    limits = to_frames(settings.min_clip_seconds), to_frames(settings.max_clip_seconds)
    blocks = np.split(np.arange(len(tracks)), range(_TRACKS_AT_ONCE, len(tracks), _TRACKS_AT_ONCE))
    cut = [_cut(tracks, block, rng, *limits) for block in blocks if len(block)]
    return np.concatenate([np.zeros(0, PLAN_ROW), *cut])


def _cut(
    tracks: Tracks | TrackList,
    block: np.ndarray,
    rng: np.random.Generator,
    shortest: int,
    longest: int,
) -> np.ndarray:
    """In each round, every track that has words left gives a clip or passes over a word."""
    offsets = tracks.word_offsets[block[0] : block[-1] + 2]
    spans, offsets = tracks.spans[offsets[0] : offsets[-1]], offsets - offsets[0]
    frames, timed, counts = tracks.frames[block], tracks.timed[block], np.diff(offsets)
    # The tracks lie on one time line, far enough apart that no clip reaches into the next.
    zeros = np.arange(len(block)) * (frames.max() + longest + 1)
    stops = np.maximum.accumulate(spans[:, 1] + np.repeat(zeros, counts))

    whole = np.flatnonzero(~timed)
    found = [(whole, 0 * whole, frames[whole], 0 * whole, counts[whole])]
    track = np.flatnonzero(timed & (counts > 0))
    word = offsets[track]
    while len(track):
        zero, begin, end = zeros[track], offsets[track], offsets[track + 1]
        first, aim = zero + spans[word, 0], rng.integers(shortest, longest + 1, len(track))
        near_aim = stops.searchsorted(first + aim + 1) - 1
        last = np.maximum(np.maximum(stops.searchsorted(first + shortest), near_aim), word)
        stop = stops[np.minimum(last, end - 1)]
        fits = (last < end) & (stop - first <= longest)
        columns = track, first - zero, stop - zero, word - begin, last + 1 - begin
        found.append(tuple(column[fits] for column in columns))
        word = np.where(fits, last, word) + 1
        track, word = track[word < end], word[word < end]

    joined = [np.concatenate(column) for column in zip(*found, strict=True)]
    plan, order = np.ones(len(joined[0]), PLAN_ROW), joined[0].argsort(kind="stable")
    for name, column in zip(PLAN_ROW.names or (), joined, strict=False):
        plan[name] = column[order]
    plan["track"] += block[0]
    return plan


def _even_bounds(total: int, count: int) -> np.ndarray:
    """[count, 2]: the first and the stop of each of `count` nearly equal shares of `total`."""
    edges = np.arange(count + 1) * total // count
    return np.stack([edges[:-1], edges[1:]], axis=1)
