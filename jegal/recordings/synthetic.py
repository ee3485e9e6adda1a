"""The demo's synthetic speakers: keypoints, sound and word times with planted gestures.

Some words carry a gesture of their own, offset from the speech. Most carry none, and a beat
follows each word that is stressed in the sound.
"""

import csv
import json
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE, Layout, is_named, select
from jegal.keypoints.normalising import normalise
from jegal.media.audio import write_wav
from jegal.media.clock import FRAME_RATE, SAMPLE_RATE, to_frames
from jegal.storage import Location
from jegal.transcripts.word import Word

GESTURED = """big small up down left right round flat open closed push pull wave stop me you
together apart fast slow spin cut throw lift""".split()  # noqa: SIM905
PLAIN = """the a and of to in that it is was for on are as with they at be this have from or one
had by but not what all were we when can said there use an each which do how their if will other
about out many then them these so some would make like into time has look two more see number no
way could people than first water been call who now find day did get come made may part""".split()  # noqa: SIM905
SPEAKERS = {"train": 48, "validation": 4, "test": 14}
RECORDINGS, FRAMES = 4, 700  # for each speaker
# An elbow lies at this share of its wrist's place, plus a fixed offset, in shoulder widths.
_ELBOW_SHARE, _ELBOW_OFFSET = 0.35, np.array([0.55, 0.4])
_ELBOW_SLACK = 0.026


class Speaker(NamedTuple):
    shoulders: float  # in pixels; the lengths below are in these
    place: np.ndarray
    arm: float
    rest: np.ndarray  # [2 wrists, 2]
    vigour: float
    beat_hands: np.ndarray  # [2], how much each hand joins in a beat
    pitch: float
    vowels: float  # scales the formants
    pace: float
    hard: bool = False  # gestures vary more, and some gestures and beats belong to no word


class Planted(NamedTuple):
    word: int  # its place among the words
    first: int  # the gesture's frames, half open
    stop: int


class Monologue(NamedTuple):
    words: list[Word]
    keypoints: np.ndarray
    audio: np.ndarray
    gestures: list[Planted]


def monologue(
    speaker: Speaker, rng: np.random.Generator, frames: int = FRAMES, shuffled: bool = False
) -> Monologue:
    """With `shuffled`, the gestures are made for other sentences than the ones spoken."""
    words, stressed = _sentences(speaker, frames, rng)
    acted = _sentences(speaker, frames, rng) if shuffled else (words, stressed)
    keypoints, gestures = _keypoints(speaker, *acted, frames, rng)
    audio = _voice(speaker, words, stressed, frames, rng)
    return Monologue(words, keypoints, audio, [g for g in gestures if g.word < len(acted[0])])


def write_demo_sources(
    folder: Path,
    seed: int = 0,
    shuffled: bool = False,
    speakers: dict[str, int] = SPEAKERS,
    hard: bool = False,
) -> Path:
    """Write the recordings and return their manifest. The test split is never `shuffled`."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, split in enumerate(s for s, count in speakers.items() for _ in range(count)):
        rng = np.random.default_rng([seed, number])
        speaker = new_speaker(rng)._replace(hard=hard)
        for take in range(RECORDINGS):
            name = f"synthetic-{number:02}-{take}"
            words, keypoints, audio, _ = monologue(
                speaker, rng, shuffled=shuffled and split != "test"
            )
            np.save(folder / f"{name}.npy", keypoints)
            write_wav(folder / f"{name}.wav", audio)
            timed = [{"word": w.text, "start": w.start, "end": w.end} for w in words]
            (folder / f"{name}.json").write_text(json.dumps({"segments": [{"words": timed}]}))
            files = (f"{name}.{suffix}" for suffix in ("npy", "wav", "json"))
            rows.append([*files, f"synthetic-{number:02}", split, " ".join(GESTURED), "true"])
    header = ["keypoints", "audio", "transcript", "speaker", "split", "gestured", "synthetic"]
    with Location.of(folder / "manifest.csv").writing() as path, path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return folder / "manifest.csv"


def new_speaker(rng: np.random.Generator) -> Speaker:
    return Speaker(
        shoulders=rng.uniform(70, 160),
        place=rng.uniform([250, 120], [600, 200]),
        arm=rng.uniform(0.85, 1.15),
        rest=np.array([[0.4, 1.15], [-0.4, 1.15]]) + rng.normal(0, 0.1, (2, 2)),
        vigour=rng.uniform(0.7, 1.2),
        beat_hands=rng.permutation([1.0, rng.uniform(0, 1)]),
        pitch=rng.uniform(95, 230),
        vowels=rng.uniform(0.9, 1.1),
        pace=rng.uniform(0.85, 1.15),
    )


def has_synthetic_arms(keypoints: np.ndarray, layout: Layout | None) -> bool:
    """Whether one person's `keypoints` [T, K, 3] come from this generator.

    Its people have no face, and their elbows follow their wrists by one linear rule, which jointed
    arms cannot. That survives another rate, size or file format, and lost joints.
    """
    if layout is None or not is_named(layout):
        return False
    body = MEDIAPIPE[: skeleton.UPPER_BODY.stop]
    points = normalise(select(keypoints, layout, body), body, follow=True).points
    elbows, wrists = points[:, skeleton.ELBOWS], points[:, skeleton.WRISTS]
    seen = elbows[..., 2] * wrists[..., 2] > 0
    if not seen.any() or points[:, : skeleton.SHOULDERS.start, 2].any():
        return False
    offsets, heights = (elbows - _ELBOW_SHARE * wrists)[seen, :2], -wrists[seen, 1]
    # Fractions of a picture that is not square stretch the heights.
    across, down = _ELBOW_OFFSET
    expected = across, np.clip(np.median(offsets[:, 1]), down / 2, down * 2)
    errors = np.linalg.norm(np.abs(offsets) - expected, axis=1)
    # A real arm may happen to rest by the rule, but it leaves the rule when it rises.
    raised = heights >= np.quantile(heights, 0.98)
    return bool(max(np.median(errors), np.median(errors[raised])) < _ELBOW_SLACK)


def _of_word(word: str) -> np.random.Generator:
    """A word's random values are the same for every speaker."""
    return np.random.default_rng(zlib.crc32(word.encode()))


def _sentences(
    speaker: Speaker, frames: int, rng: np.random.Generator
) -> tuple[list[Word], list[bool]]:
    words, stressed, now, hands_free = [], [], 0.3, 0.0
    while now < frames / FRAME_RATE - 1:
        gestured = now >= hands_free and rng.random() < 0.45
        text = str(rng.choice(GESTURED if gestured else PLAIN))
        length = (0.1 + 0.04 * len(text)) * speaker.pace * rng.uniform(0.85, 1.15)
        words.append(Word(text, round(now, 3), round(now + length, 3)))
        stressed.append(rng.random() < 0.2)
        hands_free = now + 1.1 if gestured else hands_free
        now += length + (rng.uniform(0.2, 0.5) if rng.random() < 0.08 else 0.04)
    return words, stressed


def _voice(
    speaker: Speaker, words: list[Word], stressed: list[bool], frames: int, rng: np.random.Generator
) -> np.ndarray:
    sound = rng.standard_normal(frames * SAMPLE_RATE // FRAME_RATE, dtype=np.float32) * 30
    for word, stress in zip(words, stressed, strict=True):
        first, stop = round(word.start * SAMPLE_RATE), round(word.end * SAMPLE_RATE)
        period = round(SAMPLE_RATE / (speaker.pitch * (1.3 if stress else 1)))
        harmonics = np.fft.rfftfreq(period, 1 / SAMPLE_RATE)
        syllables = _of_word(word.text).uniform([300, 900, 2400], [850, 2300, 3400], (2, 3))
        halves = np.array_split(sound[first:stop], 2)
        for half, formants in zip(halves, syllables * speaker.vowels, strict=True):
            cycle = np.fft.irfft(
                np.exp(-(((harmonics - formants[:, None]) / 150) ** 2)).sum(0), period
            )
            loudness = (3500 if stress else 1100) * rng.uniform(0.8, 1.2) / cycle.std()
            half += np.resize(cycle * loudness, len(half)) * np.hanning(len(half))
    return sound.clip(-32768, 32767).astype(np.int16)


def _keypoints(
    speaker: Speaker, words: list[Word], stressed: list[bool], frames: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[Planted]]:
    time = np.arange(frames)[:, None, None]
    drift = np.sin(time / rng.uniform(15, 60, (2, 2)) + rng.uniform(0, 6, (2, 2)))
    wrists, openness = speaker.rest + 0.08 * drift, np.full((frames, 2), 0.5)
    planted, variety = [], 0.3 if speaker.hard else 0.07
    if speaker.hard:
        unspoken, strays = _sentences(speaker, frames, rng)
        kept = np.flatnonzero(rng.random(len(unspoken)) < 0.5)
        words, stressed = words + [unspoken[i] for i in kept], stressed + [strays[i] for i in kept]
    for index, (word, stress) in enumerate(zip(words, stressed, strict=True)):
        spoken = to_frames((word.start + word.end) / 2)
        if stress:
            beat = np.exp(-(((time[:, 0] - spoken) / 2.5) ** 2))
            wrists[..., 1] += 0.22 * speaker.vigour * speaker.beat_hands * beat
        if word.text in GESTURED:
            # Gestures tend to run ahead of their words.
            middle, half = spoken + int(rng.integers(-7, 4)), int(rng.integers(8, 12))
            during = np.arange(max(0, middle - half), min(frames, middle + half))
            path, shape = _gesture(word.text, (during - middle) / half)
            effort = np.cos((during - middle) / half * np.pi / 2)[:, None] ** 0.7 * speaker.vigour
            wrists[during] += effort[..., None] * (path + rng.normal(0, variety, (2, 2)))
            openness[during] += effort * shape
            planted.append(Planted(index, int(during[0]), int(during[-1]) + 1))
    points = speaker.place + speaker.shoulders * _body(wrists * speaker.arm, openness)
    points += rng.standard_normal(points.shape, dtype=np.float32) * 0.008 * speaker.shoulders
    confidence = np.zeros((frames, skeleton.POINTS, 1))
    for seen in (skeleton.UPPER_BODY, skeleton.LEFT_HAND, skeleton.RIGHT_HAND):
        confidence[:, seen] = 1
    return np.concatenate([points * confidence, confidence], axis=2, dtype=np.float32), planted


def _gesture(word: str, phase: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both wrists' paths [T, 2, 2] for `phase` from -1 to 1, and how each hand opens."""
    rng = _of_word(f"gesture {word}")
    hands = np.array([[1, 1], [1, 1], [1, 0], [0, 1]])[rng.integers(4)]
    reach, sweep = rng.uniform([-0.7, -1.4], [0.7, -0.3], (2, 2)), rng.normal(0, 0.25, (2, 2))
    swing = np.sin(phase[:, None, None] * np.pi * rng.choice([0.5, 1, 2]) + [0, rng.uniform(0, 3)])
    return (reach + sweep * swing) * hands[:, None], rng.uniform(-0.4, 0.5, 2) * hands


def _body(wrists: np.ndarray, openness: np.ndarray) -> np.ndarray:
    """All points [T, 75, 2] of a body with shoulders one unit apart, around the origin."""
    points = np.zeros((len(wrists), skeleton.POINTS, 2))
    shoulders = np.array([[0.5, 0], [-0.5, 0]])
    points[:, skeleton.SHOULDERS] = shoulders
    points[:, skeleton.HIPS] = shoulders * 0.7 + [0, 1.5]
    points[:, skeleton.ELBOWS] = _ELBOW_SHARE * wrists + _ELBOW_OFFSET * [[1, 1], [-1, 1]]
    points[:, skeleton.WRISTS] = wrists
    angles, joints = np.repeat(np.linspace(-0.9, 0.9, 5), 4), np.tile(np.arange(1, 5), 5) * 0.07
    fingers = np.vstack([[0, 0], np.stack([np.sin(angles), -np.cos(angles)], 1) * joints[:, None]])
    for side, hand in enumerate((skeleton.LEFT_HAND, skeleton.RIGHT_HAND)):
        points[:, hand] = wrists[:, side, None] + fingers * (0.5 + openness[:, side, None, None])
        # The pose's own three points of each hand: little finger, index finger and thumb.
        points[:, 17 + side : 23 : 2] = points[:, hand][:, [17, 5, 2]]
    return points
