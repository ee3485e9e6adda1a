"""Word times from WhisperX's wav2vec2 aligners."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch

from jegal import hub
from jegal.errors import JegalError
from jegal.media.clock import SAMPLE_RATE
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
    def __init__(self, name: str, device: str) -> None:
        folder = hub.fetch_model(name)
        try:
            with loading_quietly():
                network, metadata = alignment.load_align_model("", device, str(folder))
        except ValueError as error:
            raise JegalError(f"the aligner {name!r} is not a wav2vec2 CTC model") from error
        self._name = name
        self._device = device
        self._dtype = _fastest_dtype(device)
        self._network = network.to(self._dtype)
        self._letters: dict[str, int] = metadata["dictionary"]
        self._blank = self._letters.get("[pad]", self._letters.get("<pad>", 0))

    def time_recognised(self, audio: np.ndarray, cue: Cue, language: str) -> list[Word]:
        """WhisperX's own alignment, for text that Whisper heard between the cue's times."""
        assert cue.start is not None and cue.end is not None
        sound = audio[round(cue.start * SAMPLE_RATE) : round(cue.end * SAMPLE_RATE)]
        duration = len(sound) / SAMPLE_RATE
        tokens = split_words(cue.text)
        # WhisperX lets a full stop match any sound, such as the laugh after it, and a digit only
        # one letter's worth. So it is given the words as they are spelt here.
        letters = {index: letter for letter, index in self._letters.items()}
        spelt = ["".join(letters.get(index, "#") for index in self._spell(t)) for t in tokens]
        by_character = language in alignment.LANGUAGES_WITHOUT_SPACES
        segment = {"text": ("" if by_character else " ").join(spelt), "start": 0, "end": duration}
        metadata = {"language": language, "dictionary": self._letters, "type": "huggingface"}
        log_probs = _LogProbs(self, sound)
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
        return _shifted(timed_words(entries, 0.0, duration), cue.start)

    def find(self, audio: np.ndarray, cues: Sequence[Cue]) -> list[Word]:
        """The words of `cues` that are spoken in `audio`, which may hold other speech too."""
        self._check_script(" ".join(cue.text for cue in cues))
        words = []
        for tokens, start, end in _blocks(cues, len(audio) / SAMPLE_RATE):
            sound = audio[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
            words += _shifted(self._find_block(sound, tokens), start)
        return sorted(words, key=lambda word: word.start)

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
        best = self.log_probs(sound).argmax(axis=1) if _frame_count(sound) else np.zeros(0, int)
        is_new = np.diff(best, prepend=self._blank) != 0
        frames = np.flatnonzero(is_new & ~np.isin(best, [self._blank, self._letters.get("|", -1)]))
        return [(int(best[frame]), start + frame * _FRAME_SECONDS) for frame in frames.tolist()]

    @torch.inference_mode()
    def log_probs(self, sound: np.ndarray) -> np.ndarray:
        """int16 samples to [frames, letters]."""
        samples = torch.from_numpy(sound.astype(np.float32) / 32768).to(self._device)
        samples = (samples - samples.mean()) / (samples.var() + 1e-7).sqrt()
        # The CPU library compiles and keeps a kernel for every new length, so lengths are rounded.
        padded = torch.nn.functional.pad(samples, (0, -len(sound) % _ROUNDED_SAMPLES))
        logits = self._network(padded[None].to(self._dtype)).logits[0, : _frame_count(sound)]
        return logits.float().log_softmax(-1).cpu().numpy()

    def _find_block(self, sound: np.ndarray, tokens: list[str]) -> list[Word]:
        unspaced = 2 * sum(map(is_unspaced, tokens)) > len(tokens)
        alphabet = Alphabet(self._blank, None if unspaced else self._letters.get("|"))
        spellings = [self._spell(token) for token in tokens]
        log_probs = _LogProbs(self, sound)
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

    def _check_script(self, text: str) -> None:
        letters = [character for character in text[:10_000] if character.isalpha()]
        if 2 * sum(WILDCARD in self._spell(letter) for letter in letters) > len(letters):
            raise JegalError(
                f"the text {text[:30]!r} is not in the alphabet of the aligner {self._name}: "
                "give its true language"
            )


class _LogProbs:
    """The network's output for any frames of a sound, holding only the chunks last used."""

    def __init__(self, aligner: Aligner, sound: np.ndarray) -> None:
        self.frame_count = _frame_count(sound)
        # Equal chunks, so that the last is not a scrap without context.
        size = -(-self.frame_count // max(1, round(self.frame_count / _CHUNK_FRAMES)))

        @lru_cache(maxsize=16)
        def chunk(index: int) -> np.ndarray:
            first = max(0, index * size - _CONTEXT_FRAMES)
            last = (index + 1) * size + _CONTEXT_FRAMES
            heard = sound[first * _HOP_SAMPLES : last * _HOP_SAMPLES + _FRAME_SAMPLES]
            return aligner.log_probs(heard)[index * size - first :][:size]

        self._size = size
        self._chunk = chunk

    def __call__(self, first: int, stop: int) -> np.ndarray:
        indices = range(first // self._size, (stop - 1) // self._size + 1)
        return np.concatenate([*map(self._chunk, indices)])[first % self._size :][: stop - first]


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


def _fastest_dtype(device: str) -> torch.dtype:
    if device == "cuda":
        return torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _is_part_of_word(character: str) -> bool:
    return character == "'" or unicodedata.category(character).startswith("M")


def _shifted(words: list[Word], seconds: float) -> list[Word]:
    return [
        Word(t, round(float(a) + seconds, 3), round(float(b) + seconds, 3)) for t, a, b in words
    ]
