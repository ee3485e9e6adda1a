"""Arrays: their layouts, coordinates, rates and people."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jegal.errors import JegalError
from jegal.keypoints import options, skeleton
from jegal.keypoints.layouts import MEDIAPIPE, unnamed
from tests.keypoints.bodies import ARMS, BODY_25, WIDTH, at_rate, everyone, opened, whole

CLEAN = at_rate(25)
COCO = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
LEFT, RIGHT = list(range(33, 54)), list(range(54, 75))
FACE = 75  # a point that `with_face` adds


def with_face(points):
    face = np.broadcast_to(np.float32([601, 207, 1]), (len(points), 1, 3))
    return np.concatenate([points, face], axis=1)


def refusal(source, **given):
    with pytest.raises(JegalError) as error:
        whole(source, **given)
    assert "\n" not in str(error.value)
    return str(error.value)


def test_a_clean_array_is_read_bit_for_bit_but_for_its_mouth(tmp_path):
    points = CLEAN.copy()
    points[:, skeleton.MOUTH] = [600, 210, 1]
    np.save(tmp_path / "talk.npy", points)
    motion = opened(tmp_path / "talk.npy")
    assert (motion.frames, motion.people, motion.layout) == (100, 1, MEDIAPIPE)
    assert not motion.rate_stated
    assert motion.read(-5, 500).tobytes() == CLEAN.tobytes()
    assert motion.read(200, 300).shape == (0, 1, 75, 3)


@pytest.mark.parametrize(
    "mark", [[np.nan, 5, 1], [5, np.inf, 1], [5, 5, 0], [0, 0, 1], [5, 5, np.nan], [3e38, 5, 1]]
)
def test_every_mark_of_a_missing_point_gives_zeros(mark):
    points, expected = CLEAN.copy(), CLEAN.copy()
    points[10:20, 12], expected[10:20, 12] = mark, 0
    assert np.array_equal(whole(points), expected)


@pytest.mark.parametrize(
    ("layout", "order"),
    [
        ("coco", COCO),
        ("wholebody", [*COCO, 31, FACE, 29, 32, FACE, 30, *[FACE] * 68, *LEFT, *RIGHT]),
        ("openpose", BODY_25),
        ("openpose", [*BODY_25[:8], *BODY_25[9:19]]),
        ("openpose", [*BODY_25, *[FACE] * 70, *LEFT, *RIGHT]),
        ("openpose", [*BODY_25, *LEFT, *RIGHT, *[FACE] * 70]),
        ("mediapipe", [*range(33), *[FACE] * 468, *LEFT, *RIGHT]),
        ("mediapipe", [*[FACE] * 468, *LEFT, *range(33), *RIGHT]),
    ],
)
def test_joints_are_found_by_name_and_the_face_never_is(layout, order):
    points = with_face(CLEAN)[:, order]
    kept = {*order, *(range(17, 23) if LEFT[0] in order else ())} - {FACE}
    expected = np.where(np.isin(range(75), list(kept))[:, None], CLEAN, 0)
    assert np.array_equal(whole(points, layout=layout, fps=25), expected)
    assert f"--layout {layout}" in refusal(points)
    assert "--fps" in refusal(points, layout=layout)


def test_a_face_is_not_taken_for_hands_that_were_never_found():
    points = with_face(CLEAN)[:, [*BODY_25, *[9] * 42, *[FACE] * 70]]
    assert not whole(points, layout="openpose", fps=25)[:, 33:].any()


def test_smplx_is_3d_and_its_hands_start_at_the_wrist():
    order = [FACE, 23, 24, *[FACE] * 13, *ARMS, FACE, 2, 5]
    order += [
        hand + first + n for hand in (33, 54) for first in (5, 9, 17, 13, 1) for n in range(3)
    ]
    metres = with_face(CLEAN)[:, order] * [0.002, -0.002, 0] + [0, 1, 0.5]
    read = whole(metres, layout="smplx", fps=25)
    found = [*ARMS, 17, 18, 33, 34, 38, 54, 73]
    assert np.allclose((read[:, found, :2] + [0, 1]) / 0.002, CLEAN[:, found, :2], atol=0.01)
    assert not read[:, [0, 9, 10, 37]].any()


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_named_points_does_not_matter(tmp_path, seed):
    order = np.random.default_rng(seed).permutation(75)
    spell = [str.upper, lambda name: name.title().replace("_", ""), str][seed]
    (tmp_path / "joints.txt").write_text("\n".join(spell(MEDIAPIPE[joint]) for joint in order))
    assert np.array_equal(whole(CLEAN[:, order], layout=tmp_path / "joints.txt", fps=25), CLEAN)
    assert "names 75" in refusal(CLEAN[:, :20], layout=tmp_path / "joints.txt", fps=25)


def test_unnamed_points_and_features_pass_through():
    values = np.random.default_rng(0).normal(size=(30, 17, 3)).astype(np.float32)
    assert opened(values, unnamed_points=17).layout == unnamed(17)
    assert np.array_equal(whole(values, unnamed_points=17), values)
    assert opened(values[:, 0]).layout is None
    assert np.array_equal(whole(values[:, 0]), values[:, 0])
    assert "NaN" in refusal(values[:, 0] * np.nan)
    features = at_rate(60)[:, 15, :2]
    assert np.abs(whole(features, fps=60) - CLEAN[:, 15, :2]).max() < 0.02 * WIDTH


def without(joints):
    return np.where(np.isin(range(75), joints)[:, None], 0, CLEAN)


FRACTIONS = CLEAN / [1920, 1080, 1]
SEEN = CLEAN[..., 2:] > 0
DEEP = (CLEAN * [1, -1, 0] + [0, 0, -150]) * SEEN


@pytest.mark.parametrize(
    ("points", "named", "told"),
    [
        (FRACTIONS, "--frame-size", {"frame_size": "1920x1080"}),
        (FRACTIONS[..., :2], "--frame-size", {"frame_size": (1920, 1080)}),
        (np.insert(FRACTIONS, 2, -0.3, axis=2), "--frame-size", {"frame_size": "1920x1080"}),
        (CLEAN * [1, -1, 1], "--up y", {"up": "y"}),
        (CLEAN[..., [1, 0, 2]] * [-1, 1, 1], "--up x", {"up": "x"}),
        (DEEP, "--coordinates xyz", {"coordinates": "xyz"}),
        (CLEAN * [1, -1, 0], "--coordinates xyz", {"coordinates": "xyz", "up": "y"}),
        (CLEAN * [1, 1, 100], "--coordinates xyc", {"coordinates": "xyc"}),
    ],
)
def test_coordinates_are_refused_until_it_is_said_how_to_read_them(points, named, told):
    assert named in refusal(points)
    read = whole(points, **told)
    assert np.allclose(read[..., :2], CLEAN[..., :2], atol=0.01)
    assert np.array_equal(read[..., 2:] > 0.5, SEEN)


def test_xy_needs_no_option_and_pixels_are_not_scaled():
    read = whole(CLEAN[..., :2], frame_size="1920x1080")
    assert np.array_equal(read, np.concatenate([CLEAN[..., :2], SEEN], axis=2))


def test_up_is_judged_by_the_arms_where_there_is_no_more():
    arms = without([joint for joint in range(75) if joint not in ARMS]) * [1, -1, 1]
    assert "elbows: give --up y" in refusal(arms)
    assert np.array_equal(whole(arms, up="minus-y"), arms)
    assert "hips: give --up minus-y" in refusal(CLEAN, up="y")
    shoulders = DEEP * np.isin(range(75), [11, 12, 15, 16])[:, None]
    assert "--up" in refusal(shoulders, coordinates="xyz")
    assert "features" in refusal(without([11, 12]))


def test_metres_are_neither_fractions_nor_confidence():
    seated = (DEEP * [0.001, 0.001, 0] + [0, 1.1, 0.4]) * SEEN
    assert np.allclose(np.ptp(whole(seated, coordinates="xyz")[:, 11:13, 0], axis=1), 0.2)
    standing = (DEEP * [0.002, 0.002, 0] + [0, 2, 0.4]) * SEEN
    assert "--coordinates xyz" in refusal(standing, up="y")


@pytest.mark.parametrize("axes", [[0, 1, 2], [0, 2, 1], [1, 2, 0]])
def test_3d_is_seen_from_the_front_while_the_person_turns(axes):
    points = at_rate(25, seconds=20)
    solid = (points - [600, 0, 0]) * [1, -1, 0]
    solid[:, skeleton.WRISTS, 2] = 100
    turns = Rotation.from_euler("y", np.linspace(2, 5, len(points))[:, None]).as_matrix()
    solid = (np.einsum("tij,tkj->tki", turns, solid) + np.array([3000, 0, -900]))[..., axes]
    read = whole(solid, coordinates="xyz")[:, ARMS, :2]
    expected = points[:, ARMS, :2]
    assert np.abs((read - read[:, :1]) - (expected - expected[:, :1])).max() < 0.03 * WIDTH
    assert np.ptp(read[:, 0, 0]) < 0.03 * WIDTH


@pytest.mark.parametrize("rate", [15, 24, 29.97, 30, 50, 60, 100, 120])
def test_every_rate_gives_the_same_movement(rate):
    seed = round(rate)
    motion = opened(at_rate(rate, seed=seed), fps=rate)
    assert (motion.frames, motion.rate_stated, motion.cuts(0, 0, 100)) == (100, True, [])
    error = np.abs(motion.read(0, 100)[:, 0] - at_rate(25, seed=seed))[2:-4]
    assert error[..., :2].max() < 0.015 * WIDTH
    assert error[..., 2].max() < 1e-6


@pytest.mark.parametrize(("rate", "hertz"), [(50, 22), (60, 24), (120, 27), (120, 49)])
def test_jitter_does_not_return_as_slow_movement(rate, hertz):
    points = at_rate(rate)
    points[:, 15, 0] += 10 * np.sin(2 * np.pi * hertz * np.arange(len(points)) / rate)
    assert np.abs(whole(points, fps=rate) - whole(at_rate(rate), fps=rate))[3:-3].max() < 0.5


@pytest.mark.parametrize("rate", [15, 30, 120])
def test_nothing_is_interpolated_through_a_missing_point(rate):
    points = at_rate(rate)
    points[np.random.default_rng(rate).random(len(points)) < 0.2, 12] = 0
    points[rate : 2 * rate, 15] = 0
    read = whole(points, fps=rate)
    seen = read[:, 12, 2] > 0
    assert 0.65 < seen.mean() < 0.9
    assert np.allclose(read[seen, 12], CLEAN[0, 12])
    assert not read[~seen, 12].any()
    assert not read[25:50, 15].any()


def pair(rate=25):
    return np.stack(
        [at_rate(rate), (at_rate(rate, seed=1) + np.array([500, 0, 0])) * SEEN[0]], axis=1
    )


@pytest.mark.parametrize("rate", [15, 25, 29.97, 120])
def test_any_range_gives_the_same_values_as_the_whole(rate):
    rng = np.random.default_rng(round(rate))
    points = pair(rate).astype(np.float32)
    points[len(points) // 2 :, ..., 0] += 200
    points[rng.random(points.shape[:3]) < 0.02] = 0
    motion = opened(points, fps=rate)
    everything, cuts = motion.read(0, 100), motion.cuts(1, 0, 100)
    assert len(cuts) == 1
    for first, stop in [(0, 1), (99, 100), *np.sort(rng.integers(0, 101, (12, 2)))]:
        assert np.array_equal(motion.read(first, stop), everything[first:stop])
        assert motion.cuts(1, first, stop) == [cut for cut in cuts if first <= cut < stop]


@pytest.mark.parametrize("seed", range(4))
def test_people_are_followed_by_place(seed):
    rng = np.random.default_rng(seed)
    people = np.stack(
        [(at_rate(25, seed=n) + np.array([350 * n, 0, 0])) * SEEN for n in range(3)], axis=1
    )
    people = people.astype(np.float32)
    people[30:50, seed % 3] = 0
    people[rng.random((100, 3)) < 0.05, 11] = 0
    listed = np.stack([rng.permutation(frame) if rng.random() < 0.4 else frame for frame in people])
    assert np.array_equal(everyone(listed), people)


def test_people_who_cross_keep_their_columns():
    people = pair().astype(np.float32)
    people[:, 0, :, 0] += np.linspace(0, 1000, 100)[:, None] * SEEN[..., 0]
    assert np.array_equal(everyone(people), people)
    assert opened(people).cuts(0, 0, 100) == []


@pytest.mark.parametrize("rate", [15, 25, 60])
@pytest.mark.parametrize(
    "change", [lambda xy: xy - [150, 0], lambda xy: (xy - [600, 300]) * 1.8 + [600, 300]]
)
def test_a_cut_is_found_and_not_blended_but_a_glitch_is_no_cut(rate, change):
    points = at_rate(rate)
    for frames in (slice(rate, rate + 1), slice(0, 1), slice(3 * rate, None)):
        points[frames, :, :2] = change(points[frames, :, :2])
    motion = opened(points, fps=rate)
    assert motion.cuts(0, 0, 100) == [75]
    expected = np.repeat([CLEAN[0, 11, :2], change(CLEAN[0, 11, :2])], 5, axis=0)
    assert np.allclose(motion.read(70, 80)[:, 0, 11, :2], expected)


def test_turning_round_is_no_cut():
    points = CLEAN.copy()
    points[..., 0] = 600 + (points[..., 0] - 600) * np.cos(np.linspace(0, 16, 100))[:, None]
    assert opened(points).cuts(0, 0, 100) == []


def test_arrays_that_were_saved_into_one_file_are_not_read_as_the_first(tmp_path):
    with (tmp_path / "talk.npy").open("wb") as file:
        np.save(file, CLEAN[:50])
        np.save(file, CLEAN[50:])
    assert "goes on after its array of [50, 75, 3]" in refusal(tmp_path / "talk.npy")


def test_a_long_array_is_never_held_in_memory(tmp_path):
    np.save(tmp_path / "long.npy", np.tile(at_rate(60), (200, 1, 1)))
    tracemalloc.start()
    opened(tmp_path / "long.npy", fps=60).read(9000, 9100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / "long.npy").stat().st_size / 4


def test_options_as_people_type_them():
    assert options.parse_fps("29,97") == pytest.approx(options.parse_fps("30000/1001"), abs=1e-3)
    assert options.parse_frame_size("1920 X 1080") == (1920, 1080)
    assert [options.parse_up(up) for up in ("+Z", "-y", "minus-y")] == ["z", "-y", "-y"]
    assert [options.parse_channel(channel) for channel in ("Right", "1.0", 3)] == [2, 1, 3]
    assert options.parse_layout("Whole-Body") == "wholebody"
    for option, value in [("fps", 0), ("fps", "nan"), ("layout", "cocoa"), ("up", "w")]:
        assert refusal(CLEAN, **{option: value}).startswith(f"{option} is")
