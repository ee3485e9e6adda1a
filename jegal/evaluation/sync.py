"""GestSync's tests, each beside its controls. See docs/scores.md."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jegal.corpus.clips import Clip
from jegal.corpus.epochs import with_columns
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track
from jegal.inference.synchrony import Synchrony
from jegal.media.clock import FRAME_RATE
from jegal.metrics.intervals import bootstrap_interval
from jegal.metrics.ranking import SPEAKER_CHOICES, accuracies_among

LENGTHS = (25, 50, 75, 100)
REACH = 50
SHIFTS = np.arange(-REACH, REACH + 1, 5)
_RIGHT = np.abs(SHIFTS) <= 10
_VOICE_FRAMES = 100
_CHUNK_TRACKS = 32

Outcomes = dict[str, tuple[np.ndarray, list[Track]]]  # for each score, every trial and its track


@dataclass(frozen=True)
class SyncChunk:
    tracks: list[Track]  # in random order, so that the one before is a random other track
    quick: bool  # for validation: no controls


def plan_sync(tracks: Sequence[Track], limit: int, quick: bool = False) -> list[SyncChunk]:
    """Whole tracks that are long enough for all shifts, of about `limit` seconds together."""
    tracks = with_columns(tracks)
    usable = np.flatnonzero(tracks.has_audio & (tracks.frames >= LENGTHS[0] + 2 * REACH))
    order = usable[np.random.default_rng(0).permutation(len(usable))]
    before = np.cumsum(tracks.frames[order]) - tracks.frames[order]
    order = order[before < limit * FRAME_RATE]
    parts = np.array_split(order, -(-len(order) // _CHUNK_TRACKS)) if len(order) else []
    return [SyncChunk(tracks.take(part), quick) for part in parts]


def too_short(tracks: Sequence[Track]) -> dict[str, int]:
    """How many tracks each length's score leaves out."""
    tracks = with_columns(tracks)
    return {
        f"sync_{length}": int(np.sum(~tracks.has_audio | (tracks.frames < length + 2 * REACH)))
        for length in LENGTHS
    }


def try_chunk(
    synchrony: Synchrony, read: Callable[[Sequence[Clip]], list[Sample]], chunk: SyncChunk
) -> Outcomes:
    trials: dict[str, list[tuple[float, Track]]] = defaultdict(list)
    sounds, excerpts = [], []
    for track in chunk.tracks:
        (sample,) = read([Clip(track, 0, track.frames, slice(0), visual=False)])
        sounds.append(synchrony.encode_audio(np.asarray(sample.audio)))
    for index, track in enumerate(chunk.tracks):
        visual = read([Clip(track, 0, track.frames, slice(0))])[0].visual_in(synchrony.layout)
        other = np.resize(sounds[index - 1], sounds[index].shape)
        for length in LENGTHS:
            firsts = range(REACH, track.frames - REACH - length + 1, FRAME_RATE)
            # The network is shown these frames alone, so no context adds to `length`.
            if not (clips := [visual[first : first + length] for first in firsts]):
                continue
            motion = synchrony.encode_motion_clips(clips)
            tried = {"": (motion, sounds[index])}
            if not chunk.quick:
                backwards = synchrony.encode_motion_clips([clip[::-1] for clip in clips])
                tried["_reversed"] = backwards, sounds[index]
                tried |= {"_swapped": (motion, other)} if len(sounds) > 1 else {}
            for control, (vectors, sound) in tried.items():
                trials[f"sync_{length}{control}"] += [
                    (_in_time(clip, sound, first), track)
                    for clip, first in zip(vectors, firsts, strict=True)
                ]
        if not chunk.quick:
            for first in range(0, track.frames - _VOICE_FRAMES + 1, _VOICE_FRAMES):
                span = slice(first, first + _VOICE_FRAMES)
                excerpts.append((track, synchrony.encode_motion(visual[span]), sounds[index][span]))
    outcomes = {
        name: (np.array([hit for hit, _ in rows]), [track for _, track in rows])
        for name, rows in trials.items()
    }
    return outcomes | (_among_voices(*zip(*excerpts, strict=True)) if excerpts else {})


def outcome_arrays(chunk: SyncChunk, outcomes: Outcomes) -> dict[str, np.ndarray]:
    """For each score, [2, trials]: the outcomes, and the places of their tracks in `chunk`."""
    places = {track: place for place, track in enumerate(chunk.tracks)}
    return {
        name: np.stack([hits, [places[track] for track in tracks]])
        for name, (hits, tracks) in outcomes.items()
    }


def outcomes_of(chunk: SyncChunk, arrays: Mapping[str, np.ndarray]) -> Outcomes:
    return {
        name: (hits, [chunk.tracks[int(place)] for place in places])
        for name, (hits, places) in arrays.items()
    }


def joined(results: Iterable[Outcomes]) -> Outcomes:
    parts = defaultdict(list)
    for result in results:
        for name, part in result.items():
            parts[name].append(part)
    return {
        name: (np.concatenate([hits for hits, _ in rows]), [t for _, ts in rows for t in ts])
        for name, rows in parts.items()
    }


def sync_metrics(outcomes: Outcomes) -> dict[str, float]:
    metrics = {name: 100 * float(hits.mean()) for name, (hits, _) in outcomes.items()}
    chance = {f"sync_{length}": _RIGHT.mean() for length in LENGTHS}
    chance |= {f"{task}_{n}": 1 / n for task in ("voice", "speaker") for n in SPEAKER_CHOICES}
    return metrics | {f"{k}_chance": 100 * float(v) for k, v in chance.items() if k in metrics}


def sync_intervals(outcomes: Outcomes) -> dict[str, tuple[float, float]]:
    """95%, over recordings: the trials of one are not independent. One recording gives none."""
    intervals = {}
    for name, (hits, tracks) in outcomes.items():
        recordings = np.array([track.labels["recording"] for track in tracks])
        if len(set(recordings)) > 1:
            intervals[name] = bootstrap_interval(100 * hits, recordings)
    return intervals


def sync_validation_score(metrics: dict[str, float]) -> float:
    """The mean margin over chance, in points."""
    names = [name for length in LENGTHS if (name := f"sync_{length}") in metrics]
    return float(np.mean([metrics[name] - metrics[f"{name}_chance"] for name in names]))


def _in_time(motion: np.ndarray, audio: np.ndarray, first: int) -> float:
    """Whether the best of the shifts is right. Tied shifts share."""
    heard = audio[first + SHIFTS[:, None] + np.arange(len(motion))]
    scores = _mean_agreement(motion[None], heard)[0]
    return float(_RIGHT[scores >= scores.max() - 1e-6].mean())


def _mean_agreement(motion: np.ndarray, audio: np.ndarray) -> np.ndarray:
    """[V, T, parts, D] and [A, T, D] → [V, A]."""
    by_frame = audio.transpose(1, 2, 0)
    return np.stack([(clip @ by_frame).max(1).mean(0) for clip in motion])


def _among_voices(
    tracks: Sequence[Track], motion: Sequence[np.ndarray], audio: Sequence[np.ndarray]
) -> Outcomes:
    """One video against N voices, and one voice against N videos, of other recordings."""
    scores = _mean_agreement(np.stack(motion), np.stack(audio))
    recordings = np.array([track.labels["recording"] for track in tracks])
    others, outcomes = recordings[:, None] != recordings, {}
    for choices in (n for n in SPEAKER_CHOICES if n <= len(tracks)):
        negatives = others | (others.sum(1, keepdims=True) < choices - 1)
        for task, own in (("voice", scores), ("speaker", scores.T)):
            outcomes[f"{task}_{choices}"] = accuracies_among(own, negatives, choices), list(tracks)
    return outcomes
