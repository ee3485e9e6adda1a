"""What an index keeps of a recording: everyone's clips, and the speaker's gestured words."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jegal.errors import JegalError
from jegal.inference.model import JegalModel
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.speech import Speech
from jegal.recordings.tracks import Chunk, Gap, PersonTrack, no_person
from jegal.search.format import ENTRY_SCHEMA, KINDS, Contents, Entries, Kind
from jegal.spotting.attribution import attribute_words
from jegal.spotting.rules import Rule
from jegal.spotting.scoring import MIN_SEEN_SHARE, ChunkStrokes, bounded_spans, track_margin
from jegal.spotting.strokes import Strokes
from jegal.transcripts.languages import language_code
from jegal.transcripts.text import join_words
from jegal.transcripts.word import Word

_MIN_CLIP_FRAMES = FRAME_RATE // 2  # shorter tracks are skipped, except in a tiny recording
# Takes an entry's kind, frames, stroke and text, and whether its person speaks.
_AddEntry = Callable[[Kind, range, range, int | None, str, bool], None]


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
    """`threshold` replaces the model's own. Without `words`, no gestured word is sought."""

    def __init__(
        self, model: JegalModel, threshold: float | None, words: bool, keypoints: bool
    ) -> None:
        self.model, self.words, self.keypoints = model, words, keypoints
        self.user_threshold = threshold is not None
        self.threshold = model.description.threshold if threshold is None else threshold
        training = model.settings.training
        self.lengths = to_frames(training.min_clip_seconds), to_frames(training.max_clip_seconds)
        self.rule = Rule(model)  # without beats, which would count as gestured

    def source(self, source: Source) -> Contents:
        visual, found = self.model.visual, Collector(self)
        recording = visual.open(source, needs_sound=self.words)
        speech = recording.speech(self.model.transcriber) if self.words else Speech([], None)
        for chunk in recording.chunks(self.rule.context_frames + track_margin(self.model)):
            audio = recording.audio(chunk.frames) if speech.words else None
            found.add(chunk, speech.words, audio, source, recording)
        return found.contents(source.name, speech.language and language_code(speech.language))


class Collector:
    """Gathers one recording's entries, a chunk at a time."""

    def __init__(self, indexer: Indexer) -> None:
        self._indexer = indexer
        self._found: dict[Kind, list[tuple[dict[str, Any], np.ndarray]]] = {k: [] for k in KINDS}
        self._keypoints: list[np.ndarray] = []
        self._anyone, self._gaps = False, list[Gap]()
        self._doubt: str | None = None

    def add(
        self,
        chunk: Chunk,
        words: Sequence[Word],
        audio: np.ndarray | None,
        source: Source,
        recording: Recording | None = None,
    ) -> None:
        """Add a chunk's entries. `audio` starts with the chunk, and is used to attribute words."""
        model, frames = self._indexer.model, chunk.frames
        self._gaps += chunk.gaps
        if words and np.isnan(words[0].start):
            # As in training, text without times belongs to the whole clip.
            for track, own in self._in_view(chunk):
                add = self._entries_of(track, own, model.gestures.of_track(track, own))
                add("clips", own, own, None, join_words(word.text for word in words), True)
            return
        spans = bounded_spans(words)
        middles = spans.sum(1) // 2
        inside = np.flatnonzero((frames.start <= middles) & (middles < frames.stop))
        rule = self._indexer.rule
        sentences = rule.sentences(words, spans)
        words, spans = [words[index] for index in inside.tolist()], spans[inside]
        around = range(frames.start - rule.context_frames, frames.stop + rule.context_frames)
        heard, sound = frames, audio
        if sentences and words and recording:  # a sentence may reach beyond the chunk
            heard = range(max(0, around.start), around.stop)
            sound = recording.audio(heard)
        matcher = rule.matcher(words, spans, sentences, sound, heard)
        found = ChunkStrokes(model, around, matcher, source, self._indexer.user_threshold)
        owners = np.zeros(0, int)
        if words:
            owners = attribute_words(chunk, spans, audio, found.speaker_scores, source)
        # If there are no words, a person who is alone is assumed to be the speaker.
        alone = not words and len({t.person for t in chunk.tracks if t.within(around)}) == 1
        for track, own in self._in_view(chunk):
            said, embedded = (
                np.flatnonzero(owners == chunk.tracks.index(track)),
                found.frames(track),
            )
            strokes = Strokes(*(each[said] for each in found.strokes(track)))
            gestured = strokes.reach(self._indexer.threshold) & found.believed_words(track)[said]
            if words and not found.is_believed(track):
                self._doubt = found.doubt(track)
            add = self._entries_of(track, embedded, found.vectors(track))
            spoken = [words[n] for n in said]
            self._add_person(add, embedded, own, spoken, strokes, gestured, alone)

    def contents(self, name: str, language: str | None = None) -> Contents:
        if not self._found["clips"]:
            raise JegalError(
                "no hands are in view" if self._anyone else no_person(name, self._gaps)
            )
        width, entries = self._indexer.model.settings.model.width, {}
        for kind, found in self._found.items():
            table = pa.Table.from_pylist([row for row, _ in found], ENTRY_SCHEMA)
            vectors = np.array([vector for _, vector in found], np.float32).reshape(-1, width)
            entries[kind] = Entries(table, vectors)
        keypoints = np.concatenate(self._keypoints) if self._keypoints else None
        return Contents(entries, keypoints, language, self._doubt)

    def _in_view(self, chunk: Chunk) -> Iterator[tuple[PersonTrack, range]]:
        """Each track that is long enough and shows a hand, with its frames inside the chunk."""
        for track in chunk.tracks:
            frames = track.within(chunk.frames)
            self._anyone |= bool(frames)
            long_enough = len(frames) >= min(_MIN_CLIP_FRAMES, len(chunk.frames))
            if long_enough and track.hands_in_view().any():
                yield track, frames

    def _add_person(
        self,
        add: _AddEntry,
        embedded: range,
        frames: range,
        words: list[Word],
        strokes: Strokes,
        gestured: np.ndarray,
        alone: bool,
    ) -> None:
        """The frames in `strokes` count from the start of `embedded`, and are clipped to it."""
        spans, last = bounded_spans(words), len(embedded) - 1
        peaks = embedded.start + strokes.stroke.clip(0, last)
        for n in np.flatnonzero(gestured):
            gesture = embedded[max(0, strokes.first[n]) : strokes.stop[n]]
            # The way up and down looks alike in all gestures, so only the match gives the vector.
            match = embedded[max(0, strokes.match_first[n]) : strokes.match_stop[n]]
            add("words", gesture, match, int(peaks[n]), words[n].text, True)
        for clip in cut_clips(frames, spans, *self._indexer.lengths):
            spoken = [words[n] for n in np.flatnonzero(np.isin(spans.sum(1) // 2, clip))]
            scores = np.where(gestured & np.isin(peaks, clip), strokes.score, -np.inf)
            stroke = int(peaks[scores.argmax()]) if np.isfinite(scores).any() else None
            add(
                "clips",
                clip,
                clip,
                stroke,
                join_words(word.text for word in spoken),
                alone or bool(spoken),
            )

    def _entries_of(self, track: PersonTrack, embedded: range, vectors: np.ndarray) -> _AddEntry:
        """Keep the keypoints of the `embedded` frames, and give a function that adds an entry."""
        hands, usual, offset = track.hands_in_view()[track.rows(embedded)], vectors.mean(0), None
        if self._indexer.keypoints and track.layout:
            offset = sum(map(len, self._keypoints))
            self._keypoints.append(track.motion[track.rows(embedded)].copy())

        def add(
            kind: Kind, frames: range, pooled: range, stroke: int | None, text: str, speaks: bool
        ) -> None:
            rows = slice(frames.start - embedded.start, frames.stop - embedded.start)
            if hands[rows].mean() < MIN_SEEN_SHARE:
                return
            if stroke is None:  # use the frame that is least like the person's mean vector
                stroke = frames[np.where(hands[rows], vectors[rows] @ usual, np.inf).argmin()]
            row = {
                "recording": 0,
                "start": frames.start / FRAME_RATE,
                "end": frames.stop / FRAME_RATE,
                "stroke": stroke / FRAME_RATE,
                "text": text,
                "person": track.person,
                "speaks": speaks,
                "keypoints_row": None if offset is None else offset + rows.start,
            }
            own = vectors[pooled.start - embedded.start : pooled.stop - embedded.start]
            self._found[kind].append((row, mean_direction(own)))

        return add
