"""Deciding whose speech it is. When in doubt, it is nobody's."""

from itertools import groupby, pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.tracking.track import PersonTrack

_WINDOW_FRAMES = 4 * FRAME_RATE + 1  # the evidence for a frame is gathered around it
_MIN_TURN_FRAMES = 2 * FRAME_RATE
_LEAD_FRAMES = range(0, 4)  # the jaw drops up to this long before the sound swells
_MIN_JAW_SPEED = 0.0015  # head sizes a frame; a listener's jaw stays under it
_MAX_JAW_SPEED = 0.012  # anything faster is a hand passing the face
_MIN_MATCH = 0.25
_MIN_MATCH_LEAD = 0.2  # over anyone else whose jaw is moving
_MAX_FACE_DISTANCE = 1.5  # in head sizes, from the position that a manifest gives

NO_SOUND = "several people, and no sound to tell who speaks"
UNCLEAR = "several people, and no one mouth follows the sound"
LISTENING = "the person in view is not speaking"


def speaking_parts(
    tracks: list[PersonTrack],
    audio: np.ndarray | None,
    audio_first: int,
    face: tuple[float, float] | None,
) -> tuple[list[PersonTrack], list[tuple[int, int, str]]]:
    """The parts of `tracks` that the speech belongs to, and (first, stop, reason) for the rest.

    `audio` starts at frame `audio_first`. `face` is where the speaker's face is, from 0 to 1 across
    and down the frame. The two results never overlap, and together cover every frame of any track.
    """
    verdicts: list[PersonTrack | str | None] = []
    for first, stop, present in _scenes(tracks):
        # Someone whose companion is lost for a moment is not alone.
        alone = len(present) == 1 and not _mostly_in_company(present[0], tracks)
        named = _at_face(tracks, present, face) if face else None
        if not present:
            verdicts += [None] * (stop - first)
        elif named is not None:
            verdicts += [named] * (stop - first)
        elif audio is None:
            verdicts += [present[0] if alone else NO_SOUND] * (stop - first)
        elif alone:
            verdicts += [LISTENING if _listens(present[0]) else present[0]] * (stop - first)
        else:
            swell = _swell(audio, first - audio_first, stop - audio_first)
            verdicts += _by_jaw(present, first, swell)
    parts, left_out = [], []
    first = min((track.first for track in tracks), default=0)
    for verdict, run in groupby(verdicts):
        stop = first + len(list(run))
        if isinstance(verdict, PersonTrack):
            parts.append(verdict.part(first, stop))
        elif verdict is not None:
            left_out.append((first, stop, verdict))
        first = stop
    return parts, left_out


def most_prominent(tracks: list[PersonTrack]) -> list[PersonTrack]:
    """Non-overlapping parts that show, at each moment, whoever is largest and longest in view."""

    def prominence(track: PersonTrack) -> float:
        return float(np.square(track.heads[:, 2]).sum())

    chosen = [(max(them, key=prominence), a, b) for a, b, them in _scenes(tracks) if them]
    parts = []
    for track, run in groupby(chosen, key=lambda scene: scene[0]):
        scenes = list(run)
        parts.append(track.part(scenes[0][1], scenes[-1][2]))
    return parts


def _scenes(tracks: list[PersonTrack]) -> list[tuple[int, int, list[PersonTrack]]]:
    """Split time wherever somebody comes or goes: (first, stop, who is there)."""
    edges = sorted({edge for track in tracks for edge in (track.first, track.stop)})
    return [
        (first, stop, [track for track in tracks if track.first <= first < track.stop])
        for first, stop in pairwise(edges)
    ]


def _mostly_in_company(track: PersonTrack, tracks: list[PersonTrack]) -> bool:
    company = np.zeros(track.stop - track.first, bool)
    for other in tracks:
        if other is not track:
            company[max(other.first - track.first, 0) : max(other.stop - track.first, 0)] = True
    return bool(company.mean() > 0.5)


def _at_face(
    tracks: list[PersonTrack], present: list[PersonTrack], face: tuple[float, float]
) -> PersonTrack | None:
    """Whoever of `present` starts out nearest to `face`, if that is near."""

    def distance(track: PersonTrack) -> float:
        x, y, size = np.median(track.heads[:FRAME_RATE], axis=0)
        return float(np.linalg.norm(np.multiply(face, track.frame_size) - (x, y)) / size)

    nearest = min(present, key=distance, default=None)
    if nearest is None or distance(nearest) > _MAX_FACE_DISTANCE:
        return None
    # The right person may be lost just now, and a neighbour be the nearest.
    others = [t for t in tracks if t.first < nearest.stop and nearest.first < t.stop]
    return nearest if min(others, key=distance) is nearest else None


def _listens(track: PersonTrack) -> bool:
    """Whether the jaw rests nearly throughout, as in a shot of the listener's reaction."""
    movement = _local_rms(_syllables(track.jaw_speeds), FRAME_RATE)
    # A hidden face shows no movement either, and that proves nothing.
    return bool(track.face_found.mean() > 0.5 and np.percentile(movement, 90) < _MIN_JAW_SPEED)


def _by_jaw(people: list[PersonTrack], first: int, swell: np.ndarray) -> list[PersonTrack | str]:
    """For each frame from `first`, the one person whose jaw follows the sound, or a reason."""
    jaws = np.stack([_syllables(t.part(first, first + len(swell)).jaw_speeds) for t in people])
    # Rest is judged over a shorter time than agreement, lest a turn spill into the next one.
    moving = _local_rms(jaws, FRAME_RATE) >= _MIN_JAW_SPEED
    moving = uniform_filter1d(moving.astype(float), FRAME_RATE, axis=1) > 0.25
    matches = np.where(moving, [_match(jaw, swell) for jaw in jaws], -1)
    ranked = np.sort(np.vstack([matches, np.full(len(swell), -1)]), axis=0)
    clear = (ranked[-1] >= _MIN_MATCH) & (ranked[-1] - ranked[-2] >= _MIN_MATCH_LEAD)
    # A majority vote over a second bridges a pause for breath.
    wins = clear & (matches == ranked[-1])
    wins = uniform_filter1d(wins.astype(float), FRAME_RATE, axis=1) > 0.5
    verdicts: list[PersonTrack | str] = []
    for winner, run in groupby(np.where(wins.any(axis=0), wins.argmax(axis=0), -1)):
        frames = len(list(run))
        is_turn = winner >= 0 and frames >= _MIN_TURN_FRAMES
        verdicts += [people[winner] if is_turn else UNCLEAR] * frames
    return verdicts


def _match(jaw: np.ndarray, swell: np.ndarray) -> np.ndarray:
    """The correlation around each frame, at the one lead that suits the whole stretch best."""
    leads = [np.pad(swell, (0, lead))[lead:] for lead in _LEAD_FRAMES]
    sound = max(leads, key=lambda shifted: float(jaw @ shifted))
    scale = _local_rms(jaw, _WINDOW_FRAMES) * _local_rms(sound, _WINDOW_FRAMES)
    return uniform_filter1d(jaw * sound, _WINDOW_FRAMES) / (scale + 1e-9)


def _swell(audio: np.ndarray, first: int, stop: int) -> np.ndarray:
    """The rise in loudness at each of frames `first` to `stop` of `audio`; silent outside it."""
    loudness = np.zeros(stop - first)
    heard = range(max(first, 0), min(stop, len(audio) // SAMPLES_PER_FRAME))
    if heard:
        samples = audio[heard.start * SAMPLES_PER_FRAME : heard.stop * SAMPLES_PER_FRAME]
        # The difference stresses the higher frequencies, which an open mouth lets out.
        samples = np.diff(samples.astype(np.float32).reshape(len(heard), -1), axis=1)
        loudness[heard.start - first : heard.stop - first] = samples.std(axis=1)
    level = np.log(loudness + 0.1 * np.percentile(loudness, 90) + 1)
    return _band(np.diff(level, prepend=level[0]))


def _syllables(jaw_speeds: np.ndarray) -> np.ndarray:
    return _band(jaw_speeds.clip(-_MAX_JAW_SPEED, _MAX_JAW_SPEED))


def _band(signal: np.ndarray) -> np.ndarray:
    """Keep the pace of syllables: drop jitter, and slow nods."""
    return gaussian_filter1d(signal, 0.8) - gaussian_filter1d(signal, 4)


def _local_rms(signal: np.ndarray, frames: int) -> np.ndarray:
    return np.sqrt(uniform_filter1d(np.square(signal), frames, axis=-1).clip(min=0))
