"""The words and the pitch that go with each gesture of the person who speaks."""

from dataclasses import replace

import numpy as np

from jegal.annotation.observation import Observation
from jegal.annotation.results import Gesture
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME, to_frames
from jegal.recordings.recording import CHUNK_FRAMES, Recording
from jegal.speech.pitch import pitch_peaks
from jegal.transcripts.text import join_words

# On each side of the apex. A peak that is further away belongs to other words.
_PITCH_FRAMES = 15


def with_voice(seen: Observation, gestures: list[Gesture]) -> list[Gesture]:
    """`gestures` are in order of time. A listener's get neither words nor pitch."""
    recording = Recording(seen.source, array=seen.array, needs_sound=False)
    times = np.array([word[1:] for word in seen.words]).reshape(-1, 2)
    heard, audio, voiced = range(0), None, []
    for gesture in gestures:
        apex = to_frames(gesture.apex)
        if not any(apex in turn for turn in seen.turns.get(gesture.person, ())):
            voiced.append(gesture)
            continue
        during = np.flatnonzero((times[:, 0] < gesture.end) & (gesture.start < times[:, 1]))
        gesture = replace(gesture, words=join_words(seen.words[n].text for n in during) or None)
        near = range(max(0, apex - _PITCH_FRAMES), apex + _PITCH_FRAMES)
        if near.start < heard.start or near.stop > heard.stop:
            heard = range(near.start, near.stop + CHUNK_FRAMES)
            audio = recording.audio(heard)
        if audio is not None:
            samples = audio[(near.start - heard.start) * SAMPLES_PER_FRAME :]
            gesture = _with_pitch(gesture, samples[: len(near) * SAMPLES_PER_FRAME], near.start)
        voiced.append(gesture)
    return voiced


def _with_pitch(gesture: Gesture, samples: np.ndarray, first: int) -> Gesture:
    """`samples` start at frame `first`."""
    start = first / FRAME_RATE
    peaks = pitch_peaks(samples)
    if not peaks:
        return gesture
    seconds, hz = min(peaks, key=lambda peak: abs(start + peak.seconds - gesture.apex))
    peak = round(start + seconds, 3)
    return replace(
        gesture, pitch_peak=peak, pitch_hz=round(hz, 1), apex_lag=round(gesture.apex - peak, 3)
    )
