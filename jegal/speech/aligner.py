"""Word times from WhisperX's wav2vec2 aligners."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch

from jegal import hub
from jegal.errors import JegalError
from jegal.media.clock import SAMPLE_RATE
from jegal.speech.batches import alike, batches
from jegal.speech.ctc import WILDCARD, Alphabet, find_words
from jegal.speech.offset import MAX_OFFSET_SECONDS, likeliest_offset
from jegal.speech.quiet import loading_quietly, quietly
from jegal.transcripts.cues import Cue, timed_words
from jegal.transcripts.languages import HUB_ALIGNERS
from jegal.transcripts.text import is_unspaced, split_words
from jegal.transcripts.word import Word

with loading_quietly():
    from nltk.tokenize import PunktSentenceTokenizer
    from whisperx import alignment

_HOP_SAMPLES = 320
_FRAME_SAMPLES = 400
_FRAME_SECONDS = _HOP_SAMPLES / SAMPLE_RATE
# Attention is quadratic, so the network hears 10 s at a time, with half a second on each side.
_CHUNK_FRAMES = 500
_CONTEXT_FRAMES = 25
_OPENING_CHUNKS = 3  # of each sound, which are computed together with other sounds'
_ROUNDED_SAMPLES = SAMPLE_RATE // 2
# Subtitles appear and vanish a little early or late.
_CUE_MARGIN_SECONDS = 1.0
_BLOCK_SECONDS = 30.0
_OFFSET_CHUNKS = 3  # of the sound, which are heard to find the offset of subtitles
_LETTERS_PER_DIGIT = 3  # at the least, when it is spoken
_SECONDS_PER_WILDCARD = 0.5
_UNSPACED_TAIL_SECONDS = 0.2


def default_aligner(language: str) -> str:
    return HUB_ALIGNERS.get(language) or alignment.DEFAULT_ALIGN_MODELS_HF[language]


class Aligner:
    def __init__(self, name: str, device: torch.device, batch_size: int) -> None:
        folder = hub.fetch_model(name)
        try:
            with loading_quietly():
                network, metadata = alignment.load_align_model("", "cpu", str(folder))
        except ValueError as error:
            raise JegalError(f"the aligner {name!r} is not a wav2vec2 CTC model") from error
        self.name, self.batch_size = name, batch_size
        self._device = device
        self._dtype = _fastest_dtype(device)
        self._network = network.to(device, self._dtype)
        self._letters: dict[str, int] = metadata["dictionary"]
        self._blank = self._letters.get("[pad]", self._letters.get("<pad>", 0))

    def time_recognised(
        self, passages: Sequence[tuple[np.ndarray, str]], language: str
    ) -> list[list[Word]]:
        """WhisperX's own alignment, for each sound and the text that Whisper heard in it."""
        timed = {
            index: self._time_recognised(log_probs, passages[index][1], language)
            for index, log_probs in self._scored([sound for sound, _ in passages])
        }
        return [timed[index] for index in range(len(passages))]

    def _time_recognised(self, log_probs: "_LogProbs", text: str, language: str) -> list[Word]:
        sound = log_probs.sound
        duration = len(sound) / SAMPLE_RATE
        tokens = split_words(text)
        # WhisperX lets a full stop match any sound, such as the laugh after it, and a digit only
        # one letter's worth. So it is given the words as they are spelt here.
        letters = {index: letter for letter, index in self._letters.items()}
        spelt = ["".join(letters.get(index, "#") for index in self._spell(t)) for t in tokens]
        by_character = language in alignment.LANGUAGES_WITHOUT_SPACES
        segment = {"text": ("" if by_character else " ").join(spelt), "start": 0, "end": duration}
        metadata = {"language": language, "dictionary": self._letters, "type": "huggingface"}
        logits = torch.from_numpy(log_probs(0, log_probs.frame_count))[None]
        # It would download a sentence splitter, whose sentences are not used here.
        with quietly(), patch.object(alignment, "nltk_load", lambda _: PunktSentenceTokenizer()):
            aligned = alignment.align(
                [segment], lambda _: SimpleNamespace(logits=logits), metadata, sound, "cpu"
            )
        pieces = iter(aligned["word_segments"])  # none, if the text is too long for the sound
        entries = []
        for token, spelling in zip(tokens, spelt, strict=True):
            if own := list(islice(pieces, len(spelling) if by_character else 1)):
                entries.append(Cue(token, own[0].get("start"), own[-1].get("end")))
        return timed_words(entries, 0.0, duration)

    def find(self, recordings: Sequence[tuple[np.ndarray, Sequence[Cue]]]) -> list[list[Word]]:
        """For each sound, those words of its cues that are spoken. It may hold other speech too."""
        blocks, sounds = [], []
        for owner, (audio, cues) in enumerate(recordings):
            for tokens, start, end in _blocks(cues, len(audio) / SAMPLE_RATE):
                blocks.append((owner, tokens, start))
                sounds.append(audio[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)])
        found = {i: self._find_block(scores, blocks[i][1]) for i, scores in self._scored(sounds)}
        words: list[list[Word]] = [[] for _ in recordings]
        for index, (owner, _, start) in enumerate(blocks):
            words[owner] += shifted(found[index], start)
        return [sorted(own, key=lambda word: word.start) for own in words]

    def _scored(self, sounds: Sequence[np.ndarray]) -> Iterator[tuple[int, "_LogProbs"]]:
        """Each sound's index and scores. They come shortest first, so that the batches are full."""
        order = sorted(range(len(sounds)), key=lambda index: len(sounds[index]))
        for indices in batches(order, self.batch_size):
            group = [_LogProbs(self, sounds[index]) for index in indices]
            _compute(self, [(each, chunk) for each in group for chunk in each.opening_chunks])
            yield from zip(indices, group, strict=True)

    def find_offset(
        self, audio: np.ndarray, stretches: list[tuple[int, int]], cues: Sequence[Cue]
    ) -> float | None:
        """The seconds to add to the cues' times, estimated from a sample of the speech."""
        written: list[tuple[int, float]] = []
        latest = len(audio) / SAMPLE_RATE + MAX_OFFSET_SECONDS
        for text, start, end, _ in cues:
            if start is not None and end is not None and -MAX_OFFSET_SECONDS < end < latest:
                letters = [letter for token in split_words(text) for letter in self._spell(token)]
                times = np.linspace(start, end, len(letters) + 2)[1:-1].tolist()
                written += zip(letters, times, strict=True)
        if not written:
            return None
        size = _CHUNK_FRAMES * _HOP_SAMPLES
        chunks = [
            (at, min(at + size, stop)) for a, stop in stretches for at in range(a, stop, size)
        ]
        groups = np.array_split(np.array(chunks), min(len(chunks), _OFFSET_CHUNKS))
        heard: list[tuple[int, float]] = []
        for group in groups:
            first, stop = group[np.diff(group).argmax()].tolist()
            first = max(0, first - _CONTEXT_FRAMES * _HOP_SAMPLES)  # the detector may start late
            heard += self._heard_letters(audio[first:stop], first / SAMPLE_RATE)
        return likeliest_offset(heard, written)

    def _heard_letters(self, sound: np.ndarray, start: float) -> list[tuple[int, float]]:
        """The network's best guess, without spaces, and the time of each letter."""
        if not _frame_count(sound):
            return []
        best = self.log_probs([sound])[0].argmax(axis=1)
        is_new = np.diff(best, prepend=self._blank) != 0
        frames = np.flatnonzero(is_new & ~np.isin(best, [self._blank, self._letters.get("|", -1)]))
        return [(int(best[frame]), start + frame * _FRAME_SECONDS) for frame in frames.tolist()]

    @torch.inference_mode()
    def log_probs(self, sounds: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each sound's int16 samples to [frames, letters].

        wav2vec2-base has no attention mask, so padding changes its output. A sound is therefore
        padded by its own length alone, and shares a batch only with those that come out as long.
        """
        padded, scores = list(map(_padded, sounds)), dict[int, np.ndarray]()
        for indices in alike(map(len, padded), self.batch_size):
            samples = torch.stack([padded[index] for index in indices])
            logits = self._network(samples.to(self._device, self._dtype)).logits
            scores |= dict(zip(indices, logits.float().log_softmax(-1).cpu().numpy(), strict=True))
        return [scores[index][: _frame_count(sound)] for index, sound in enumerate(sounds)]

    def _find_block(self, log_probs: "_LogProbs", tokens: list[str]) -> list[Word]:
        unspaced = 2 * sum(map(is_unspaced, tokens)) > len(tokens)
        alphabet = Alphabet(self._blank, None if unspaced else self._letters.get("|"))
        spellings = [self._spell(token) for token in tokens]
        sound = log_probs.sound
        spans = find_words(log_probs, log_probs.frame_count, spellings, alphabet)
        found = [
            (Word(token, span[0] * _FRAME_SECONDS, span[1] * _FRAME_SECONDS), spelling)
            for token, spelling, span in zip(tokens, spellings, spans, strict=True)
            if span
        ]
        words = []
        for index, ((text, start, end), spelling) in enumerate(found):
            is_last = index + 1 == len(found)
            if alphabet.separator is None:  # nothing marks where a character ends
                next_start = len(sound) / SAMPLE_RATE if is_last else found[index + 1][0].start
                end = min(end + _UNSPACED_TAIL_SECONDS, next_start)
            if WILDCARD in spelling:  # it takes up any untranscribed speech beside it
                longest = _SECONDS_PER_WILDCARD * (len(text) + 1)
                if index == 0 and not is_last:
                    start = max(start, end - longest)
                end = min(end, start + longest)
            words.append(Word(text, start, end))
        return words

    def _spell(self, token: str) -> list[int]:
        spelling = []
        for character in token.lower().replace("\u2019", "'"):
            bare = unicodedata.normalize("NFKD", character)[0]
            letter = self._letters.get(character, self._letters.get(bare, WILDCARD))
            if character == "-" and "|" in self._letters:
                spelling.append(self._letters["|"])
            elif character.isdigit() and letter == WILDCARD:
                spelling += [WILDCARD] * _LETTERS_PER_DIGIT
            elif character.isalnum() or (letter != WILDCARD and _is_part_of_word(character)):
                spelling.append(letter)
        return spelling

    def check_script(self, cues: Sequence[Cue]) -> None:
        text = " ".join(cue.text for cue in cues)
        letters = [character for character in text[:10_000] if character.isalpha()]
        if 2 * sum(WILDCARD in self._spell(letter) for letter in letters) > len(letters):
            raise JegalError(
                f"the text {text[:30]!r} is not in the alphabet of the aligner {self.name}: "
                "give its true language"
            )


class _LogProbs:
    """The network's output for any frames of a sound. It forgets the chunks that it has passed."""

    def __init__(self, aligner: Aligner, sound: np.ndarray) -> None:
        self._aligner, self.sound, self.frame_count = aligner, sound, _frame_count(sound)
        # Equal chunks, so that the last is not a scrap without context.
        self._size = -(-self.frame_count // max(1, round(self.frame_count / _CHUNK_FRAMES)))
        self._chunks = range(-(-self.frame_count // max(1, self._size)))
        self.opening_chunks = self._chunks[:_OPENING_CHUNKS]
        self._held: dict[int, np.ndarray] = {}

    def __call__(self, first: int, stop: int) -> np.ndarray:
        needed = self._chunks[first // self._size : (stop - 1) // self._size + 1]
        self._held = {chunk: rows for chunk, rows in self._held.items() if chunk >= needed.start}
        if missing := [chunk for chunk in needed if chunk not in self._held]:
            ahead = self._chunks[needed.stop :][: -len(missing) % self._aligner.batch_size]
            _compute(self._aligner, [(self, chunk) for chunk in (*missing, *ahead)])
        rows = np.concatenate([self._held[chunk] for chunk in needed])
        return rows[first % self._size :][: stop - first]

    def with_context(self, chunk: int) -> np.ndarray:
        first = max(0, chunk * self._size - _CONTEXT_FRAMES)
        last = (chunk + 1) * self._size + _CONTEXT_FRAMES
        return self.sound[first * _HOP_SAMPLES : last * _HOP_SAMPLES + _FRAME_SAMPLES]

    def hold(self, chunk: int, with_context: np.ndarray) -> None:
        self._held[chunk] = with_context[min(chunk * self._size, _CONTEXT_FRAMES) :][: self._size]


def _compute(aligner: Aligner, chunks: list[tuple[_LogProbs, int]]) -> None:
    scores = aligner.log_probs([owner.with_context(chunk) for owner, chunk in chunks])
    for (owner, chunk), rows in zip(chunks, scores, strict=True):
        owner.hold(chunk, rows)


def _padded(sound: np.ndarray) -> torch.Tensor:
    """Lengths are rounded, so that sounds can share a batch, and the CPU compiles few kernels."""
    samples = torch.from_numpy(sound.astype(np.float32) / 32768)
    samples = (samples - samples.mean()) / (samples.var() + 1e-7).sqrt()
    return torch.nn.functional.pad(samples, (0, -len(sound) % _ROUNDED_SAMPLES))


def _blocks(cues: Sequence[Cue], duration: float) -> Iterator[tuple[list[str], float, float]]:
    """Words, and the seconds to look for them in. Cues that touch are aligned together."""
    tokens: list[str] = []
    start = end = 0.0
    for cue in cues:
        first = 0.0 if cue.start is None else max(0.0, cue.start - _CUE_MARGIN_SECONDS)
        last = duration if cue.end is None else min(duration, cue.end + _CUE_MARGIN_SECONDS)
        if last <= first:
            continue
        if tokens and (first > end or first - start > _BLOCK_SECONDS):
            yield tokens, start, end
            tokens = []
        start, end = (min(start, first), max(end, last)) if tokens else (first, last)
        tokens += split_words(cue.text)
    if tokens:
        yield tokens, start, end


def _frame_count(sound: np.ndarray) -> int:
    return max(0, (len(sound) - _FRAME_SAMPLES) // _HOP_SAMPLES + 1)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _is_part_of_word(character: str) -> bool:
    return character == "'" or unicodedata.category(character).startswith("M")


def shifted(words: list[Word], seconds: float) -> list[Word]:
    return [
        Word(t, round(float(a) + seconds, 3), round(float(b) + seconds, 3)) for t, a, b in words
    ]
