"""`jegal annotate --labels`, on synthetic people."""

import json
from pathlib import Path

import numpy as np
import pytest

import jegal
from jegal.annotation import learning
from jegal.annotation.units import CONTEXT_FRAMES
from jegal.metrics.agreement import flags_of, kappa
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.textgrid import write_textgrid
from tests.annotation.movers import lift, resting, story, waving

LABELS = "--labels=coded/{name}.csv"


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")


def record(name, seed, frames=2000):
    """The spans of a lab that starts each gesture 0.4 s late, and ends it 0.8 s late."""
    points, planted = story(frames, seed)
    np.save(f"{name}.npy", points)
    return [((first + 10) / 25, (stop + 20) / 25, "wave") for first, stop, _ in planted]


def label(name, rows):
    Path("coded").mkdir(exist_ok=True)
    lines = ["start,end,label", *(",".join(map(str, row)) for row in rows)]
    Path(f"coded/{name}.csv").write_text("\n".join(lines))


def run(cli, *arguments):
    result = json.loads(cli("annotate", *arguments, "--json").out)
    return result["gestures"], result["learning"]


def spans(gestures):
    return [(row["start"], row["end"], row["label"]) for row in gestures]


def agree(truth, found):
    one, other = (
        flags_of([range(round(25 * start), round(25 * end)) for start, end, _ in each], 2000)
        for each in (truth, found)
    )
    return kappa(one, other)


def test_a_convention_carries_over_to_a_recording_without_labels(cli):
    own, other = record("a", 0), record("b", 1)
    label("a", own)
    gestures, report = run(cli, "b.npy", "a.npy", LABELS)
    assert spans(row for row in gestures if row["video"] == "a.npy") == own
    assert agree(other, spans(row for row in gestures if row["video"] == "b.npy")) > 0.9
    scores = report["held_out"]
    assert report["used"] == "learned"
    assert scores["learned"]["kappa"] > 0.9 > 0.7 > scores["rules"]["kappa"]
    assert abs(scores["chance"]["kappa"]) < 0.2
    assert scores["learned"]["boundary_error"] < 0.1 < scores["rules"]["boundary_error"]
    assert run(cli, "b.npy", "a.npy", LABELS) == (gestures, report)


def test_the_time_that_was_not_annotated_is_predicted_and_not_taken_for_rest(cli):
    truth = record("a", 0, 4000)
    own = truth[:8] + truth[16:22]
    label("a", own)
    gestures, report = run(cli, "a.npy", LABELS)
    assert report["annotated"][0]["spans"] == [[0, own[7][1]], [own[8][0], own[-1][1]]]
    assert [span for span in spans(gestures) if span[2]] == own
    assert [row["start"] for row in gestures] == pytest.approx([t[0] for t in truth], abs=0.2)


def test_labelled_rest_is_annotated_even_where_the_hands_move(cli):
    truth = record("a", 0)
    label("a", [truth[0], (truth[0][1], 40, "rest"), (40, 45, "not visible")])
    gestures, report = run(cli, "a.npy", LABELS)
    assert report["annotated"][0]["spans"] == [[truth[0][0], 40]]
    assert spans(row for row in gestures if row["start"] < 40) == truth[:1]
    assert len(gestures) > 5


def test_someone_whom_the_tier_does_not_follow_is_not_taken_to_rest(cli):
    own = record("a", 0)
    other, planted = story(2000, 1)
    np.save("a.npy", np.stack([np.load("a.npy"), other + other[..., 2:] * [500, 0, 0]], axis=1))
    label("a", own)
    gestures, report = run(cli, "a.npy", LABELS)
    assert report["annotated"][0]["people"] == ["person 1"]
    assert spans(row for row in gestures if row["person"] == "person 1") == own
    assert sum(row["person"] == "person 2" for row in gestures) == len(planted)


def test_phases_become_gestures_with_the_persons_own_strokes(cli):
    points = resting(200)
    lift(points, 50, waving(5))
    np.save("a.npy", points)
    edges = [2, 2.5, 3, 3.4, 3.7, 4.6, 5.2]
    names = ["preparation", "stroke", "hold", "preparation", "stroke", "retraction"]
    label("a", zip(edges[:-1], edges[1:], names, strict=True))
    gestures, _ = run(cli, "a.npy", LABELS)
    times = [
        [row[key] for key in ("start", "stroke_start", "stroke_end", "end")] for row in gestures
    ]
    assert times == [[2, 2.5, 3, 3.4], [3.4, 3.7, 4.6, 5.2]]
    assert all(row["stroke_start"] <= row["apex"] <= row["stroke_end"] for row in gestures)
    assert gestures[0]["label"] == "preparation, stroke, hold"


@pytest.mark.parametrize("rows", [[], [(0, 3, "rest")], [(2, 3, "wave")], [(900, 901, "wave")]])
def test_too_few_labels_leave_the_rules_in_use(cli, rows):
    truth = record("a", 0)
    label("a", rows)
    done = cli("annotate", "a.npy", LABELS, "--out", "found.json")
    assert "too little to learn from" in " ".join(done.err.split())
    assert len(json.loads(Path("found.json").read_text())["gestures"]) >= len(truth) - 1


def test_labels_that_do_not_follow_the_movement_teach_nothing(cli):
    record("a", 0)
    label("a", record("b", 5))
    gestures, report = run(cli, "a.npy", "b.npy", LABELS)
    assert report["used"] == "rules"
    assert report["held_out"]["learned"]["kappa"] < 0.2
    by_rules = json.loads(cli("annotate", "b.npy", "--json").out)["gestures"]
    assert [row for row in gestures if row["video"] == "b.npy"] == by_rules


def test_no_frame_near_a_held_out_block_is_learned_from(cli, monkeypatch):
    label("a", record("a", 0))
    learned, distances = [], []

    class Spy(learning.Classifier):
        def probabilities(self, features, rows):
            distances.append(np.abs(learned[-1][:, None] - [rows[0], rows[-1]]).min())
            return super().probabilities(features, rows)

    def fit(stretches, usable, real=learning._fit):
        learned.append(stretches[0].rows.start + np.flatnonzero(usable[0]))
        return real(stretches, usable)

    monkeypatch.setattr(learning, "Classifier", Spy)
    monkeypatch.setattr(learning, "_fit", fit)
    run(cli, "a.npy", LABELS)
    assert distances[:5] == [CONTEXT_FRAMES + 1] * 5


@pytest.mark.parametrize("kind", ["eaf", "TextGrid"])
def test_a_tier_and_its_values_are_chosen_as_for_intervals(cli, kind):
    truth = record("a", 0, 600)
    tiers = {"hands": [truth[0], (*truth[1][:2], "scratch"), truth[2]], "notes": [(0, 1, "hi")]}
    file = Location.of(f"a.coded.{kind}")
    write_elan(file, tiers, [], None) if kind == "eaf" else write_textgrid(file, tiers)
    options = [f"--labels={file}", "--label-tier=hands", "--label-value=wave"]
    gestures, _ = run(cli, "a.npy", *options)
    assert spans(row for row in gestures if row["start"] < truth[2][1]) == [truth[0], truth[2]]


@pytest.mark.parametrize("kind", ["csv", "eaf"])
def test_jegals_own_file_comes_back_as_labels(cli, kind):
    record("a", 0)
    first = json.loads(cli("annotate", "a.npy", f"--out=found.{kind}", "--json").out)["gestures"]
    gestures, report = run(cli, "a.npy", f"--labels=found.{kind}")
    assert gestures == first
    assert (report["used"], report["held_out"]["rules"]["kappa"]) == ("rules", 1)
    in_python = jegal.annotate("a.npy", labels=f"found.{kind}")
    assert in_python.gestures == jegal.annotate("a.npy").gestures


def test_mistakes_are_refused_before_the_work(cli):
    label("a", record("a", 0, 300))
    record("b", 1, 300)
    for options, problem in [
        (["--labels=elsewhere/{name}.csv"], "no file that exists"),
        (["--labels=coded/a.csv"], "{name}"),
        ([LABELS, "--intervals=coded/{name}.csv"], "either"),
    ]:
        assert problem in cli("annotate", "a.npy", "b.npy", *options, status=2).err
    before = Path("coded/a.csv").read_text()
    cli("annotate", "a.npy", LABELS, "--out=coded/{name}.csv", status=2)
    assert Path("coded/a.csv").read_text() == before
