import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from jegal.tracking.active_speaker import (
    LISTENING,
    NO_SOUND,
    UNCLEAR,
    speaking_parts,
)
from jegal.tracking.jaw import jaw_speed
from tests.tracking.puppets import SIZE, pose_at, track_at

LEFT, RIGHT = 60, 190


def speech(frames, seed):
    """Noise in syllables, and the speeds of a jaw that opens just before each."""
    random = np.random.default_rng(seed)
    opening = gaussian_filter1d(random.normal(size=frames + 1), 1.2)
    loudness = 1000 * np.exp(2 * opening[:-1])
    audio = loudness.repeat(640) * random.normal(size=frames * 640)
    return audio.clip(-32000, 32000).astype(np.int16), 0.03 * np.diff(opening)


def summary(parts):
    return [(part.heads[0, 0], part.first, part.stop) for part in parts]


def frames_of(parts, x):
    return {n for part in parts if part.heads[0, 0] == x for n in range(part.first, part.stop)}


def test_a_person_alone_has_the_speech_with_or_without_sound():
    audio, jaw = speech(100, 0)
    for sound in (audio, None):
        parts, left_out = speaking_parts([track_at(LEFT, 0, 100, jaw)], sound, 0, None)
        assert (summary(parts), left_out) == ([(LEFT, 0, 100)], [])


def test_a_lone_listener_is_left_out_unless_the_face_is_hidden():
    audio, _ = speech(100, 0)
    assert speaking_parts([track_at(LEFT, 0, 100)], audio, 0, None) == ([], [(0, 100, LISTENING)])
    parts, _ = speaking_parts([track_at(LEFT, 0, 100, face_found=False)], audio, 0, None)
    assert summary(parts) == [(LEFT, 0, 100)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("chewing", [0, 1])
def test_the_jaw_that_follows_the_sound_has_the_speech(seed, chewing):
    audio, jaw = speech(400, seed)
    other = track_at(LEFT, 600, 900, chewing * speech(300, seed + 100)[1])
    parts, left_out = speaking_parts(
        [other, track_at(RIGHT, 600, 900, jaw[100:])], audio, 500, None
    )
    assert (summary(parts), left_out) == ([(RIGHT, 600, 900)], [])


@pytest.mark.parametrize("seed", range(5))
def test_turns_go_each_to_its_speaker(seed):
    audio, jaw = speech(400, seed)
    first_turn = np.arange(400) < 180
    tracks = [track_at(LEFT, 0, 400, jaw * first_turn), track_at(RIGHT, 0, 400, jaw * ~first_turn)]
    parts, _ = speaking_parts(tracks, audio, 0, None)
    assert set(range(150)) <= frames_of(parts, LEFT) <= set(range(180))
    assert set(range(210, 400)) <= frames_of(parts, RIGHT) <= set(range(180, 400))


def test_a_voice_from_off_screen_is_nobodys():
    tracks = [track_at(LEFT, 0, 200), track_at(RIGHT, 0, 200)]
    assert speaking_parts(tracks, speech(200, 0)[0], 0, None) == ([], [(0, 200, UNCLEAR)])
    assert speaking_parts(tracks, None, 0, None) == ([], [(0, 200, NO_SOUND)])


def test_the_listener_does_not_inherit_the_voice_when_the_speaker_is_lost():
    audio, jaw = speech(300, 0)
    tracks = [track_at(LEFT, 0, 200, jaw[:200]), track_at(RIGHT, 0, 300, face_found=False)]
    for face in (None, (LEFT / SIZE[0], 0.2)):
        parts, left_out = speaking_parts(tracks, audio, 0, face)
        assert (summary(parts), left_out) == ([(LEFT, 0, 200)], [(200, 300, UNCLEAR)])


def test_a_manifests_face_position_decides_if_someone_is_there():
    audio, jaw = speech(200, 0)
    tracks = [track_at(LEFT, 0, 200, jaw), track_at(RIGHT, 0, 200)]
    assert summary(speaking_parts(tracks, audio, 0, (0.75, 0.2))[0]) == [(RIGHT, 0, 200)]
    assert summary(speaking_parts(tracks, audio, 0, (0.9, 0.9))[0]) == [(LEFT, 0, 200)]


@pytest.mark.parametrize("seed", range(20))
def test_every_tracked_frame_is_accounted_for_once(seed):
    random = np.random.default_rng(seed)
    audio, jaw = speech(300, seed)
    spans = np.sort(random.choice(300, (seed % 5, 2), replace=False)).tolist()
    tracks = [track_at(40 * n, a, b, jaw[a:b] * (n % 2)) for n, (a, b) in enumerate(spans)]
    tracked = sorted({n for first, stop in spans for n in range(first, stop)})
    parts, left_out = speaking_parts(tracks, audio[: random.integers(len(audio))], 20, None)
    covered = [(part.first, part.stop) for part in parts] + [gap[:2] for gap in left_out]
    assert sorted(n for span in covered for n in range(*span)) == tracked


def test_a_dropping_jaw_is_measured_and_a_nod_is_not():
    texture = gaussian_filter1d(np.random.default_rng(0).uniform(0, 255, (200, 200, 1)), 2, axis=0)
    face = texture.repeat(3, axis=2).astype(np.uint8)
    pose, nodded = pose_at(100, 82, head=80), np.roll(face, 2, axis=0)
    opened = np.vstack([face[:96], nodded[96:]])
    assert jaw_speed(face, opened, pose, 80) == pytest.approx(2 / 80, rel=0.3)
    assert jaw_speed(face, nodded, pose, 80) == pytest.approx(0, abs=0.002)
