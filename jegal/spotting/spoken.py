"""The words to spot, and their times."""

import logging
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from jegal.errors import JegalError
from jegal.inference.model import JegalModel
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE
from jegal.recordings.alignment import TextAligner
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.speech import (
    Speech,
    flag_long_words,
    given_transcript,
    ignores_tier,
    language_of,
    middle,
    source_audio,
)
from jegal.spotting.rules import Rule
from jegal.transcripts.cues import timed_words
from jegal.transcripts.mentions import find_mentions
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)


def spoken_words(
    model: JegalModel, recording: Recording, words: Sequence[Word] | None, wanted: Sequence[str]
) -> Speech:
    """In order: `words` if given, or else the source's. With `wanted`, at least those near them."""
    source, has_sound = recording.source, recording.has_audio
    first, last = source.start or 0, math.inf if source.end is None else source.end
    if ignores_tier(source):
        problem = "%s has no transcript with tiers: all its words count, not only those of %r."
        log.warning(problem, source.name, source.tier)
    if words is not None:
        if any(isinstance(word, str) for word in words):
            raise JegalError("`words` takes jegal.Word(text, start, end)")
        speech = Speech([Word(*word) for word in words], source.language)
        flag_long_words(speech.words, source.name)
    elif has_sound or given_transcript(source):
        near = _near_mentions(model, source, wanted) if wanted and has_sound else None
        speech = near or recording.speech(model.transcriber)
    else:
        raise JegalError(f"{source.name} has no sound and no transcript, so no words to spot")
    for word in speech.words:
        if not (math.isfinite(word.start + word.end) and word.start <= word.end):
            raise JegalError(
                f"{source.name}: {word.text!r} has no times: give a transcript with word times, "
                "or the sound"
            )
    inside = [word for word in speech.words if first <= max(0, middle(word)) <= last]
    return speech._replace(words=sorted(inside, key=lambda word: word.start))


def _near_mentions(model: JegalModel, source: Source, wanted: Sequence[str]) -> Speech | None:
    """Of subtitles, align only the cues around the mentions. None for any other transcript."""
    transcript = given_transcript(source)
    if transcript is None or transcript.words is not None:
        return None
    times = np.array([(cue.start, cue.end) for cue in transcript.cues], float).reshape(-1, 2)
    if np.isnan(times).any():
        return None
    language, context = language_of(source, transcript), Rule(model).context_frames / FRAME_RATE
    needed = np.zeros(len(times), bool)
    for mention in find_mentions(timed_words(transcript.cues), wanted, language):
        needed |= (times[:, 0] < mention.end + context) & (mention.start - context < times[:, 1])
    aligner = TextAligner(source.name, model.transcriber, transcript.cues, language)
    runs = [transcript.cues[begin:end] for begin, end in true_runs(needed)]
    return Speech(aligner.passages(runs, partial(source_audio, source)), aligner.language)
