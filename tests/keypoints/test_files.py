"""Tables, OpenPose folders and BVH files."""

import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jegal.errors import JegalError
from jegal.keypoints.joint_names import recognise
from jegal.keypoints.layouts import MEDIAPIPE
from tests.keypoints.bodies import (
    ARMS,
    MIXAMO,
    WIDTH,
    at_rate,
    body,
    bvh,
    everyone,
    opened,
    table,
    whole,
    write_openpose,
)  # fmt: skip

TIMES = np.arange(100) / 25
CLEAN = at_rate(25)
TABLE = table(TIMES, CLEAN)
HEADER, *ROWS = TABLE.splitlines()
TRACKED = "\n".join(
    [f"person,person_track,role,{HEADER}", *(f"person 1,1,speaker,{row}" for row in ROWS)]
)


def saved(folder, text, name="talk.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def shows_the_arms(read):
    others = np.delete(read, ARMS, axis=1)
    return np.allclose(read[:, ARMS], CLEAN[:, ARMS], atol=1e-3) and not others.any()


@pytest.mark.parametrize(
    "name",
    [
        "LEFT_WRIST",
        "LWrist",
        "l_wrist",
        "wrist_left",
        "leftWrist",
        "Left Wrist",
        "lwrist",
        "wrist.L",
    ],
)
def test_spellings_of_a_joint(name):
    assert recognise([name, "neck", "mouth_left", "jaw"]) == ("left_wrist", "", "", "")


def test_our_own_names_are_recognised():
    assert recognise(MEDIAPIPE) == tuple("" if "mouth" in name else name for name in MEDIAPIPE)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE, "utf-8-sig"),
        (TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), "cp1252"),
        (TABLE.replace(",", "\t"), "utf-16"),
        (TABLE.replace(",", ", ").upper(), "utf-8"),
        (f"Trial 3,,,\n\n{TABLE}\n,,,\nExported today\n", "utf-8"),
        ("\n".join([f'"",{HEADER}', *(f'"{n}",{row}' for n, row in enumerate(ROWS))]), "utf-8"),
        ("\n".join([HEADER, *(f'"{n}",{row}' for n, row in enumerate(ROWS))]), "utf-8"),
        ("\n".join([HEADER, "s" + ",px" * 18, *ROWS]), "utf-8"),
        ("\n".join([HEADER, *ROWS[::-1]]), "utf-8"),
        ("\n".join([HEADER, *ROWS[:50], HEADER, *ROWS[49:]]), "utf-8"),
        (table(TIMES, CLEAN, title="{value}_{joint}"), "utf-8"),
        (table(TIMES, CLEAN, title="{joint}.{value} (px)"), "utf-8"),
        (table(TIMES * 1000, CLEAN, clock="Time (ms)"), "utf-8"),
        (table(TIMES + 1.7e9, CLEAN, clock="timestamp"), "utf-8"),
    ],
    ids=range(14),
)
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    assert shows_the_arms(whole(saved(tmp_path, text, encoding=encoding)))


def test_a_table_of_frame_numbers_needs_a_rate(tmp_path):
    file = saved(tmp_path, table(np.arange(1, 101), CLEAN, clock="frame"))
    assert shows_the_arms(whole(file, fps=25))
    with pytest.raises(JegalError, match="--fps"):
        opened(file)


@pytest.mark.parametrize("mark", ["", "NA", "nan", "#N/A"])
def test_an_empty_cell_is_a_missing_point(tmp_path, mark):
    read = whole(saved(tmp_path, TABLE.replace("0.04,700.0", f"0.04,{mark}")))
    assert np.argwhere(read[:, ARMS, 2] == 0).tolist() == [[1, 0]]


@pytest.mark.parametrize("seed", range(3))
def test_irregular_times_and_a_hole_in_them(tmp_path, seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.005, 0.05, 170)).round(4) + 0.2
    times = times[(times < 2) | (times > 2.8)]
    read = whole(saved(tmp_path, table(times, body(times))))[:100]
    assert not read[:5].any()
    assert not read[51:70].any()
    for frames in (slice(7, 48), slice(72, 100)):
        assert np.abs(read - CLEAN)[frames, ARMS].max() < 0.03 * WIDTH


def test_a_table_of_several_people(tmp_path):
    other = table(TIMES, CLEAN + np.float32([500, 0, 0])).splitlines()[1:]
    rows = [f"ann,{row}" for row in ROWS] + [f"bo,{row}" for row in other[20:]]
    total = "Total,20" + ",9000" * 18
    people = everyone(saved(tmp_path, "\n".join([f"person,{HEADER}", *rows, total])))
    assert shows_the_arms(people[:, 0])
    assert people[:, 1, 11, 0].tolist() == [0] * 20 + [1200] * 80


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (table(TIMES * 1000, CLEAN), "time_ms"),
        (TABLE[:-40], "row 101 has"),
        (TABLE.replace("0.04,700.0", "0.04,lost"), "row 3: left_shoulder_x is 'lost'"),
        (TABLE.replace("\n0.04,", "\n,"), "row 3: time is not given"),
        (TABLE + "\n".join(ROWS), "row 102: time starts again"),
        ("\n".join([HEADER, *np.repeat(ROWS, 2)]), "column called person"),
        (TABLE.replace("shoulder", "acromion"), "--layout"),
        (HEADER, "no rows"),
        (TABLE + ROWS[-1].replace("3.96", "198"), "one frame at 198 s"),
        (TABLE.replace("right_wrist", "left_wrist"), "two columns are called 'left_wrist_"),
        (TABLE.replace("\n", ",\n").replace(",\n0.4,", ',"oh\n0.4,'), "row 11 opens a quote"),
        (TRACKED.replace("speaker", "speeker"), "row 2: role is 'speeker'"),
    ],
    ids=range(12),
)
def test_an_unclear_table_gets_one_line(tmp_path, text, reason):
    with pytest.raises(JegalError, match=f"^talk.csv: .*{reason}"):
        opened(saved(tmp_path, text))


def test_people_and_roles_as_a_spreadsheet_retypes_them(tmp_path):
    text = TRACKED.replace("person 1,1,speaker", "Person\xa01,1,Speaker ", 3)
    assert opened(saved(tmp_path, text)).turns == [(0, 0, 100, True)]


def test_one_wrong_confidence_does_not_set_the_scale_of_the_others(tmp_path):
    for scale in (1, 100):
        points = CLEAN * [1, 1, scale]
        points[5, 15, 2] *= 1000
        assert whole(saved(tmp_path, table(TIMES, points), f"{scale}.csv"))[:, ARMS, 2].min() > 0.8


def test_a_joint_that_would_be_lost_is_pointed_out(tmp_path, caplog):
    names = saved(tmp_path, "left_elbow,left_elbow\nLWX,left_wrist\n", "names.txt")
    opened(saved(tmp_path, TABLE.replace("right_wrist_y", "right_wrist_u")), layout=names)
    assert "'LWX'" in caplog.messages[0]
    assert "right_wrist is not read" in caplog.messages[1]


def test_other_names_are_mapped_and_a_changed_file_is_read_again(tmp_path):
    file = saved(tmp_path, TABLE.replace("left_shoulder", "LSJ").replace("right_shoulder", "RSJ"))
    names = saved(tmp_path, "LSJ,left_shoulder\nRSJ,right_shoulder\n", "names.txt")
    assert shows_the_arms(whole(file, layout=names))
    assert opened(file, layout=names) is opened(file, layout=names)
    saved(tmp_path, "theirs;ours\nRSJ;left_shoulder\nLSJ;right_shoulder\n", "names.txt")
    assert whole(file, layout=names)[0, 11, 0] == CLEAN[0, 12, 0]


def test_openpose_lists_people_in_any_order(tmp_path):
    ann, bo = CLEAN[:30], CLEAN[:30] + np.float32([500, 0, 0])
    frames = [[ann[t], bo[t]][:: -1 if t % 3 == 0 else 1] for t in range(30)]
    frames[10:13] = [[bo[10]], [], [bo[12]]]
    folder = write_openpose(tmp_path / "talk", frames)
    people = everyone(folder, fps=25)
    assert np.flatnonzero(people[:, 0, 11, 0] != 700).tolist() == [10, 11, 12]
    assert np.flatnonzero(people[:, 1, 11, 0] != 1200).tolist() == [11]
    assert np.array_equal(people[:10, 0, 11:], ann[:10, 11:])
    with pytest.raises(JegalError, match="--fps"):
        opened(folder)
    write_openpose(folder, frames[:1], video="other")
    with pytest.raises(JegalError, match="several videos"):
        opened(folder, fps=25)


RIGS = {
    "Mixamo": MIXAMO,
    "BEAT, Trinity and CMU": ("{Side}", MIXAMO[1], "UpLeg"),
    "Talking With Hands": ("b_{s}_", "shoulder arm forearm wrist index1 index2 index3", "upleg"),
    "Xsens": ("{Side}", "Collar Shoulder Elbow Wrist SecondPP SecondMP SecondDP", "Hip"),
    "SMPL": ("{side}_", "collar shoulder elbow wrist index1 index2 index3", "hip"),
    "Unreal": ("*_{s}", "clavicle upperarm lowerarm hand index_01 index_02 index_03", "thigh"),
    "Biped": ("Bip01 {S} ", "Clavicle UpperArm Forearm Hand Index1 Index2 Index3", "Thigh"),
}


@pytest.mark.parametrize("rig", RIGS)
@pytest.mark.parametrize("yaw", [0, 130])
def test_a_rig_is_posed_and_seen_from_the_front(tmp_path, rig, yaw):
    read = whole(saved(tmp_path, bvh(RIGS[rig], yaw), "take.bvh"))
    assert len(read) == 4
    expected = {
        "right_shoulder": (-40, 0), "left_elbow": (30, 0), "left_wrist": (30, -25),
        "left_hand_wrist": (30, -25), "left_index_tip": (30, -42), "right_elbow": (-40, 30),
        "right_wrist": (-40, 55), "left_hip": (-10, 50),
    }  # fmt: skip
    found = read[2, [MEDIAPIPE.index(name) for name in expected], :2] - read[2, 11, :2]
    assert np.allclose(found, list(expected.values()), atol=1e-3)


def test_rotations_apply_in_the_order_of_their_channels(tmp_path):
    header, frame = bvh(frames=1).rstrip().rsplit("\n", 1)
    values = frame.split()
    values[9:12] = ["20", "-50", "70"]  # the left upper arm's Z, X and Y
    read = whole(saved(tmp_path, f"{header}\n{' '.join(values)}", "take.bvh"))[0]
    x, y, _ = Rotation.from_euler("ZXY", [20, -50, 70], degrees=True).apply([30, 0, 0])
    assert np.allclose(read[13, :2] - read[11, :2], [x, -y], atol=1e-3)


def test_a_rounded_frame_time_does_not_drift(tmp_path):
    text = bvh(frames=2400).replace("Time: 0.02", "Time: 0.0083")
    assert opened(saved(tmp_path, text, "take.bvh")).frames == 500


@pytest.mark.parametrize("length", [0, 300, -400, -20])
def test_a_bvh_file_that_is_cut_off_is_refused(tmp_path, length):
    with pytest.raises(JegalError, match="cut off"):
        opened(saved(tmp_path, bvh()[:length], "take.bvh"))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (bvh()[bvh().index("Frame Time") :], "not a BVH file"),
        (bvh().replace("Frames: 8", "Frames: 4"), "says Frames: 4, but has 8"),
        (bvh().replace("OFFSET 5 50", "OFFSET nan 50"), "at line 8: 'OFFSET nan 50 0'"),
        (bvh().replace("}\n", "", 1), "brace is not closed"),
    ],
    ids=range(4),
)
def test_a_damaged_bvh_file_gets_one_line(tmp_path, text, reason):
    with pytest.raises(JegalError, match=reason):
        opened(saved(tmp_path, text, "take.bvh"))


def test_an_unknown_rig_is_read_with_a_mapping(tmp_path):
    file = saved(tmp_path, re.sub("Arm|Shoulder", "Bras", bvh()), "take.bvh")
    with pytest.raises(JegalError, match="--layout"):
        opened(file)
    file = saved(tmp_path, bvh(("{S}", "a 腕 c 手首 e f g", "h")), "take.bvh")
    lines = [f"{s}{ours}" for s in "LR" for ours in (f"腕,{s}Shoulder", f"手首,{s}Wrist")]
    read = whole(file, layout=saved(tmp_path, "\n".join(lines), "rig.txt"))[0]
    assert np.allclose(read[15] - read[11], [30, -25, 0], atol=1e-3)


def test_real_openpose_and_its_table_give_the_same_arms(shared):
    folder = whole(shared / "data/labelled/openpose", fps=50)
    rows = whole(shared / "data/labelled/beats/actor_gesture.csv")
    assert len(folder) == len(rows) == 78
    assert np.abs(folder[:, ARMS] - rows[:, ARMS]).max() < 0.01  # the table has two decimals
    assert folder[:, 33:, 2].mean() > 0.3


def test_real_motion_capture_is_upright_and_frontal(shared):
    read = whole(shared / "data/mocap/talking_with_hands_skeleton.bvh")
    assert len(read) in (117, 118)
    assert (read[:, 11:25, 2] == 1).all()
    assert (read[:, 33:, 2] == 1).all()
    assert (read[:, 11, 0] - read[:, 12, 0] > 25).all()  # centimetres
    assert (np.diff(read[:, [2, 11, 23, 25, 27], 1]) > 10).all()


@pytest.mark.parametrize("name", ["zhubo/keypoints/9-000", "phases/keypoints/a1"])
def test_real_tables_open_without_cuts(shared, name):
    motion = opened(shared / f"data/labelled/{name}.csv")
    assert (motion.read(0, motion.frames)[:, 0, [11, 12, 15, 16], 2] == 1).all()
    assert motion.cuts(0, 0, motion.frames) == []
