"""The tracker's own logic, on drawn people."""

import subprocess
import sys
import weakref
from itertools import cycle

import cv2
import numpy as np
import pytest

from jegal.keypoints import skeleton
from jegal.media.video import read_frames
from jegal.tracking.crops import masked_crops
from jegal.tracking.networks import Pose
from jegal.tracking.shot_tracker import SEARCH_FRAMES
from jegal.tracking.tracker import (
    NO_PERSON,
    SHORT_SHOTS,
    SIDEWAYS,
    UPSIDE_DOWN,
    PersonTracker,
    join_tracks,
)
from tests.tracking.puppets import BLUE, GREEN, RED, film, puppet_frame


@pytest.fixture
def track(tracker, tmp_path):
    """Tracks `frames` frames, each drawn by `draw(n)`."""
    return lambda frames, draw: tracker.tracks(film(tmp_path / "a.mp4", map(draw, range(frames))))


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr("jegal.tracking.tracker.SEGMENT_FRAMES", 60)


def spans(tracks):
    return [(track.first, track.stop) for track in tracks]


def test_keypoints_follow_each_person_on_every_frame(track):
    left, right = track(60, lambda n: puppet_frame((RED, 40 + n, 30, n), (BLUE, 200, 30, n + 1)))
    assert spans([left, right]) == [(0, 60), (0, 60)]
    assert (left.keypoints.shape, left.keypoints.dtype) == ((60, 75, 3), np.float32)
    np.testing.assert_allclose(left.keypoints[:, skeleton.NOSE, 0], 40 + np.arange(60), atol=1.5)
    assert left.keypoints[:, skeleton.POSE_POINTS :, 2].all()
    assert not left.keypoints[:, skeleton.MOUTH].any()
    assert left.face_found.all()
    assert not right.face_found.any()


def test_a_cut_ends_a_track_though_someone_stands_in_the_same_place(track):
    tracks = track(70, lambda n: puppet_frame((RED, 90, 30, n), backdrop=70 if n < 33 else 140))
    assert spans(tracks) == [(0, 33), (33, 70)]


def test_a_late_entrant_keeps_their_own_times(track):
    host, guest = track(
        90, lambda n: puppet_frame((RED, 60, 30, n), *[(GREEN, 190, 30, n)] * (n >= 41))
    )
    assert (host.first, host.stop, guest.stop) == (0, 90, 90)
    assert 41 <= guest.first < 41 + SEARCH_FRAMES


@pytest.mark.parametrize(
    "photo",
    [
        lambda n: (GREEN, 190, 30, 0),
        lambda n: (GREEN, 170 + n // 4, 30, 0),
        lambda n: (GREEN, 190, 30, n // 30),
    ],
    ids=["still", "sliding", "swapped"],
)
def test_a_photo_is_no_person(track, photo):
    (host,) = track(100, lambda n: puppet_frame((RED, 60, 30, n), photo(n)))
    assert (host.first, host.stop, round(host.heads[0, 0])) == (0, 100, 60)


def test_someone_who_sits_still_and_then_talks_is_a_person(track):
    assert spans(track(230, lambda n: puppet_frame((RED, 60, 30, max(n, 140))))) == [(0, 230)]


@pytest.mark.parametrize(("jaw", "people"), [((0.01, 0.01, -0.01, -0.01), 1), ((0.01,), 0)])
def test_a_short_turn_shows_a_person_if_the_jaw_goes_to_and_fro(track, monkeypatch, jaw, people):
    speeds = cycle(jaw)
    monkeypatch.setattr("jegal.tracking.shot_tracker.jaw_speed", lambda *_: next(speeds))
    assert len(track(130, lambda n: puppet_frame((RED, 60, 30, np.clip(n, 48, 88))))) == people


def test_networks_run_only_when_due(track, networks):
    track(240, lambda n: puppet_frame((RED, 60, 30, n), (GREEN, 190, 30, 0)))
    assert networks.calls["pose"] < 240 / 2 + 40  # a second person would add 120
    assert networks.calls["find_bodies"] < 240 / 10


def test_bodies_are_searched_for_again_only_when_the_background_changes(track, networks):
    _, guest = track(
        170, lambda n: puppet_frame((RED, 60, 30, n), *[(GREEN, 190, 30, n)] * (n >= 131))
    )
    assert guest.first == 132
    assert networks.calls["find_bodies"] <= 12  # of 17 searches


def test_someone_who_leaves_and_returns_to_the_same_place_is_found_at_once(track):
    tracks = track(170, lambda n: puppet_frame(*[(BLUE, 60, 30, n)] * (not 75 <= n < 100)))
    assert [person.first for person in tracks] == [0, 108]


def test_the_hands_and_the_rate_of_the_face_mesh_leave_the_pose_and_the_jaw_alone(
    tracker, tmp_path
):
    path = film(tmp_path / "a.mp4", (puppet_frame((RED, 40 + n, 30, n)) for n in range(40)))
    (full,), (light,) = tracker.tracks(path), PersonTracker(hands=False, stride=2).tracks(path)
    pose = slice(skeleton.POSE_POINTS)
    assert np.array_equal(full.keypoints[:, pose], light.keypoints[:, pose])
    assert np.array_equal(full.jaw_speeds, light.jaw_speeds)
    assert light.face_found.all()


def test_without_hands_their_network_never_runs(networks, tmp_path):
    path = film(tmp_path / "a.mp4", (puppet_frame((RED, 60, 30, n)) for n in range(40)))
    (person,) = PersonTracker(hands=False).tracks(path)
    assert networks.calls["hand"] == 0
    assert not person.keypoints[:, skeleton.POSE_POINTS :].any()


@pytest.mark.parametrize(("absence", "tracks"), [(6, 1), (30, 2)])
def test_only_a_short_drop_out_is_bridged(
    tracker, networks, tmp_path, monkeypatch, absence, tracks
):
    def marked(n):
        frame = puppet_frame((RED, 60, 30, n))
        frame[-4:, -4:] = 255 * (40 <= n < 40 + absence)
        return frame

    find = networks.pose
    monkeypatch.setattr(networks, "pose", lambda f, r: None if f[-1, -1, 0] > 128 else find(f, r))
    found = tracker.tracks(film(tmp_path / "a.mp4", map(marked, range(120))))
    assert (len(found), found[0].first, found[-1].stop) == (tracks, 0, 120)
    assert all(person.keypoints[:, skeleton.NOSE, 2].all() for person in found)


def test_nothing_is_invented_for_hands_out_of_view(track):
    (person,) = track(40, lambda n: puppet_frame((RED, 60, 110, n)))
    assert person.keypoints[:, skeleton.SHOULDERS, 2].all()
    assert not person.keypoints[:, skeleton.WRISTS].any()
    assert not person.keypoints[:, skeleton.POSE_POINTS :].any()


def test_an_empty_stage_has_no_tracks(track):
    assert track(30, lambda n: puppet_frame()) == []


@pytest.mark.parametrize("frames", [120, 121, 125])
def test_a_track_runs_across_segment_borders_to_the_last_frame(track, short_segments, frames):
    assert spans(track(frames, lambda n: puppet_frame((RED, 60, 30, n)))) == [(0, frames)]


def test_a_cut_on_a_segment_border_is_still_a_cut(track, short_segments):
    tracks = track(100, lambda n: puppet_frame((RED, 90, 30, n), backdrop=70 if n < 60 else 140))
    assert spans(tracks) == [(0, 60), (60, 100)]


def test_any_part_gives_the_keypoints_and_crops_of_the_whole(tracker, short_segments, tmp_path):
    frames = (
        puppet_frame((RED, 40 + n // 3, 30, n), (BLUE, 200, 25 + n // 9, n)) for n in range(150)
    )
    path = film(tmp_path / "a.mp4", frames)
    whole = tracker.tracks(path)
    crops = np.stack(list(masked_crops(path, whole[0])))
    streamed = join_tracks(t for n in (120, 0, 60) for t in tracker.tracks(path, n, n + 60))
    assert spans(whole) == spans(streamed) == [(0, 150), (0, 150)]
    assert np.array_equal(streamed[1].keypoints, whole[1].keypoints)
    for first, stop in np.sort(np.random.default_rng(0).choice(150, (3, 2), False)).tolist():
        part = tracker.tracks(path, first, stop)[0]
        assert np.array_equal(part.keypoints, whole[0].keypoints[first:stop])
        for same in (part, whole[0].part(first, stop)):
            assert np.array_equal(list(masked_crops(path, same)), crops[first:stop])
    with pytest.raises(ValueError, match="not within"):
        whole[0].part(100, 151)


def test_frames_are_let_go_as_they_are_used(track, monkeypatch):
    read, seen, held = read_frames, [], []

    def recording_reads(*arguments):
        for frame in read(*arguments):
            seen.append(weakref.ref(frame))
            held.append(sum(reference() is not None for reference in seen))
            yield frame

    monkeypatch.setattr("jegal.tracking.tracker.read_frames", recording_reads)
    track(60, lambda n: puppet_frame((RED, 60, 30, n)))
    assert max(held) <= 6


def test_torch_is_not_loaded():
    code = "import sys, jegal.tracking.crops, jegal.tracking.active_speaker, jegal.media.audio; "
    assert (
        subprocess.run([sys.executable, "-c", code + "exit('torch' in sys.modules)"]).returncode
        == 0
    )


def test_tracking_says_where_the_video_ends(tracker, short_segments, tmp_path):
    path = film(tmp_path / "a.mp4", [puppet_frame()] * 70)
    asked = [(0, None), (10, 60), (60, 120), (120, 180)]
    reached = [tracker.track(path, *span).frames for span in asked]
    assert reached == [range(70), range(10, 60), range(60, 70), range(0)]


def test_a_faceless_object_that_stirs_for_a_while_is_no_person(track):
    assert track(230, lambda n: puppet_frame((BLUE, 60, 30, min(max(n, 60), 150)))) == []


def test_frames_without_a_track_have_a_reason(tracker, short_segments, tmp_path):
    cuts = [puppet_frame((RED, 90, 30, n), backdrop=140 if n // 12 % 2 else 70) for n in range(36)]
    person = [puppet_frame((RED, 90, 30, n), backdrop=140) for n in range(50)]
    path = film(tmp_path / "a.mp4", [*cuts, *person, *[puppet_frame()] * 10])
    frames, tracks, untracked = tracker.track(path, 5)
    assert (frames, spans(tracks)) == (range(5, 96), [(36, 86)])
    assert untracked == [(5, 36, SHORT_SHOTS), (86, 96, NO_PERSON)]


@pytest.mark.parametrize(
    ("degrees", "reason"),
    [(40, None), (90, SIDEWAYS), (-90, SIDEWAYS), (180, UPSIDE_DOWN)],
)
def test_only_an_upright_person_is_tracked(
    tracker, networks, tmp_path, monkeypatch, degrees, reason
):
    def turned(frame, region, find=networks.pose):
        pose = find(frame, region)
        affine = cv2.getRotationMatrix2D(pose.region.centre.tolist(), degrees, 1)
        points = pose.points[:, :2] @ affine[:, :2].T + affine[:, 2]
        return Pose(np.column_stack([points, pose.points[:, 2]]), pose.region)

    monkeypatch.setattr(networks, "pose", turned)
    found = tracker.track(
        film(tmp_path / "a.mp4", (puppet_frame((RED, 120, 70, n)) for n in range(30)))
    )
    assert spans(found.tracks) == ([] if reason else [(0, 30)])
    assert found.untracked == ([(0, 30, reason)] if reason else [])


def test_opencvs_threads_are_left_as_they_were(tracker, tmp_path):
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    path = film(tmp_path / "a.mp4", (puppet_frame((RED, 60, 30, n)) for n in range(20)))
    during = {cv2.getNumThreads() for _ in masked_crops(path, PersonTracker().tracks(path)[0])}
    cv2.setNumThreads(before)
    assert during == {3}
