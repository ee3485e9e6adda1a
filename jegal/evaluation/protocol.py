"""Which clips of a corpus are scored, and the scores with their controls. See docs/scores.md."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jegal.corpus.clips import Clip, equal_clips, training_clips
from jegal.corpus.track import Track
from jegal.evaluation.embedding import ChunkResult, ClipChunk
from jegal.evaluation.scores import MODALITIES, metric_name
from jegal.metrics.ranking import (
    RANKS,
    SPEAKER_CHOICES,
    accuracy_among,
    pairwise_accuracy,
    rank,
    recall_at,
)
from jegal.settings import TrainingSettings

MATCHED_FRAMES = (75, 50, 25)  # the first that gives a gallery
_CHUNK_CLIPS = 64
# As logits, a clip's cosine counts 1 / 0.07, and its five sync windows about 10 each.
_TIMING_WEIGHT = 3.5


def plan_chunks(tracks: Sequence[Track], limit: int, quick: bool = False) -> list[ClipChunk]:
    """Two galleries: clips of 2 to 10 s, and clips of exactly one length. Empty if too few.

    `quick` keeps what `validation_score` needs: one gallery, and speech and text together.
    """
    rng = np.random.default_rng(0)
    heard = [track.has_audio for track in tracks]
    modalities = MODALITIES[: 1 if quick else 1 + any(heard) + all(heard)]
    marked = any(track.labels.get("gestured") for track in tracks)

    def chunks(clips: list[Clip], matched: bool) -> list[ClipChunk]:
        if len(clips) < 2:
            return []
        order = rng.permutation(len(clips))[:limit]
        parts = np.array_split(order, -(-len(order) // _CHUNK_CLIPS))
        return [ClipChunk([clips[i] for i in part], matched, modalities, marked) for part in parts]

    galleries = ([c for t in tracks for c in equal_clips(t, frames)] for frames in MATCHED_FRAMES)
    equal = next((clips for clips in galleries if len(clips) >= 2), [])
    if quick and equal and all(track.timed for track in tracks):
        return chunks(equal, True)
    # The default lengths, whatever a model was trained on, so that models can be compared.
    natural = training_clips(tracks, TrainingSettings(), rng)
    return chunks(equal, True) + chunks(natural if len(natural) >= 2 else equal, False)


def count_clips(chunks: Sequence[ClipChunk]) -> dict[str, int]:
    return {
        name: sum(len(chunk.clips) for chunk in chunks if chunk.matched == matched)
        for name, matched in (("natural", False), ("matched", True))
    }


def summarise(results: Iterable[ChunkResult]) -> dict[str, float]:
    """Percentages by name: TASK, then `_text` or `_audio`, then `_chance` or `_swapped`."""
    results = list(results)
    metrics = {}
    for matched in (False, True):
        gallery = [result for result in results if result.matched == matched]
        for modality in gallery[0].contents if gallery else ():
            for task, values in _score_gallery(gallery, modality).items():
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


def _score_gallery(gallery: list[ChunkResult], modality: str) -> dict[str, Sequence[float]]:
    """For each task: its score, chance, and its score on swapped video."""

    def joined(part: Callable[[ChunkResult], object]) -> np.ndarray:
        return np.concatenate([np.asarray(part(result)) for result in gallery])

    own = joined(lambda r: r.contents[modality]) @ joined(lambda r: r.gestures).T
    swapped = _swapped(own)
    matched = gallery[0].matched
    tasks: dict[str, Sequence[float]] = {}
    chance = [min(1, k / len(own)) for k in RANKS]
    for name, pair in (("retrieval", (own, swapped)), ("gesture_retrieval", (own.T, swapped.T))):
        recalls = zip(recall_at(pair[0], RANKS), chance, recall_at(pair[1], RANKS), strict=True)
        for k, values in zip(RANKS, recalls, strict=True):
            tasks[f"{name}_r{k}{'_matched' if matched else ''}"] = values
    if not matched:
        right, control = (pairwise_accuracy(rank(scores)).mean() for scores in (own, swapped))
        return tasks | {"retrieval_of_2": (right, 0.5, control)}
    if len(outcomes := joined(lambda r: r.spotting[modality])):
        tasks["spotting"] = outcomes.mean(0).tolist()
    if modality != "text" and all(result.timing is not None for result in gallery):
        timing = joined(lambda r: r.timing)
        motion, audio = timing.reshape(len(own), 2, -1).swapaxes(0, 1)
        own = own + _TIMING_WEIGHT * (audio @ motion.T) / timing.shape[2]
        swapped = _swapped(own)
    speakers = joined(lambda r: r.speakers)
    other_speakers = speakers[:, None] != speakers
    for choices in (n for n in SPEAKER_CHOICES if n <= len(own)):
        # The negatives are other people, wherever there are enough clips of other people.
        negatives = other_speakers | (other_speakers.sum(1, keepdims=True) < choices - 1)
        right, control = (accuracy_among(scores, negatives, choices) for scores in (own, swapped))
        tasks[f"speaker_{choices}"] = (right, 1 / choices, control)
    return tasks


def _swapped(scores: np.ndarray) -> np.ndarray:
    """The scores if each clip were given its random neighbour's video."""
    swapped, rows = np.roll(scores, 1, axis=1), np.arange(len(scores))
    # Left among the negatives, the true video would push the control below chance.
    swapped[rows, np.roll(rows, -1)] = swapped[rows, np.roll(rows, 1 if len(rows) > 2 else 0)]
    return swapped
