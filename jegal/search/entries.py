"""What an index keeps of a recording: everyone's clips, and the speaker's gestured words."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from jegal.corpus.probing import probe_source
from jegal.errors import JegalError
from jegal.inference.cast import Appearance, Cast, Scene
from jegal.inference.model import Model
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.recordings.source import Source, main_file
from jegal.recordings.speech import Speech, find_speech, source_audio
from jegal.search.format import ENTRY_SCHEMA, KINDS, Contents, Entries, Kind
from jegal.spotting.attribution import attribute_words
from jegal.spotting.scoring import MIN_SEEN_SHARE, bounded_spans
from jegal.spotting.strokes import CONTEXT_FRAMES, Strokes, find_strokes
from jegal.spotting.word_vectors import embed_alone, reference_words
from jegal.transcripts.languages import language_code
from jegal.transcripts.text import is_unspaced
from jegal.transcripts.word import Word

_MIN_CLIP_FRAMES = FRAME_RATE // 2  # less is a glimpse, unless it is the whole recording


def mean_direction(vectors: np.ndarray) -> np.ndarray:
    """One unit vector for the frames of a clip, or for the words of a sentence."""
    mean = vectors.mean(0)
    return mean / max(np.linalg.norm(mean), 1e-12)


def cut_clips(frames: range, spans: np.ndarray, shortest: int, longest: int) -> Iterator[range]:
    """Divide `frames` at the points that are furthest from the words with `spans` [W, 2]."""
    time = np.arange(frames.start, frames.stop)[:, None]
    # Inside a word this is negative, and lowest at its middle.
    clearance = np.maximum(spans[:, 0] - time, time - spans[:, 1] + 1).min(1, initial=FRAME_RATE)
    first, shortest = 0, max(1, min(shortest, longest // 2))
    while len(frames) - first > longest:
        cuts = np.arange(min(first + longest, len(frames) - shortest), first + shortest - 1, -1)
        cut = int(cuts[clearance[cuts].argmax()])
        yield frames[first:cut]
        first = cut
    yield frames[first:]


class Indexer:
    """`threshold` is the score from which a word is gestured. Without `words`, none is sought."""

    def __init__(self, model: Model, threshold: float, words: bool, keypoints: bool) -> None:
        self.model, self.threshold, self.words, self.keypoints = model, threshold, words, keypoints
        training = model.settings.training
        self.lengths = to_frames(training.min_clip_seconds), to_frames(training.max_clip_seconds)

    @cached_property
    def reference(self) -> np.ndarray:
        return reference_words(self.model.encoder)

    def source(self, source: Source) -> Contents:
        cast, found = Cast(self.model, main_file(source)), Collector(self)
        speech = Speech([], None)
        if self.words:
            probe_source(source)  # before it is transcribed
            speech = find_speech(source, self.model.transcriber)
        stop = None if source.end is None else to_frames(source.end)
        for scene in cast.scenes(to_frames(source.start or 0), stop, CONTEXT_FRAMES):
            heard = scene.frames.start, scene.frames.stop
            audio = source_audio(source, *heard) if speech.words else None
            found.add(scene, cast.embed, speech.words, audio, source.face)
        return found.contents(speech.language and language_code(speech.language))


class Collector:
    """Gathers one recording's entries, a scene at a time."""

    def __init__(self, indexer: Indexer) -> None:
        self._indexer = indexer
        self._found: dict[Kind, list[tuple[dict[str, Any], np.ndarray]]] = {k: [] for k in KINDS}
        self._keypoints: list[np.ndarray] = []
        self._anyone = False

    def add(
        self,
        scene: Scene,
        embed: Callable[[Appearance], np.ndarray],
        words: Sequence[Word],
        audio: np.ndarray | None,
        face: tuple[float, float] | None = None,
    ) -> None:
        """`audio` starts with the scene, and helps to tell whose the words are."""
        if words and np.isnan(words[0].start):
            self._add_untimed(scene, embed, _sentence(words))
            return
        embed, spans = cache(embed), bounded_spans(words)
        middles = spans.sum(1) // 2
        inside = np.flatnonzero((scene.frames.start <= middles) & (middles < scene.frames.stop))
        words, spans = [words[index] for index in inside.tolist()], spans[inside]
        vectors = embed_alone(self._indexer.model.encoder, words)  # with sound, beats would count

        @cache
        def strokes(seen: Appearance) -> Strokes:
            reference = self._indexer.reference if words else None
            idle = seen.idle(self._indexer.model.settings.preprocess.min_activity)
            return find_strokes(embed(seen), vectors, spans - seen.first, reference, idle)

        owners = np.zeros(0, int)
        if words:
            owners = attribute_words(scene, spans, audio, lambda seen: strokes(seen).score, face)
        for index, seen, frames in self._in_view(scene):
            own = np.flatnonzero(owners == index)
            found = Strokes(*(each[own] for each in strokes(seen)))
            # Without words to go by, whoever is alone is taken to be the speaker.
            alone = not words and len({each.person for each in scene.appearances}) == 1
            self._add_person(seen, embed(seen), frames, [words[n] for n in own], found, alone)

    def contents(self, language: str | None = None) -> Contents:
        if not self._found["clips"]:
            raise JegalError("no hands are in view" if self._anyone else "no person was found")
        width, entries = self._indexer.model.settings.model.width, {}
        for kind, found in self._found.items():
            table = pa.Table.from_pylist([row for row, _ in found], ENTRY_SCHEMA)
            vectors = np.array([vector for _, vector in found], np.float32).reshape(-1, width)
            entries[kind] = Entries(table, vectors)
        keypoints = np.concatenate(self._keypoints) if self._keypoints else None
        return Contents(entries, keypoints, language)

    def _in_view(self, scene: Scene) -> Iterator[tuple[int, Appearance, range]]:
        """Each appearance that is worth the network's time, with its frames inside the scene."""
        for index, seen in enumerate(scene.appearances):
            self._anyone = True
            frames = range(max(seen.first, scene.frames.start), min(seen.stop, scene.frames.stop))
            if (
                len(frames) >= min(_MIN_CLIP_FRAMES, len(scene.frames))
                and seen.hands_in_view().any()
            ):
                yield index, seen, frames

    def _add_untimed(
        self, scene: Scene, embed: Callable[[Appearance], np.ndarray], text: str
    ) -> None:
        """As in training, text without times belongs to the whole clip."""
        for _, seen, frames in self._in_view(scene):
            self._entries_of(seen, embed(seen))("clips", frames, None, text, True)

    def _add_person(
        self,
        seen: Appearance,
        vectors: np.ndarray,
        frames: range,
        words: list[Word],
        strokes: Strokes,
        alone: bool,
    ) -> None:
        add, spans = self._entries_of(seen, vectors), bounded_spans(words)
        moments, gestured = seen.first + strokes.stroke, strokes.score >= self._indexer.threshold
        for n in np.flatnonzero(gestured):
            gesture = range(seen.first + strokes.first[n], seen.first + strokes.stop[n])
            add("words", gesture, int(moments[n]), words[n].text, True)
        for clip in cut_clips(frames, spans, *self._indexer.lengths):
            spoken = [words[n] for n in np.flatnonzero(np.isin(spans.sum(1) // 2, clip))]
            scores = np.where(gestured & np.isin(moments, clip), strokes.score, -np.inf)
            stroke = int(moments[scores.argmax()]) if np.isfinite(scores).any() else None
            add("clips", clip, stroke, _sentence(spoken), alone or bool(spoken))

    def _entries_of(self, seen: Appearance, vectors: np.ndarray) -> Callable[..., None]:
        """Keep an appearance's keypoints, and give a function that adds an entry of it."""
        hands, usual, offset = seen.hands_in_view(), vectors.mean(0), None
        if self._indexer.keypoints and seen.motion.ndim == 3:
            offset = sum(map(len, self._keypoints))
            self._keypoints.append(seen.motion)

        def add(kind: Kind, frames: range, stroke: int | None, text: str, speaks: bool) -> None:
            rows = slice(frames.start - seen.first, frames.stop - seen.first)
            if hands[rows].mean() < MIN_SEEN_SHARE:
                return
            if stroke is None:  # with no gestured word, it is the person's least usual frame
                stroke = frames[np.where(hands[rows], vectors[rows] @ usual, np.inf).argmin()]
            row = {
                "recording": 0,
                "start": frames.start / FRAME_RATE,
                "end": frames.stop / FRAME_RATE,
                "stroke": stroke / FRAME_RATE,
                "text": text,
                "person": seen.person,
                "speaks": speaks,
                "keypoints_row": None if offset is None else offset + rows.start,
            }
            self._found[kind].append((row, mean_direction(vectors[rows])))

        return add


def _sentence(words: Sequence[Word]) -> str:
    return (
        "".join(w.text if is_unspaced(w.text) else f" {w.text} " for w in words)
        .replace("  ", " ")
        .strip()
    )
