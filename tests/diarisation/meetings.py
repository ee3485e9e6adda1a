"""Synthetic meetings with known turns, and how `jegal speaker` is scored against them."""

from typing import NamedTuple

import numpy as np

from jegal.media.audio import write_wav
from jegal.media.clock import SAMPLES_PER_FRAME, to_frames
from jegal.recordings.synthetic import monologue, new_speaker
from jegal.transcripts.word import word_spans

_UNSEEN_SHARE = _SILENT_SHARE = 0.1


class Meeting(NamedTuple):
    keypoints: np.ndarray  # [T, people, K, 3]
    audio: np.ndarray
    truth: np.ndarray  # [T]: a person or "unknown" in a word, "nobody" in a silent turn, else ""

    def save(self, path):
        """As `path`, a .npy, with the sound beside it."""
        np.save(path, self.keypoints)
        write_wav(path.with_suffix(".wav"), self.audio)
        return path


def meeting(seed, frames, people):
    """Turns last 3 to 20 s, 0.3 s apart. Of ten, one is silent and one is spoken out of view.

    Everyone gestures and beats all the while to speech of their own, of which one is heard.
    """
    rng = np.random.default_rng([seed, people, 2**16])  # none of the demo's speakers
    speakers = [new_speaker(rng) for _ in range(people + 1)]
    names = [*(f"person {n + 1}" for n in range(people)), "unknown", "nobody"]
    shares = np.array([(1 - _UNSEEN_SHARE - _SILENT_SHARE) / people] * people)
    shares = np.append(shares, [_UNSEEN_SHARE, _SILENT_SHARE])
    keypoints, audio, truth, turn = [], [], [], -1
    while sum(map(len, truth)) < frames:
        turn, length = rng.choice(len(names), p=shares), int(rng.integers(75, 500))
        # Made longer and cut, so that the turn does not end in a tell-tale silence.
        talks = [monologue(each, rng, length + 30) for each in speakers]
        keypoints.append(np.stack([talk.keypoints[:length] for talk in talks[:people]], axis=1))
        truth.append(np.full(length, "nobody" if names[turn] == "nobody" else "", object))
        if names[turn] == "nobody":
            audio.append(rng.normal(0, 30, length * SAMPLES_PER_FRAME).astype(np.int16))
            continue
        audio.append(talks[turn].audio[: length * SAMPLES_PER_FRAME])
        for first, stop in word_spans(talks[turn].words):
            truth[-1][first:stop] = names[turn]
    return Meeting(*map(np.concatenate, (keypoints, audio, truth)))


def by_frame(turns):
    lengths = [to_frames(turn.end) - to_frames(turn.start) for turn in turns]
    return np.repeat([turn.speaker for turn in turns], lengths)


def in_speech(truth):
    return ~np.isin(truth, ["", "nobody"])
