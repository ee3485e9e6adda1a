"""Which clips of a corpus are scored, and the scores with their controls. See docs/scores.md."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from jegal.corpus.clips import draw_clips, equal_clips
from jegal.corpus.epochs import with_columns
from jegal.corpus.track import Track
from jegal.evaluation.embedding import ChunkResult, ClipChunk
from jegal.evaluation.gallery import Gallery
from jegal.evaluation.sampling import ClipPlaces
from jegal.evaluation.scores import MODALITIES, metric_name
from jegal.media.clock import to_frames
from jegal.metrics.ranking import SPEAKER_CHOICES
from jegal.settings import TrainingSettings

MATCHED_FRAMES = (75, 50, 25)  # the first that gives a gallery
_CHUNK_CLIPS = 64


def plan_chunks(tracks: Sequence[Track], limit: int, quick: bool = False) -> list[ClipChunk]:
    """Two galleries: clips of 2 to 10 s, and clips of exactly one length. Empty if too few.

    `quick` keeps what `validation_score` needs: one gallery, and speech and text together.
    """
    rng, tracks = np.random.default_rng(0), with_columns(tracks)
    heard = tracks.has_audio.tolist()
    modalities = MODALITIES[: 1 if quick else 1 + any(heard) + all(heard)]
    marked = any(track.labels.get("gestured") for track in tracks)

    def chunks(clips: ClipPlaces, matched: bool) -> list[ClipChunk]:
        if len(clips) < 2:
            return []
        order = rng.permutation(len(clips))[:limit]
        parts = np.array_split(order, -(-len(order) // _CHUNK_CLIPS))
        return [ClipChunk(clips.take(part), matched, modalities, marked) for part in parts]

    for frames in MATCHED_FRAMES:
        fitting = tracks.timed & (tracks.frames >= frames)
        if len(equal := ClipPlaces(tracks, partial(equal_clips, frames=frames), fitting)) >= 2:
            break
    if quick and len(equal) >= 2 and tracks.timed.all():
        return chunks(equal, True)
    # The default lengths, whatever a model was trained on, so that models can be compared.
    usual = TrainingSettings()
    limits = to_frames(usual.min_clip_seconds), to_frames(usual.max_clip_seconds)
    natural = ClipPlaces(tracks, lambda track: draw_clips(track, rng, *limits))
    return chunks(equal, True) + chunks(natural if len(natural) >= 2 else equal, False)


def has_two_clips(tracks: Sequence[Track]) -> bool:
    """Whether `plan_chunks` finds any, which the first tracks mostly settle."""
    equal = (clip for track in tracks for clip in equal_clips(track, MATCHED_FRAMES[-1]))
    return len(list(islice(equal, 2))) == 2 or bool(plan_chunks(tracks, 2))


def count_clips(chunks: Sequence[ClipChunk]) -> dict[str, int]:
    return {
        name: sum(len(chunk.clips) for chunk in chunks if chunk.matched == matched)
        for name, matched in (("natural", False), ("matched", True))
    }


def summarise(results: Iterable[ChunkResult]) -> dict[str, float]:
    """Percentages by name: TASK, then `_text` or `_audio`, then `_chance` or `_swapped`."""
    metrics = {}
    with Gallery(matched=False) as natural, Gallery(matched=True) as matched:
        for result in results:
            (matched if result.matched else natural).add(result)
        for modality, tasks in chain(natural.scores().items(), matched.scores().items()):
            for task, values in tasks.items():
                for control, value in zip(("", "_chance", "_swapped"), values, strict=True):
                    metrics[metric_name(task, modality) + control] = 100 * float(value)
    return metrics


def validation_score(metrics: dict[str, float]) -> float:
    """The three tasks' mean margin over their controls, in points."""
    retrieval = "retrieval_r10_matched" if "retrieval_r10" not in metrics else "retrieval_r10"
    # Without word times there is no speaker task, and R@10 alone is 100 for ten clips or fewer.
    choices = ("retrieval_of_2", *(f"speaker_{n}" for n in SPEAKER_CHOICES))
    choice = [name for name in choices if name in metrics][-1]
    margins = [metrics[task] - metrics[f"{task}_chance"] for task in (retrieval, choice)]
    if "spotting" in metrics:
        margins.append(metrics["spotting"] - metrics["spotting_swapped"])
    return float(np.mean(margins))
