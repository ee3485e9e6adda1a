"""The part of evaluation that runs the network: small chunks of clips, each on its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jegal.corpus.clips import Clip
from jegal.corpus.samples import Sample
from jegal.inference.encoder import ArrayEncoder
from jegal.metrics.spotting import near_words, spotted, word_probabilities
from jegal.models.encoders.text import plain_form


@dataclass(frozen=True)
class ClipChunk:
    clips: list[Clip]
    matched: bool  # all of one duration
    modalities: tuple[str, ...]
    marked: bool  # only the words that the corpus marks as gestured are spotting's targets


@dataclass(frozen=True)
class ChunkResult:
    matched: bool
    speakers: list[str]
    gestures: np.ndarray  # [n, D] clip vectors
    contents: dict[str, np.ndarray]  # the same, by modality
    spotting: dict[str, np.ndarray]  # by modality, [targets, 3]: hit, by chance, on swapped video
    timing: np.ndarray | None = None  # [n, 2, T, D]: a sync head's gesture and sound vectors

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "matched": np.array(self.matched),
            "speakers": np.array(self.speakers),
            "gestures": self.gestures,
            **{f"contents.{modality}": each for modality, each in self.contents.items()},
            **{f"spotting.{modality}": each for modality, each in self.spotting.items()},
            **({} if self.timing is None else {"timing": self.timing}),
        }

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ChunkResult":
        contents, spotting = (
            {name.removeprefix(part): arrays[name] for name in arrays if name.startswith(part)}
            for part in ("contents.", "spotting.")
        )
        facts = bool(arrays["matched"]), arrays["speakers"].tolist()
        return cls(*facts, arrays["gestures"], contents, spotting, arrays.get("timing"))


def embed_chunk(
    encoder: ArrayEncoder, read: Callable[[Sequence[Clip]], list[Sample]], chunk: ClipChunk
) -> ChunkResult:
    samples, frames = [], []
    for group in read_in_groups(encoder, read, chunk.clips):
        frames += encoder.gestures(group)
        samples += [replace(sample, visual=None, layout=None) for sample in group]
    contents, spotting = {}, {}
    for modality in chunk.modalities:
        words = encoder.contents([_only(modality, sample) for sample in samples])
        contents[modality] = _clip_vectors(words)
        if chunk.matched:
            spotting[modality] = _spot(chunk, samples, frames, words)
    speakers = [clip.track.speaker or clip.track.video for clip in chunk.clips]
    timing = None
    if chunk.matched and encoder.network.sync and all(s.audio is not None for s in samples):
        sounds = np.stack(
            [encoder.encode_audio(np.asarray(s.audio), s.audio_features) for s in samples]
        )
        timing = np.stack([encoder.encode_motion(np.stack(frames)), sounds], axis=1)
    return ChunkResult(chunk.matched, speakers, _clip_vectors(frames), contents, spotting, timing)


def read_in_groups(
    encoder: ArrayEncoder, read: Callable[[Sequence[Clip]], list[Sample]], clips: Sequence[Clip]
) -> Iterator[list[Sample]]:
    """All at once, so that requests overlap; but crops, which are large, one clip at a time."""
    at_once = 1 if len(encoder.network.inputs.visual_shape) == 3 else len(clips)
    return (read(clips[first : first + at_once]) for first in range(0, len(clips), at_once))


def gestured_words(clip: Clip, text: Sequence[str]) -> np.ndarray:
    """[W]: which words the manifest's `gestured` column names."""
    marked = {plain_form(word) for word in clip.track.labels.get("gestured", "").split()}
    return np.array([plain_form(word) in marked for word in text])


def _only(modality: str, sample: Sample) -> Sample:
    if modality == "both":
        return sample
    return replace(sample, audio=None) if modality == "text" else replace(sample, text=None)


def _clip_vectors(clips: list[np.ndarray]) -> np.ndarray:
    means = np.stack([rows.mean(0) for rows in clips])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def _spot(
    chunk: ClipChunk, samples: list[Sample], frames: list[np.ndarray], words: list[np.ndarray]
) -> np.ndarray:
    outcomes = []
    for index, (clip, sample) in enumerate(zip(chunk.clips, samples, strict=True)):
        spans = np.asarray(sample.spans)
        # The clips are in random order, so the one before is a random other clip.
        own, swapped = (
            word_probabilities(frames[other], words[index]) for other in (index, index - 1)
        )
        chance = near_words(spans, clip.frames).mean(1)
        outcome = np.stack([spotted(own, spans), chance, spotted(swapped, spans)], axis=1)
        outcomes.append(
            outcome[gestured_words(clip, sample.text or [])] if chunk.marked else outcome
        )
    return np.concatenate(outcomes)
