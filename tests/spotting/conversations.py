"""Synthetic recordings with known gestures and turns, and how spotting is scored against them."""

import json
from typing import NamedTuple

import numpy as np

from jegal.media.audio import write_wav
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.recordings.synthetic import monologue, new_speaker
from jegal.transcripts.word import Word


class Conversation(NamedTuple):
    words: list[Word]
    keypoints: np.ndarray  # [T, people, K, 3]
    audio: np.ndarray
    speakers: list[str]  # of each word
    gestures: dict[int, tuple[float, float]]  # the seconds of each gestured word's gesture

    def save(self, path):
        """As `path`, a .npy, with the sound and the transcript beside it."""
        np.save(path, self.keypoints if self.keypoints.shape[1] > 1 else self.keypoints[:, 0])
        write_wav(path.with_suffix(".wav"), self.audio)
        timed = [{"word": w.text, "start": w.start, "end": w.end} for w in self.words]
        path.with_suffix(".json").write_text(json.dumps({"segments": [{"words": timed}]}))
        return path


def conversation(seed, frames, people=1, decoys=0.0):
    """Turns last 6 to 20 s. Listeners gesture all the while, about something else.

    In a share `decoys` of the turns the speaker does too, so that the text alone tells nothing.
    """
    rng = np.random.default_rng(seed)
    cast = [new_speaker(rng)._replace(place=np.array([300 + 450 * n, 150])) for n in range(people)]
    words, speakers, gestures, keypoints, audio, now, turn = [], [], {}, [], [], 0, 0
    while now < frames:
        length = frames if people == 1 and not decoys else int(rng.integers(150, 500))
        decoy, offset = rng.random() < decoys, now / FRAME_RATE
        parts = [monologue(each, rng, length, shuffled=decoy) for each in cast]
        said = parts[turn]
        for word, first, stop in [] if decoy else said.gestures:
            gestures[len(words) + word] = (offset + first / FRAME_RATE, offset + stop / FRAME_RATE)
        words += [
            Word(w.text, round(offset + w.start, 3), round(offset + w.end, 3)) for w in said.words
        ]
        speakers += [f"person {turn + 1}"] * len(said.words)
        keypoints.append(np.stack([part.keypoints for part in parts], axis=1))
        audio.append(said.audio[: length * SAMPLES_PER_FRAME])
        now, turn = now + length, (turn + rng.integers(1, max(people, 2))) % people
    return Conversation(words, np.concatenate(keypoints), np.concatenate(audio), speakers, gestures)


def tally(truth, rows):
    """Right, found and planted gestures.

    One is right if its word and person are, and its intersection over union is at least 0.3.
    """
    assert [row["text"] for row in rows] == [word.text for word in truth.words]
    found = [index for index, row in enumerate(rows) if row["verdict"] == "gestured"]
    right = 0
    for index in found:
        row = rows[index]
        if index in truth.gestures and row["person"] == truth.speakers[index]:
            starts, ends = zip(
                truth.gestures[index], (row["gesture_start"], row["gesture_end"]), strict=True
            )
            right += (min(ends) - max(starts)) / (max(ends) - min(starts)) >= 0.3
    return np.array([right, len(found), len(truth.gestures)])
