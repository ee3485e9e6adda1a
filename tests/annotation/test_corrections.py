import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jegal.annotation.annotate import find_all
from jegal.annotation.corrections import read_corrections, with_corrections
from jegal.annotation.files import gesture_tiers, save_annotation
from jegal.errors import JegalError
from jegal.jobs.annotate import observer
from jegal.keypoints import skeleton
from jegal.recordings.source import Source
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from tests.annotation.movers import story


@pytest.fixture(autouse=True)
def _in_scratch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def observed(points, name="talk.npy"):
    return observer(None, True)(Source(name=name), points)


def given_back(seen, file):
    (given,) = read_corrections({"a": Location.of(file)}, {"a": seen.source}, None).values()
    return with_corrections(seen, find_all(seen), given)


def rewrite(file, rows, delimiter=","):
    with Path(file).open("w", newline="") as text:
        writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize("file", ["a.csv", "a.eaf", "a.TextGrid"])
@pytest.mark.parametrize("seed", range(3))
def test_an_untouched_file_changes_and_marks_nothing(file, seed):
    seen = observed(np.stack([story(700, seed)[0], story(700, seed + 9)[0]], axis=1))
    save_annotation(found := find_all(seen), file)
    assert given_back(seen, file).gestures == found.gestures


def test_edits_in_a_spreadsheet_stand_and_are_measured_again():
    points = story(800, 0)[0]
    points[760:, skeleton.WRISTS] = 0
    seen = observed(points)
    found = find_all(seen)
    _, moved, other_hand, *rest = found.rows()
    moved["end"] = moved["start"] + 0.2
    other_hand["hand"] = "Left" if other_hand["hand"] != "left" else "Right"
    added = [{"start": 0.1, "end": 0.5}, {"start": 31.2, "end": 31.6, "hand": "r"}]
    rows = [moved, other_hand, *rest, *added]
    with_commas = [
        {k: str(v).replace(".", ",") if isinstance(v, float) else v for k, v in row.items()}
        for row in rows
    ]
    rewrite("a.csv", with_commas, ";")

    first, second, third, *untouched, unseen = given_back(seen, "a.csv").gestures
    assert (first.start, first.end, first.person) == (0.1, 0.5, "person 1")
    assert (second.end, second.duration) == (moved["end"], 0.2)
    assert second.start <= second.stroke_start <= second.apex <= second.stroke_end <= second.end
    assert second.size < moved["size"] / 2
    assert third.hand == other_hand["hand"].lower()
    assert (unseen.start, unseen.hand, unseen.size) == (31.2, "right", None)
    assert all(gesture.corrected for gesture in (first, second, third, unseen))
    assert untouched == found.gestures[3:]


def test_edits_in_elan_stand_although_the_other_tiers_were_left_alone():
    seen = observed(story(800, 0)[0])
    found = find_all(seen)
    tiers = dict(gesture_tiers(found))
    _, (start, end, hand), *rest = tiers["person 1 gestures"]
    tiers["person 1 gestures"] = [(0.2, 0.6, "shrug"), (start, end + 0.5, hand), *rest]
    write_elan(Location.of("a.eaf"), tiers)
    added, longer, *untouched = given_back(seen, "a.eaf").gestures
    assert (added.start, added.end, added.label, added.corrected) == (0.2, 0.6, "shrug", True)
    assert (longer.end, longer.apex) == (pytest.approx(end + 0.5), found.gestures[1].apex)
    assert longer.corrected
    assert untouched == found.gestures[2:]


def test_a_file_of_the_first_minute_leaves_the_rest_alone():
    seen = observed(story(4000, 0)[0])
    found = find_all(seen)
    save_annotation(replace(found, gestures=found.gestures[1:8]), "a.csv")
    assert given_back(seen, "a.csv").gestures == found.gestures[1:]


def test_a_table_goes_to_the_right_recordings():
    def read(*names):
        sources = {name: Source(name=name) for name in names}
        found = read_corrections(dict.fromkeys(names, Location.of("a.csv")), sources, None)
        return {name: [each.start for each in own] for name, own in found.items()}

    row = {"person": "", "hand": "", "apex": "", "end": 9}
    videos = ["a/talk.mp4", "'=x.mp4", "C:\\old\\moved.mp4"]
    rewrite("a.csv", [row | {"video": video, "start": n} for n, video in enumerate(videos)])
    assert read("a/talk.mp4", "b/talk.mp4", "=x.mp4", "moved.mp4") == {
        "a/talk.mp4": [0],
        "=x.mp4": [1],
        "moved.mp4": [2],
    }
    with pytest.raises(JegalError, match="not among the recordings"):
        read("b/talk.mp4", "c/talk.mp4")


@pytest.mark.parametrize(
    ("cells", "problem"), [({"hand": "foot"}, "the hand 'foot'"), ({"end": 0}, "no earlier")]
)
def test_a_mistake_is_named_with_its_row(cells, problem):
    rewrite("a.csv", [{"person": "", "hand": "", "apex": "", "start": 1, "end": 2} | cells])
    with pytest.raises(JegalError, match=f"a.csv: row 2: .*{problem}"):
        read_corrections({"a": Location.of("a.csv")}, {"a": Source(name="a")}, None)


@pytest.mark.parametrize("file", ["a.csv", "a.eaf"])
def test_a_person_who_was_given_a_name_keeps_their_gestures(file):
    seen = observed(np.stack([story(400, 0)[0], story(400, 1)[0]], axis=1))
    save_annotation(found := find_all(seen), file)
    Path(file).write_bytes(Path(file).read_bytes().replace(b"person 2", b"Anna"))
    after = given_back(seen, file).gestures
    assert sorted((each.start, each.person) for each in after) == sorted(
        (each.start, each.person.replace("person 2", "Anna")) for each in found.gestures
    )
    assert all(each.size for each in after)
