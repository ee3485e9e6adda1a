import csv
import unicodedata
from pathlib import Path

import pytest

from jegal.evaluation.benchmarks.files import find_files
from jegal.evaluation.benchmarks.reading import read_list
from jegal.storage import Location
from jegal.transcripts.word import word_spans
from tests.benchmark_lists import write_lists
from tests.small import read_manifest, write_manifest


@pytest.fixture
def lists(tmp_path):
    return write_lists(tmp_path, [("-a_b", 1.5), ("c", 0)], ("don't", "été", "none"))


def read(path):
    return read_list(Location.of(path))


def test_frames_are_inclusive_and_count_from_the_clip(lists):
    spot, boundaries, gestured = (
        read(lists[n]).rows[0] for n in ("spot", "boundaries", "gestured")
    )
    assert (spot.clip.video_id, spot.clip.frames, spot.target) == ("-a_b", 75, 2)
    assert word_spans(spot.words).tolist() == [[0, 10], [14, 24], [28, 38]]
    assert boundaries.words == gestured.words == spot.words[2:]
    assert (boundaries.gesture, boundaries.clip) == ((20, 46), gestured.clip)
    assert boundaries.clip.box == pytest.approx((0, -100 / 360, 1, 460 / 360))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_saved_again_by_a_spreadsheet_is_the_same_list(lists, tmp_path, encoding):
    for path in lists.values():
        text = unicodedata.normalize("NFD", path.read_text(encoding="utf-8"))  # as macOS may
        header, *rows = csv.reader(text.splitlines())
        with (tmp_path / "saved.csv").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=";").writerows([header, *rows[::-1], []])
        saved, clean = read(tmp_path / "saved.csv"), read(path)
        assert (saved.rows[::-1], saved.fingerprint) == (clean.rows, clean.fingerprint)


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        ("ret", {"filename": "../up_0-3/00000"}, "ID_START-END/TRACK"),
        ("ret", {"filename": "a_0-600/00000"}, "to 60 s"),
        ("ret", {"word_boundaries": "[['we', 0.1, 0.4]]"}, "whole frames"),
        ("ret", {"word_boundaries": "[['we', 0"}, "word_boundaries"),
        ("spot", {"target_word_boundary": "['we', 0, 1]"}, "not one of"),
        ("asd", {"neg_files": "[]"}, "neg_files"),
        ("boundaries", {"source_file": "../up"}, "not a video's id"),
        ("gestured", {"gesture_label": "2"}, "0 or 1"),
    ],
)
def test_a_bad_row_is_named(cli, lists, name, cells, cause):
    first, second = read_manifest(lists[name])
    write_manifest(lists[name], [first, second | cells])
    error = cli("evaluate", "model", "--benchmark", lists[name], "--videos", ".", status=2).err
    assert f"{name}.csv: row 3: " in error
    assert cause in error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give MODEL CORPUS"),
        ("--benchmark ret.csv", "go together"),
        ("--benchmark ret.csv --videos . --split all", "for a corpus"),
        ("--benchmark ret.csv --videos . --out scores.pdf", "--out must end in"),
        ("--benchmark ret.csv --videos . --out ret.csv", "overwrite"),
        ("--benchmark ret.csv --videos . --out link.csv", "overwrite"),
        ("--benchmark ret.csv --videos . --out folder.html", "is a folder"),
        ("--benchmark ret.csv ret.csv --videos .", "one at a time"),
        ("--benchmark nothing.csv --videos .", "is not a file"),
        ("--benchmark other.csv --videos .", "not a benchmark list"),
        ("--benchmark ret.csv --videos nowhere", "must be a folder"),
        ("--benchmark ret.csv --videos .", "such as -a_b_1.500000-4.500000.mp4"),
    ],
)
def test_a_mistake_is_refused_before_any_model_is_opened(cli, lists, arguments, cause):
    Path("other.csv").write_text("video,text\na.mp4,hello\n")
    Path("link.csv").symlink_to("ret.csv")
    Path("folder.html").mkdir()
    assert cause in cli("evaluate", "model", *arguments.split(), status=2).err


def test_a_model_that_cannot_be_scored_is_named_before_any_clip_is_read(cli, lists):
    Path("c_0.000000-3.000000.mp4").touch()
    error = cli("evaluate", "absent", "--benchmark", "ret.csv", "--videos", ".", status=2).err
    assert error.startswith("jegal: absent is not a model folder: ")


def test_the_authors_crop_is_taken_before_a_download(lists, tmp_path):
    first, second = clips = read(lists["ret"]).clips
    (tmp_path / first.stem).mkdir()
    for name in (f"{first.name}.avi", f"{first.name}.wav", *(f"{c.stem}.mp4" for c in clips)):
        (tmp_path / name).touch()
    folder = Location.of(tmp_path)
    assert find_files(clips, folder) == {
        first: (folder / f"{first.name}.avi", folder / f"{first.name}.wav", True),
        second: (folder / f"{second.stem}.mp4", None, False),
    }
