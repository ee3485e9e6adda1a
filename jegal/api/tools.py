"""What a model does with one recording. Each function is also a method of `Model`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Unpack

import numpy as np

from jegal.api.opening import for_inference
from jegal.calls import Array, File, ModelOrName, Precision, as_paths, public, without_tensor
from jegal.diarisation.results import DEFAULT_CONFIDENCE, Evidence, Speaking, check_confidence
from jegal.inference.embedding import MODALITIES, Embedding
from jegal.inference.model import with_words
from jegal.recordings.options import FormatOptions, ReadingOptions, with_options
from jegal.recordings.sources import one_source
from jegal.registry.loading import pinned
from jegal.spotting.results import Spotting
from jegal.spotting.spot import spot_source
from jegal.transcripts.word import Word


@public
def embed(
    model: ModelOrName,
    video: File | Array | None = None,
    audio: File | Array | None = None,
    words: Annotated[File | Sequence[Word] | None, "without times, use `text`"] = None,
    *,
    text: str | None = None,
    cropped: bool = False,
    language: str | None = None,
    use: str | Collection[str] = MODALITIES,
    precision: Precision = "auto",
    workspace: File | None = None,
    **options: Unpack[FormatOptions],
) -> Embedding:
    """Embed any of the inputs given, of any length: a vector for each frame and each word.

    `video` is a file, or an array of keypoints, features or masked frames; `cropped` says that a
    file already shows one person, cropped. `audio` is a file, or 16 kHz mono samples. `words` is a
    transcript or a list; `text` is a sentence without times. Sound with no word times goes through
    WhisperX to get them. `use=["audio"]` takes only the times of `words`.
    """
    with for_inference(model, precision, workspace) as opened:
        return with_words(opened).embed(
            without_tensor(video), without_tensor(audio), words,
            text=text, cropped=cropped, language=language, use=use, **options,
        )  # fmt: skip


@public
def spot(
    model: ModelOrName,
    video: File | Array,
    words: File | Sequence[Word] | None = None,
    *,
    audio: File | None = None,
    word: str | Collection[str] = (),
    threshold: float | None = None,
    beats: bool = False,
    person: int | None = None,
    language: str | None = None,
    tier: str | None = None,
    start: float | None = None,
    end: float | None = None,
    precision: Precision = "auto",
    workspace: File | None = None,
    **options: Unpack[ReadingOptions],
) -> Spotting:
    """Give every spoken word a verdict and a score, and every gesture its own start and end.

    `video` is a file, or an array of keypoints or features. `words` is a transcript or a list; by
    default, the transcript beside the file, or else WhisperX. With `word`, only its mentions are
    scored, and only the seconds around them are decoded. `person` says who speaks. With `beats`, a
    word's sound counts beside its text, so a beat on a stressed word is a gesture. `threshold`
    replaces the model's own.
    """
    array = video if isinstance(video, np.ndarray) else None
    transcript, listed = (words, None) if isinstance(words, File) else (None, words)
    source = one_source(without_tensor(video), audio, transcript, language)
    (source,) = with_options([replace(source, tier=tier, start=start, end=end)], options)
    wanted = (word,) if isinstance(word, str) else tuple(word)
    model = pinned(model) if isinstance(model, str) else model
    with for_inference(model, precision, workspace) as opened:
        named, name = (opened, str(model)) if isinstance(model, File) else model._as_it_is(opened)
        return spot_source(
            with_words(named), name, source, threshold, wanted, person, beats, array, listed
        )


@public
def who_speaks(
    model: ModelOrName,
    video: File | Array,
    audio: File | None = None,
    *,
    out: File | Iterable[File] = (),
    evidence: Evidence = "all",
    confidence: float = DEFAULT_CONFIDENCE,
    show_faces: bool = False,
    precision: Precision = "auto",
    workspace: File | None = None,
    **options: Unpack[ReadingOptions],
) -> Speaking:
    """Who speaks when, from the jaw where a face shows, and from gestures.

    `video` is a file, or an array of keypoints [T, people, K, 3]. The sound is `audio`, or a `.wav`
    beside the file, or the video's own. `evidence="gestures"` reads neither the jaw nor any point
    of the head. A person is named where their probability is at least `confidence`, and no less
    than that of "unknown". Each of `out` is written as its extension says.
    """
    from jegal.diarisation.files import turns_target, write_turns  # `load` need not wait for these
    from jegal.diarisation.turns import find_turns

    check_confidence(confidence)
    (source,) = with_options([one_source(without_tensor(video), audio)], options)
    targets = [turns_target(file, source) for file in as_paths(out)]
    with for_inference(model, precision, workspace) as opened:
        array = video if isinstance(video, np.ndarray) else None
        recording = opened.synchrony.visual.open(source, array)
        speaking = find_turns(opened.synchrony, recording, confidence, evidence)
    write_turns(targets, speaking, source, show_faces)
    return speaking
