import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.recordings.video_tracks import VideoTracks
from jegal.storage import Location
from jegal.tracking.anatomy import person_box
from jegal.tracking.crops import masked_crops, masked_frames
from jegal.tracking.framing import plan_framing
from tests.tracking.puppets import BLUE, GREEN, RED, film, pose_at, puppet_frame, track_at

FRAME_SIZE = (1920, 1080)


def plan(pose):
    return plan_framing(pose, pose[:, 0, 1] + 50, np.zeros((len(pose), 1, 4)), FRAME_SIZE)


def standing(frames=30):
    return np.tile(pose_at(900, 300, head=100), (frames, 1, 1))


def black_rows(crop):
    return int(np.flatnonzero(crop.any(axis=(1, 2)))[0])


def shows_a_head(crop):
    return np.ptp(crop, axis=2).max() > 60  # only heads have colour


def test_the_crop_is_narrowed_to_the_arms_and_cut_above_the_hips():
    left, _, right, bottom = plan(standing()).boxes[0]
    assert (left, right, bottom) == pytest.approx((800 - 25, 1000 + 25, 630 - 15), abs=1.5)


def test_with_arms_and_hips_often_hidden_the_crop_stays_square():
    pose = standing()
    pose[:10, skeleton.ELBOWS.start :, 2] = 0.1
    framing, person = plan(pose), person_box(pose, FRAME_SIZE)[-1]
    side = 0.9 * (person[3] - person[1] + 10)
    centre = (person[:2] + person[2:]) / 2
    np.testing.assert_allclose(framing.boxes[-1], [*centre - side / 2, *centre + side / 2])
    assert framing.sizes[-1].tolist() == [round(side)] * 2


def test_a_brief_glitch_does_not_move_the_crop():
    pose = standing()
    pose[10:15, skeleton.HEAD, 1] -= 80
    assert np.ptp(plan(pose).boxes, axis=0).max() < 1e-6


@pytest.mark.parametrize("colour", [RED, BLUE], ids=["face found", "face hidden"])
@pytest.mark.parametrize("steady", [False, True])
def test_no_crop_shows_the_face(tracker, tmp_path, colour, steady):
    path = film(tmp_path / "a.mp4", (puppet_frame((colour, 90, 30 + n % 8, n)) for n in range(40)))
    (track,) = tracker.tracks(path)
    crops = list(masked_crops(path, track, steady))
    assert (np.shape(crops), crops[0].dtype) == ((40, 270, 480, 3), np.uint8)
    assert not any(map(shows_a_head, crops))
    edges = set(map(black_rows, crops))
    assert max(edges) < 200
    assert (len(edges) == 1) == steady


def test_a_face_in_a_picture_under_the_mask_is_blackened_too(tracker, tmp_path):
    frames = (puppet_frame((RED, 90, 30, n), (GREEN, 125, 85, 0)) for n in range(40))
    path = film(tmp_path / "a.mp4", frames)
    (track,) = tracker.tracks(path)
    assert track.framing.boxes[0, 2] > 125
    assert not any(map(shows_a_head, masked_crops(path, track)))


def test_outside_the_frame_is_grey(tmp_path):
    track = track_at(15, 0, 1)
    (crop,) = masked_crops(film(tmp_path / "a.mp4", [puppet_frame(backdrop=200)]), track)
    assert crop[-1, 0].tolist() == [110] * 3
    assert crop[-1, -1, 0] == pytest.approx(200, abs=2)


def test_a_video_shorter_than_its_track_is_an_error(tmp_path):
    with pytest.raises(JegalError, match="ends before the track"):
        list(masked_crops(film(tmp_path / "a.mp4", [puppet_frame()] * 3), track_at(100, 0, 9)))


def test_an_already_cropped_video_is_masked_on_every_frame(tracker, tmp_path, monkeypatch):
    monkeypatch.setattr("jegal.tracking.tracker.SEGMENT_FRAMES", 30)
    chins = 42 + np.arange(70) // 2
    path = film(
        tmp_path / "a.mp4", (puppet_frame((RED, 90, y - 12, n)) for n, y in enumerate(chins))
    )
    edges = [black_rows(frame) for frame in masked_frames(path, tracker)]
    np.testing.assert_allclose(edges, (chins + 16) * 270 / 144, atol=3)
    for first, stop in [(25, 64), (65, 200), (80, 85)]:
        part = masked_frames(path, tracker, first, stop)
        assert [black_rows(frame) for frame in part] == edges[first:stop]


def test_with_nobody_in_view_the_authors_bar_is_used(tracker, tmp_path):
    frames = masked_frames(film(tmp_path / "a.mp4", [puppet_frame()] * 5), tracker)
    assert [black_rows(frame) for frame in frames] == pytest.approx([111] * 5, abs=2)


def test_the_sides_come_from_the_points_that_are_clearly_visible_with_the_hips():
    pose = standing()
    pose[:, skeleton.HIPS, 0] = [780, 900]
    pose[:, skeleton.PINKIES] = [1100, 500, 0.6]
    left, _, right, _ = plan(pose).boxes[0]
    assert (left, right) == pytest.approx((780 - 25, 1000 + 25), abs=1.5)


def test_a_cropped_source_keeps_its_keypoints_and_is_seen_whole(tracker, tmp_path):
    path = film(tmp_path / "a.mp4", (puppet_frame((RED, 90, 30 + n % 8, n)) for n in range(40)))
    (track,) = VideoTracks(Location.of(path), lambda: tracker, True).chunk(range(40)).tracks
    assert track.hands_in_view().any()
    np.testing.assert_array_equal(
        list(track.crops(range(40), False)), list(masked_frames(path, tracker))
    )
