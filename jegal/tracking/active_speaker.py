"""Active speaker detection: attributing speech to a person, or to nobody if that is unclear."""

from itertools import groupby, pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.tracking.track import VideoTrack

_WINDOW_FRAMES = 4 * FRAME_RATE + 1  # the evidence for a frame is gathered around it
_MIN_TURN_FRAMES = 2 * FRAME_RATE
_LEAD_FRAMES = range(0, 4)  # the jaw drops up to this long before the sound gets louder
_MIN_JAW_SPEED = 0.0015  # head sizes a frame; a listener's jaw stays under it
_MAX_JAW_SPEED = 0.012  # anything faster is a hand passing the face
_MIN_CORRELATION = 0.25
_MIN_CORRELATION_MARGIN = 0.2  # over anyone else whose jaw is moving
_MAX_FACE_DISTANCE = 1.5  # in head sizes, from the position that a manifest gives

NO_SOUND = "several people, and no sound to tell who speaks"
UNCLEAR = "several people, and no one mouth follows the sound"
LISTENING = "the person in view is not speaking"


def speaking_parts(
    tracks: list[VideoTrack],
    audio: np.ndarray | None,
    audio_first: int,
    face: tuple[float, float] | None,
) -> tuple[list[VideoTrack], list[tuple[int, int, str]]]:
    """The parts of `tracks` that the speech belongs to, and (first, stop, reason) for the rest.

    `audio` starts at frame `audio_first`. `face` is where the speaker's face is, from 0 to 1 across
    and down the frame. The two results never overlap, and together cover every frame of any track.
    """
    choices: list[VideoTrack | str | None] = []
    for first, stop, present in _intervals(tracks):
        # A person does not count as alone while the track of another is briefly lost.
        alone = len(present) == 1 and not _mostly_with_others(present[0], tracks)
        named = _nearest_to_face(tracks, present, face) if face else None
        if not present:
            choices += [None] * (stop - first)
        elif named is not None:
            choices += [named] * (stop - first)
        elif audio is None:
            choices += [present[0] if alone else NO_SOUND] * (stop - first)
        elif alone:
            choices += [LISTENING if _is_listening(present[0]) else present[0]] * (stop - first)
        else:
            onsets = _onset_strength(audio, first - audio_first, stop - audio_first)
            choices += _speakers_by_jaw(present, first, onsets)
    parts, left_out = [], []
    first = min((track.first for track in tracks), default=0)
    for choice, run in groupby(choices):
        stop = first + len(list(run))
        if isinstance(choice, VideoTrack):
            parts.append(choice.part(first, stop))
        elif choice is not None:
            left_out.append((first, stop, choice))
        first = stop
    return parts, left_out


def _intervals(tracks: list[VideoTrack]) -> list[tuple[int, int, list[VideoTrack]]]:
    """Split time wherever somebody comes or goes: (first, stop, who is there)."""
    edges = sorted({edge for track in tracks for edge in (track.first, track.stop)})
    return [
        (first, stop, [track for track in tracks if track.first <= first < track.stop])
        for first, stop in pairwise(edges)
    ]


def _mostly_with_others(track: VideoTrack, tracks: list[VideoTrack]) -> bool:
    with_others = np.zeros(track.stop - track.first, bool)
    for other in tracks:
        if other is not track:
            with_others[max(other.first - track.first, 0) : max(other.stop - track.first, 0)] = True
    return bool(with_others.mean() > 0.5)


def _nearest_to_face(
    tracks: list[VideoTrack], present: list[VideoTrack], face: tuple[float, float]
) -> VideoTrack | None:
    """Whoever of `present` starts out nearest to `face`, if that is near."""

    def distance(track: VideoTrack) -> float:
        x, y, size = np.median(track.heads[:FRAME_RATE], axis=0)
        return float(np.linalg.norm(np.multiply(face, track.frame_size) - (x, y)) / size)

    nearest = min(present, key=distance, default=None)
    if nearest is None or distance(nearest) > _MAX_FACE_DISTANCE:
        return None
    # The right person may be lost just now, and a neighbour be the nearest.
    others = [t for t in tracks if t.first < nearest.stop and nearest.first < t.stop]
    return nearest if min(others, key=distance) is nearest else None


def _is_listening(track: VideoTrack) -> bool:
    """Whether the jaw rests nearly throughout, as in a shot of the listener's reaction."""
    movement = local_rms(jaw_signal(track.jaw_speeds), FRAME_RATE)
    # A hidden face shows no movement either, and that proves nothing.
    return bool(track.face_found.mean() > 0.5 and np.percentile(movement, 90) < _MIN_JAW_SPEED)


def _speakers_by_jaw(
    people: list[VideoTrack], first: int, onsets: np.ndarray
) -> list[VideoTrack | str]:
    """For each frame from `first`, the one person whose jaw follows the sound, or a reason."""
    jaws = np.stack([jaw_signal(t.part(first, first + len(onsets)).jaw_speeds) for t in people])
    # Movement uses a shorter window than correlation, so a turn does not spill into the next.
    moving = local_rms(jaws, FRAME_RATE) >= _MIN_JAW_SPEED
    moving = uniform_filter1d(moving.astype(float), FRAME_RATE, axis=1) > 0.25
    correlations = np.where(moving, [_local_correlation(jaw, onsets) for jaw in jaws], -1)
    ranked = np.sort(np.vstack([correlations, np.full(len(onsets), -1)]), axis=0)
    clear = (ranked[-1] >= _MIN_CORRELATION) & (ranked[-1] - ranked[-2] >= _MIN_CORRELATION_MARGIN)
    # A majority vote over a second bridges a pause for breath.
    wins = clear & (correlations == ranked[-1])
    wins = uniform_filter1d(wins.astype(float), FRAME_RATE, axis=1) > 0.5
    choices: list[VideoTrack | str] = []
    for winner, run in groupby(np.where(wins.any(axis=0), wins.argmax(axis=0), -1)):
        frames = len(list(run))
        is_turn = winner >= 0 and frames >= _MIN_TURN_FRAMES
        choices += [people[winner] if is_turn else UNCLEAR] * frames
    return choices


def _local_correlation(jaw: np.ndarray, onsets: np.ndarray) -> np.ndarray:
    """The correlation around each frame, at the lag that fits the whole range best."""
    leads = [np.pad(onsets, (0, lead))[lead:] for lead in _LEAD_FRAMES]
    sound = max(leads, key=lambda shifted: float(jaw @ shifted))
    scale = local_rms(jaw, _WINDOW_FRAMES) * local_rms(sound, _WINDOW_FRAMES)
    return uniform_filter1d(jaw * sound, _WINDOW_FRAMES) / (scale + 1e-9)


def _onset_strength(audio: np.ndarray, first: int, stop: int) -> np.ndarray:
    """The rise in loudness at each of frames `first` to `stop` of `audio`; silent outside it."""
    loudness = np.zeros(stop - first)
    heard = range(max(first, 0), min(stop, len(audio) // SAMPLES_PER_FRAME))
    if heard:
        samples = audio[heard.start * SAMPLES_PER_FRAME : heard.stop * SAMPLES_PER_FRAME]
        # The difference stresses the higher frequencies, which an open mouth lets out.
        samples = np.diff(samples.astype(np.float32).reshape(len(heard), -1), axis=1)
        loudness[heard.start - first : heard.stop - first] = samples.std(axis=1)
    level = np.log(loudness + 0.1 * np.percentile(loudness, 90) + 1)
    return syllable_band(np.diff(level, prepend=level[0]))


def jaw_signal(jaw_speeds: np.ndarray) -> np.ndarray:
    return syllable_band(jaw_speeds.clip(-_MAX_JAW_SPEED, _MAX_JAW_SPEED))


def syllable_band(signal: np.ndarray) -> np.ndarray:
    """Keep the rate of syllables, and remove jitter and slow nods."""
    return gaussian_filter1d(signal, 0.8) - gaussian_filter1d(signal, 4)


def local_rms(signal: np.ndarray, frames: int) -> np.ndarray:
    return np.sqrt(uniform_filter1d(np.square(signal), frames, axis=-1).clip(min=0))
