"""Conversations made from the talks: hosts side by side, of whom one is heard at a time."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations, cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jegal.corpus.reading import Corpus
from jegal.media.audio import read_audio
from jegal.media.clips import with_sound, write_clip
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.media.video import read_frames
from jegal.recordings.recording import Recording
from jegal.recordings.sources import one_source
from jegal.recordings.tracks import PersonTrack
from jegal.tracking.opencv import cv2

PANEL = 480  # the side of each host's square, in pixels
TURN_FRAMES = (2 * FRAME_RATE, 8 * FRAME_RATE)
# From under the eyes to under the chin: left, top, right and bottom, in head sizes from its centre.
MASK = np.array([-0.35, 0.08, 0.35, 0.6])


class Host(NamedTuple):
    """One clip, over the longest track in it."""

    name: str
    file: Path
    track: PersonTrack
    sound: np.ndarray  # [T, samples]
    in_word: np.ndarray  # bool [T]


class Conversation(NamedTuple):
    hosts: list[Host]  # from the left
    heard: np.ndarray  # [T]: an index into them
    rows: np.ndarray  # [T, hosts]: the frame of each host's track that is shown

    def audio(self) -> np.ndarray:
        return np.concatenate([host.sound[row] for host, row in self._spoken()])

    def in_word(self) -> np.ndarray:
        return np.array([host.in_word[row] for host, row in self._spoken()])

    def _spoken(self) -> Iterator[tuple[Host, int]]:
        return ((self.hosts[n], row[n]) for n, row in zip(self.heard, self.rows, strict=True))


def hosts_of(corpus: Corpus, split: str, talks: Path, folder: Path) -> list[Host]:
    rows = [row for row in corpus.index.to_pylist() if row["split"] == split]
    hosts = []
    for video, name in sorted({(row["video"], row["speaker"]) for row in rows}):
        track = _longest(tracks_of(talks / video, folder))
        audio = read_audio(talks / video, track.first, track.stop)
        sound = audio[: len(audio) - len(audio) % SAMPLES_PER_FRAME].reshape(-1, SAMPLES_PER_FRAME)
        in_word = np.zeros(track.stop, bool)
        for spoken in (each for each in corpus.tracks(split) if each.video == video):
            for first, stop in spoken.first + spoken.spans:
                in_word[first:stop] = True
        hosts.append(Host(name, talks / video, track, sound, in_word[track.first :]))
    return hosts


def conversations(hosts: list[Host], count: int, still: bool, seed: int) -> Iterator[Conversation]:
    """Pairs and trios of different hosts in turn, with each host's clips in turn, longest first.

    With `still`, a listener's picture stands until their next turn. Without, they talk on unheard.
    It is as long as the shortest clip, so no footage is shown twice.
    """
    rng, names = np.random.default_rng([seed, still]), sorted({host.name for host in hosts})
    longest_first = sorted(hosts, key=lambda host: -len(host.sound))
    clips = {name: cycle([host for host in longest_first if host.name == name]) for name in names}
    for group in islice(cycle([*combinations(names, 2), *combinations(names, 3)]), count):
        chosen = [next(clips[name]) for name in rng.permutation(group)]
        lengths, speaker, turns = [len(host.sound) for host in chosen], 0, []
        while len(turns) < min(lengths):
            speaker = (speaker + rng.integers(1 if turns else 0, len(chosen))) % len(chosen)
            turns += [speaker] * rng.integers(*TURN_FRAMES)
        heard = np.array(turns[: min(lengths)])
        moves = np.eye(len(chosen), dtype=int)[heard] | (not still)
        yield Conversation(chosen, heard, moves.cumsum(0) - moves)


def composed_tracks(talk: Conversation) -> list[PersonTrack]:
    """The tracks of each clip by itself, rearranged as the conversation shows them."""
    tracks = []
    for index, (host, rows) in enumerate(zip(talk.hosts, talk.rows.T, strict=True)):
        keypoints, video = host.track.motion[rows], host.track.video
        jaw = video.jaw_speeds[rows] * (np.diff(rows, prepend=-1) > 0)
        video = replace(video, jaw_speeds=jaw, face_found=video.face_found[rows])
        person = f"person {index + 1}"
        tracks.append(replace(host.track, person=person, first=0, motion=keypoints, video=video))
    return tracks


def filmed(talk: Conversation, masked: bool, file: Path) -> Path:
    """Write the conversation as a video, unless that has been done."""
    if not file.exists():
        panels = (
            _shown(_panels(h, masked), r) for h, r in zip(talk.hosts, talk.rows.T, strict=True)
        )
        frames = map(np.hstack, zip(*panels, strict=True))
        _write_whole(file, lambda path: write_clip(path, with_sound(frames, talk.audio())))
    return file


@cache
def tracks_of(video: Path, folder: Path) -> list[PersonTrack]:
    """They are kept in `folder`, as tracking takes nearly all of the time."""
    if not (kept := folder / f"{video.stem}.tracks").exists():
        whole = Recording(one_source(video)).chunk(range(2**30))
        tracks = [replace(track, crops=None) for track in whole.tracks]
        _write_whole(kept, lambda path: path.write_bytes(pickle.dumps(tracks)))
    return pickle.loads(kept.read_bytes())


def _panels(host: Host, masked: bool) -> Iterator[np.ndarray]:
    """A square around the host, of the picture's full height."""
    heads = host.track.video.heads
    mask = MASK * np.median(heads[:, 2])
    pictures = read_frames(host.file, host.track.first, host.track.stop)
    for picture, head in zip(pictures, heads, strict=True):
        height, width = picture.shape[:2]
        if masked:
            left, top, right, bottom = (np.tile(head[:2], 2) + mask).astype(int)
            picture = picture.copy()
            picture[max(top, 0) : bottom, max(left, 0) : right] = 0
        left = int(np.clip(np.median(heads[:, 0]) - height / 2, 0, width - height))
        yield cv2.resize(picture[:, left : left + height], (PANEL, PANEL))


def _shown(pictures: Iterator[np.ndarray], rows: np.ndarray) -> Iterator[np.ndarray]:
    picture = next(pictures)
    for moves in np.diff(rows, prepend=0):
        yield (picture := next(pictures) if moves else picture)


def _longest(tracks: list[PersonTrack]) -> PersonTrack:
    return max(tracks, key=lambda track: len(track.motion))


def _write_whole(file: Path, write: Callable[[Path], object]) -> None:
    write(partial := file.with_suffix(".partial"))
    partial.replace(file)
