"""A model folder's networks, opened for inference. `jegal.Model` wraps them for users."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from jegal.errors import JegalError
from jegal.inference.content import embed_words
from jegal.inference.embedding import MODALITIES, Embedding, check_modalities
from jegal.inference.encoder import ArrayEncoder
from jegal.inference.gestures import GestureEmbedder
from jegal.inference.synchrony import Synchrony, open_synchrony, synchrony_of
from jegal.inference.visual import VisualInput
from jegal.keypoints.options import parse_channel
from jegal.models.folder import (
    KNOWS_NO_WORDS,
    frozen_encoder,
    has_frozen_backbone,
    load_backbone,
    load_network,
    read_description,
)
from jegal.models.precision import compute_dtype, default_device
from jegal.recordings.alignment import TextAligner
from jegal.recordings.lengths import check_words
from jegal.recordings.options import FormatOptions, with_options
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.sources import one_source
from jegal.recordings.speech import flag_long_words, given_transcript, read_samples, untimed_words
from jegal.settings import DEFAULT_ASR
from jegal.settings.resolve import means_none
from jegal.speech.transcriber import Transcriber
from jegal.storage import Location
from jegal.transcripts.cues import Cue
from jegal.transcripts.reading import read_transcript
from jegal.transcripts.word import Word

File = str | Path


class SyncModel:
    """A pretrained GestSync model."""

    def __init__(self, folder: Path, precision: str = "auto", device: str | None = None) -> None:
        self.description = read_description(folder)
        self.settings = self.description.settings
        self.synchrony = open_synchrony(folder, precision, device)


class JegalModel:
    """A JEGAL model."""

    def __init__(
        self,
        folder: Path,
        precision: str = "auto",
        device: str | None = None,
        asr: str | None = None,
    ) -> None:
        self.description = read_description(folder)
        self.settings = self.description.settings
        # With asr="none", Whisper may still be needed to detect the language of a given text.
        self._transcribes = asr is None or not means_none(asr)
        self._asr = (self._transcribes and asr) or self.settings.preprocess.asr or DEFAULT_ASR
        place = torch.device(device) if device else default_device()
        dtype = compute_dtype(precision, place)
        self.encoder = ArrayEncoder(load_network(folder, self.description).to(place), place, dtype)
        self.backbone = (
            load_backbone(folder) if has_frozen_backbone(folder, self.description) else None
        )

    @cached_property
    def visual(self) -> VisualInput:
        device, dtype = self.encoder.device, self.encoder.dtype
        features = frozen_encoder(self.description, self.backbone, device, dtype)
        return VisualInput(self.description, features)

    @cached_property
    def gestures(self) -> GestureEmbedder:
        return GestureEmbedder(self.encoder, self.visual)

    @cached_property
    def synchrony(self) -> Synchrony:
        network, device, dtype = self.encoder.network, self.encoder.device, self.encoder.dtype
        return synchrony_of(network, self.backbone, self.description, device, dtype)

    def visual_features(self, frames: np.ndarray) -> np.ndarray:
        """Masked uint8 RGB [T, 270, 480, 3] → the frozen encoder's features [T, D]."""
        if self.visual.frozen is None:
            reads = self.description.inputs.visual
            raise JegalError(f"this model reads {reads}: it has no frozen RGB backbone")
        return self.visual.frozen(frames)

    def embed(
        self,
        video: File | np.ndarray | None = None,
        audio: File | np.ndarray | None = None,
        words: File | Sequence[Word] | None = None,
        *,
        text: str | None = None,
        cropped: bool = False,
        language: str | None = None,
        use: Collection[str] = MODALITIES,
        **options: Unpack[FormatOptions],
    ) -> Embedding:
        """As `jegal.embed`."""
        use = check_modalities(use)
        if words is not None and text is not None:
            raise JegalError("give `words` or `text`, not both")
        video, audio = (video if "video" in use else None), (audio if "audio" in use else None)
        written = "text" in use and (words is not None or text is not None)
        if video is None and audio is None and not written:
            raise JegalError("there is nothing to embed: give a video, audio, words or text")
        recording = None
        channel = None if (asked := options.get("channel")) is None else parse_channel(asked)
        sound = None if audio is None else read_samples(audio, channel)
        if video is not None:
            own_sound = isinstance(video, File) and isinstance(audio, File) and video == audio
            (source,) = with_options([one_source(video)], options)
            array = video if isinstance(video, np.ndarray) else None
            samples, heard = None if own_sound else sound, sound is not None
            recording = self.visual.open(source, array, samples, cropped, needs_sound=heard)
        content, found = None, []
        if audio is not None or written:
            found = self._words(words, text, sound, language)
            if recording and isinstance(words, File):
                check_words(recording.name, recording.expected_frames, found)
            written = written and any(word.text for word in found)
            content = embed_words(self.encoder, found, sound, written)
        gesture, visible = self.gestures.of_recording(recording) if recording else (None, None)
        return Embedding(gesture=gesture, visible=visible, content=content, words=found)

    def embed_source(self, source: Source, use: Collection[str] = MODALITIES) -> Embedding:
        """Embed all that a listed recording has of `use`. Speech with no text is transcribed."""
        uses_video = "video" in use and bool(source.keypoints or source.features or source.video)
        uses_speech = ("audio" in use or "text" in use) and self._may_find_words(source)
        if uses_video:
            recording = self.visual.open(
                source, cropped=bool(source.cropped), needs_sound=uses_speech
            )
        else:
            recording = Recording(replace(source, keypoints=None, features=None))
        first, gesture, visible, content, found = recording.frames.start, None, None, None, []
        if uses_speech:
            found = recording.speech(self.transcriber).words
            sound = recording.audio(recording.frames) if "audio" in use else None
            if "text" in use or sound is not None:
                content = embed_words(self.encoder, found, sound, "text" in use, first)
        if uses_video:
            gesture, visible = self.gestures.of_recording(recording)
        if gesture is None and (content is None or not found):
            lack = "speech" if "audio" in use or "text" in use else "video"
            raise JegalError(f"{source.name} has no {lack} to embed")
        return Embedding(
            gesture=gesture, visible=visible, content=content, words=found, first_frame=first
        )

    def _may_find_words(self, source: Source) -> bool:
        return self._transcribes or given_transcript(source) is not None

    @cached_property
    def transcriber(self) -> Transcriber:
        aligner, threads = self.settings.preprocess.aligner, torch.get_num_threads()
        return Transcriber(self._asr, aligner, threads, self.encoder.device)

    def _words(
        self,
        words: File | Sequence[Word] | None,
        text: str | None,
        sound: np.ndarray | None,
        language: str | None,
    ) -> list[Word]:
        if isinstance(words, str | Path):
            with Location.of(words).local_copy() as path:
                transcript = read_transcript(path)
            if transcript.words is not None:
                flag_long_words(transcript.words, Path(words).name)
                return transcript.words
            cues, language = transcript.cues, language or transcript.language
        elif words is not None:
            return _checked(words)
        elif text is None:
            assert sound is not None
            if not self._transcribes:
                raise JegalError("sound needs word times: give a transcript, or an --asr model")
            return self.transcriber.transcribe(sound, language)[0]
        else:
            cues = [Cue(text)]
        untimed = untimed_words(" ".join(cue.text for cue in cues))
        if not untimed:
            raise JegalError("the text has no words")
        if sound is None:
            return untimed
        name = Path(words).name if isinstance(words, str | Path) else "`text`"
        return TextAligner(name, self.transcriber, cues, language).stretch(sound, 0, math.inf)


def open_model(
    folder: Path, precision: str = "auto", device: str | None = None, asr: str | None = None
) -> JegalModel | SyncModel:
    if read_description(folder).kind == "jegal":
        return JegalModel(folder, precision, device, asr)
    return SyncModel(folder, precision, device)


def with_words(model: JegalModel | SyncModel) -> JegalModel:
    """Return a JEGAL model as it is, and refuse a GestSync model, which embeds no words."""
    if isinstance(model, SyncModel):
        raise JegalError(KNOWS_NO_WORDS)
    return model


def _checked(words: Sequence[Word]) -> list[Word]:
    for word in words:
        numbers = isinstance(word.start, Real) and isinstance(word.end, Real)
        if not (numbers and 0 <= word.start <= word.end < math.inf):
            raise JegalError(f"{word} needs a start and an end in seconds, in that order")
    return list(words)
