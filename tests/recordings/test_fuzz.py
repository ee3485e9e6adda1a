"""Damaged files of every kind: each is refused in one line, or only its damaged part is misread."""

import random
import re

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.keypoints.reading import _open_file
from jegal.keypoints.samples import Span, StatedTurn
from jegal.keypoints.writing import Block, write_keypoint_array
from jegal.recordings.sources import list_sources
from tests.keypoints.bodies import ARMS, at_rate, bvh, opened, table, write_openpose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FRAMES = 30
POINTS = at_rate(25, FRAMES / 25)
TABLE = table(np.arange(FRAMES) / 25, POINTS)
ODD_CELLS = b"""nan inf -inf 1e999 1e308 -1e308 1e30 3e38 1e-320 -1 0 875 500000
    99999999999999999999 null [] {} " \0 \xff 1:00:00""".split()
LOSSES = ("cut off", "dropped row")  # which look like a shorter file
CELL = re.compile(rb"[^\s,\[\](){}:]+")


def damaged(content, rng):
    lines, cells = content.splitlines(keepends=True), list(CELL.finditer(content))
    if content.startswith(b"\x93NUMPY"):  # most damage to its numbers cannot be seen
        cells = [cell for cell in cells if not 128 < cell.end() < len(content) - 80]
    one, other = sorted(rng.sample(cells, 2), key=re.Match.start)
    at, row = rng.randrange(*one.span()), rng.randrange(len(lines))
    before, after = content[: one.start()], content[one.end() :]
    between = content[one.end() : other.start()]
    flipped = bytes([content[at] ^ 1 << rng.randrange(8)])
    changes = {
        "cut off": content[:at],
        "no start": b"".join(lines[row:]),
        "flipped bit": content[:at] + flipped + content[at + 1 :],
        "dropped row": b"".join(lines[:row] + lines[row + 1 :]),
        "doubled row": b"".join(lines[: row + 1] + lines[row:]),
        "swapped rows": b"".join(lines[:row] + lines[row : row + 2][::-1] + lines[row + 2 :]),
        "dropped cell": before + after[1:],
        "doubled cell": before + one[0] + after[:1] + one[0] + after,
        "swapped cells": before + other[0] + between + one[0] + content[other.end() :],
        "odd cell": before + rng.choice(ODD_CELLS) + after,
        "odd last row": b"".join(lines[:-1]) + CELL.sub(rng.choice(ODD_CELLS), lines[-1], 1),
    }  # fmt: skip
    return rng.choices(list(changes.items()), [1, 1, 3, 1, 1, 1, 1, 1, 1, 4, 1])[0]


def saved(file, text):
    file.write_text(text)
    return file


def frames_of(source, **options):
    if not isinstance(source, np.ndarray):
        list_sources(str(source))
    motion = opened(source, **options)
    assert motion.frames < 100 * FRAMES
    return motion.read(0, motion.frames)


def plain_table(folder):
    return saved(folder / "talk.csv", TABLE), frames_of


def table_with_notes(folder):
    header, *rows = table(np.arange(FRAMES), POINTS, clock="frame").splitlines()
    text = "\n".join([f"{header},note", *(f"{row},fine" for row in rows), ""])
    return saved(folder / "talk.csv", text), lambda file: frames_of(file, fps=25)


def tracked_table(folder):
    header, *rows = TABLE.splitlines()
    text = "\n".join([f"{header},person,person_track,role", *(f"{r},1,1,main" for r in rows), ""])
    return saved(folder / "talk.csv", text), frames_of


def rig(folder):
    return saved(folder / "take.bvh", bvh(frames=2 * FRAMES)), frames_of


def openpose(folder):
    write_openpose(folder, POINTS[:8, None])
    return sorted(folder.iterdir())[3], lambda _: frames_of(folder, fps=25)


def array(folder):
    np.save(folder / "talk.npy", POINTS)
    return folder / "talk.npy", frames_of


def tracked_array(folder):
    zeros = np.zeros(FRAMES, int)
    block = Block(range(FRAMES), np.arange(FRAMES), zeros, zeros, POINTS)
    spans, turns = [Span(0, 0, FRAMES)], [StatedTurn(0, 0, FRAMES, True)]
    write_keypoint_array(folder / "talk.npy", [block], spans, turns, FRAMES)
    return folder / "talk.npy", frames_of


def joint_names(folder):
    names = saved(folder / "names.txt", "".join(f"{MEDIAPIPE[joint]}\n" for joint in ARMS))
    return names, lambda file: frames_of(POINTS[:, ARMS], layout=file, fps=25)


def joint_mapping(folder):
    talk = saved(folder / "talk.csv", TABLE.replace("_shoulder", "SJ"))
    names = saved(folder / "names.txt", "leftSJ,left_shoulder\nrightSJ,right_shoulder\n")
    return names, lambda file: frames_of(talk, layout=file)


def listing(header, row):
    def make(folder):
        text = header + "".join(row.format(number) for number in range(8))
        return saved(folder / "list.csv", text), lambda file: list_sources(str(file))

    return make


KINDS = {
    make.__name__: make
    for make in (
        *(plain_table, table_with_notes, tracked_table, rig, openpose),
        *(array, tracked_array, joint_names, joint_mapping),
    )
} | {
    "manifest": listing(
        "keypoints,speaker,language,start,end,split,fps,layout,frame_size,up,channel,text\n",
        'clips/{}.npy,Ann,en,0.5,1:02,train,30,coco,640x360,y,1,"Well, yes"\n',
    ),
    "avspeech": listing("", "aaaaaaaaaa{},1.5,4.25,0.25,0.5\n"),
    "pats": listing(
        "dataset,end_time,interval_id,speaker,start_time,video_link\n",
        "dev,0 days 00:01:09.5,10{},oliver,0 days 00:01:01,watch?v=aaaaaaaaaaa\n",
    ),
}


def parts_changed(clean, read):
    """How many sources are lost, or how many frames or joints are wrong, whichever is fewer."""
    if isinstance(clean, list):
        return len(set(clean) - set(read))
    assert np.isfinite(read).all()
    assert np.abs(read).max() < 1e10
    wrong = np.ones(clean.shape[::2], bool)
    wrong[: len(read)] = (np.abs(read[: len(clean), 0] - clean[: len(read), 0]) > 0.01).any(axis=-1)
    return min(wrong.any(axis=1).sum(), wrong.any(axis=0).sum())


@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_refused_in_one_line_or_stays_where_it_is(tmp_path, kind):
    file, read = KINDS[kind](tmp_path)
    content, clean, rng = file.read_bytes(), read(file), random.Random(kind)
    outcomes = set()
    for _ in range(30):
        change, wrong = damaged(content, rng)
        file.write_bytes(wrong)
        _open_file.cache_clear()  # the file's date may not have changed
        try:
            changed = parts_changed(clean, read(file))
        except JegalError as error:
            outcomes.add(len(str(error).splitlines()))
            continue
        # A bone's length, a run of an array's bytes and a header each bear on many frames.
        has_header = kind == "openpose" or wrong.startswith(content.splitlines()[0])
        if file.suffix in (".csv", ".json") and has_header and change not in LOSSES:
            assert changed <= 2, (change, wrong)
    assert outcomes == {1}
