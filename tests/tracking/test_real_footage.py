"""The real networks on real recordings. Who speaks in them is model-labelled."""

from itertools import islice

import numpy as np
import pytest

from jegal.keypoints import skeleton
from jegal.media.audio import read_audio
from jegal.media.video import read_frames
from jegal.tracking.active_speaker import speaking_parts
from jegal.tracking.crops import masked_crops, masked_frames
from jegal.tracking.networks import Networks
from jegal.tracking.tflite import Region
from jegal.tracking.tracker import SIDEWAYS, UPSIDE_DOWN, PersonTracker
from tests.tracking.puppets import film

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def without_hands():
    return PersonTracker(hands=False, crops=True)


@pytest.fixture
def opening(shared, without_hands, monkeypatch):
    """Tracks the first frames of a file, by making them a whole segment."""

    def tracks(name, frames, tracker=without_hands):
        monkeypatch.setattr("jegal.tracking.tracker.SEGMENT_FRAMES", frames)
        return tracker.tracks(shared / "data" / name, 0, frames)

    return tracks


def test_our_mask_is_within_three_rows_of_the_authors(shared, without_hands):
    frames = masked_frames(shared / "data/cropped/sample2.avi", without_hands)
    black_rows = np.array([np.flatnonzero(frame.any(axis=(1, 2)))[0] for frame in frames])
    # The reference counts rows of the video's own 294, before the stretch.
    expected = np.load(shared / "released/expected.npz")["sample2_last_masked_row"]
    np.testing.assert_allclose(black_rows * 294 / 270 - 1, expected, atol=3)


@pytest.mark.parametrize("name", ["seth_3368", "oliver_172", "ellen_4698"])
def test_an_inset_photo_is_no_person(opening, name):
    assert [(track.first, track.stop) for track in opening(f"talks/{name}.mp4", 50)] == [(0, 50)]


def test_a_photo_that_fades_out_is_no_person(opening):
    (host,) = opening("talks/corden_2391.mp4", 75)
    assert 20 < host.first < 37


def test_a_frozen_frame_is_no_person(shared, without_hands, tmp_path):
    frame = next(read_frames(shared / "data/videos/offset_0.mp4"))
    assert without_hands.tracks(film(tmp_path / "a.mp4", [frame] * 50)) == []


def test_a_track_starts_after_the_title_card(opening):
    (track,) = opening("videos/title_card_then_speaker.mp4", 110)
    assert 60 < track.first < 76


@pytest.mark.parametrize("name", ["non_square_pixels", "rotated_variable_rate"])
def test_a_test_card_and_a_dog_are_no_people(opening, name):
    assert opening(f"videos/{name}.mp4", 60) == []


def test_a_masked_person_has_a_track_and_no_crop_shows_a_face(shared, opening):
    name = "videos/two_people_one_masked.mp4"
    tracks = opening(name, 60)
    assert [(track.first, track.stop) for track in tracks] == [(0, 60), (0, 60)]
    networks, whole = Networks(hands=False), Region.upright((240, 135), 480)
    for track in tracks:
        for crop in islice(masked_crops(shared / "data" / name, track), 0, None, 10):
            assert networks.find_faces(crop, whole) == []


def test_the_host_in_profile_speaks_and_her_guest_listens(shared, opening):
    name = "videos/two_people_a.mp4"
    guest, host = opening(name, 125)
    parts, _ = speaking_parts([guest, host], read_audio(shared / "data" / name), 0, None)
    assert parts
    assert all(part.heads[:, 0].min() > 640 for part in parts)


def test_hands_are_found_at_the_wrists_and_only_when_in_view(opening):
    tracker = PersonTracker()
    (speaker,) = opening("talks/corden_3440.mp4", 40, tracker)
    roots = speaker.keypoints[:, [skeleton.LEFT_HAND.start, skeleton.RIGHT_HAND.start]]
    found = roots[..., 2] >= skeleton.VISIBLE
    gaps = np.linalg.norm((roots - speaker.keypoints[:, skeleton.WRISTS])[..., :2], axis=2)
    assert found.mean() > 0.6
    assert np.median(gaps[found]) < 0.2 * speaker.heads[0, 2]
    (face,) = opening("videos/face_only.mp4", 30, tracker)
    assert (face.keypoints[:, skeleton.ELBOWS.start :, 2] < skeleton.VISIBLE).all()


def test_a_microphone_beside_a_moving_hand_is_no_person(opening):
    assert [track.first for track in opening("talks/seth_4368.mp4", 430)] == [0]


@pytest.mark.parametrize(("turns", "reason"), [(1, SIDEWAYS), (2, UPSIDE_DOWN)])
def test_turned_footage_is_refused_with_that_reason(shared, without_hands, tmp_path, turns, reason):
    frames = read_frames(shared / "data/talks/ellen_2974.mp4", 0, 26)
    path = film(tmp_path / "a.mp4", (np.rot90(frame, turns).copy() for frame in frames))
    assert without_hands.track(path)[1:] == ([], [(0, 26, reason)])
