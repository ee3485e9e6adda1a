"""How often `jegal speaker` is right in conversations made from the real talks.

    jegal preprocess talks/manifest.csv --out CORPUS --preset small
    jegal pretrain CORPUS --preset small
    python benchmarks/speaker_talks.py MODEL CORPUS talks/ FOLDER [--videos 4]

MODEL is a folder, trained on CORPUS. The rules were chosen on `--split validation`. `--videos`
are filmed side by side and tracked as any meeting is. `--composed` conversations rearrange the
tracks of the single clips, which is much quicker. FOLDER keeps the videos and the tracks for the
next run.

Speech is the frames inside a word. Cells are its shares that go to the right and a wrong person.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from conversations import (
    PANEL,
    Conversation,
    composed_tracks,
    conversations,
    filmed,
    hosts_of,
    tracks_of,
)
from scipy.ndimage import uniform_filter1d

from jegal.corpus.reading import Corpus
from jegal.diarisation.measuring import without_head
from jegal.diarisation.results import DEFAULT_CONFIDENCE
from jegal.diarisation.turns import attribute_speech
from jegal.inference.synchrony import Synchrony, open_synchrony
from jegal.keypoints.activity import gesture_speed
from jegal.media.audio import read_audio
from jegal.media.clock import FRAME_RATE
from jegal.recordings.tracks import PersonTrack

UNNAMED = -1


class Trial(NamedTuple):
    talk: Conversation
    tracks: list[PersonTrack]
    audio: np.ndarray
    places: dict[str, int]  # each label's panel

    def keypoints(self) -> np.ndarray:
        """[T, panels, K, 3]."""
        frames = range(len(self.talk.heard))
        points = np.zeros((len(frames), len(self.talk.hosts), 75, 3), np.float32)
        for track in sorted(self.tracks, key=lambda track: len(track.motion)):
            own = track.within(frames)
            points[own.start : own.stop, self.places[track.person]] = track.motion[track.rows(own)]
        return points


def composed(talk: Conversation) -> Trial:
    tracks = composed_tracks(talk)
    return Trial(talk, tracks, talk.audio(), {t.person: n for n, t in enumerate(tracks)})


def on_video(talk: Conversation, masked: bool, file: Path) -> Trial:
    tracks = tracks_of(filmed(talk, masked, file), file.parent)
    places = {t.person: int(np.median(t.video.heads[:, 0]) // PANEL) for t in tracks}
    return Trial(talk, tracks, read_audio(file), places)


def speaker(trial: Trial, model: Synchrony, evidence: str, confidence: float) -> np.ndarray:
    """What `jegal speaker` does after tracking. Each frame's panel, or UNNAMED."""
    tracks = [without_head(t, "") if evidence == "gestures" else t for t in trial.tracks]
    found = attribute_speech(model, tracks, range(len(trial.talk.heard)), trial.audio, confidence)
    return np.array([trial.places.get(name, UNNAMED) for name in found.speakers])


def moves_most(trial: Trial) -> np.ndarray:
    speeds = np.stack([gesture_speed(person) for person in trial.keypoints().swapaxes(0, 1)])
    return uniform_filter1d(speeds, 2 * FRAME_RATE, axis=1).argmax(0)


def cell(trials: list[Trial], answers: list[np.ndarray]) -> str:
    said = np.concatenate([a[t.talk.in_word()] for t, a in zip(trials, answers, strict=True)])
    truth = np.concatenate([trial.talk.heard[trial.talk.in_word()] for trial in trials])
    return f"{np.mean(said == truth):.1%} / {np.mean((said != truth) & (said != UNNAMED)):.1%}"


def report(title: str, talking: list[Trial], still: list[Trial], given: argparse.Namespace) -> None:
    trials, model = talking + still, open_synchrony(given.model, "float32")
    rows = {
        f"--evidence {evidence}": [speaker(t, model, evidence, given.confidence) for t in trials]
        for evidence in ("all", "gestures")
    }
    rows["whoever moves most"] = list(map(moves_most, trials))
    seconds = sum(trial.talk.in_word().sum() for trial in trials) / FRAME_RATE
    print(
        f"\n{title} ({len(trials)}, {seconds:.0f} s of speech) | all | others talk | others still"
    )
    for name, answers in rows.items():
        parts = slice(None), slice(len(talking)), slice(len(talking), None)
        print(name, *(cell(trials[part], answers[part]) for part in parts), sep=" | ", flush=True)


def report_unseen(trials: list[Trial], given: argparse.Namespace) -> None:
    """The first host is taken out of view, and anyone who is named for their speech is wrong."""
    model = open_synchrony(given.model, "float32")
    for evidence in ("all", "gestures"):
        named = [
            speaker(t._replace(tracks=t.tracks[1:]), model, evidence, given.confidence)[
                t.talk.in_word() & (t.talk.heard == 0)
            ]
            for t in trials
        ]
        share = np.mean(np.concatenate(named) != UNNAMED)
        print(f"--evidence {evidence}: of the speech of a host out of view, {share:.1%} is named")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "corpus", "talks", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--videos", type=int, default=0, help="for each kind of listener")
    parser.add_argument("--masked", type=int, default=0, help="videos with nose to chin black")
    parser.add_argument("--composed", type=int, default=20, help="for each kind of listener")
    parser.add_argument("--confidence", type=float, default=DEFAULT_CONFIDENCE)
    given = parser.parse_args()
    folder = given.folder
    folder.mkdir(parents=True, exist_ok=True)
    hosts = hosts_of(Corpus(given.corpus), given.split, given.talks, folder)
    if given.composed:
        talking, still = (
            list(map(composed, conversations(hosts, given.composed, s, 0))) for s in (False, True)
        )
        report("Composed", talking, still, given)
        report_unseen(talking + still, given)
    for title, count in (("Videos", given.videos), ("Masked", given.masked)):
        talking, still = (
            [
                on_video(talk, title == "Masked", folder / f"{given.split}-{title}-{kind}-{n}.mp4")
                for n, talk in enumerate(conversations(hosts, count, kind == "still", 1))
            ]
            for kind in ("talking", "still")
        )
        if count:
            report(title, talking, still, given)


if __name__ == "__main__":
    main()
