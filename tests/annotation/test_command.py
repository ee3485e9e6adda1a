import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jegal
from jegal.media.audio import write_wav
from jegal.recordings import recording
from jegal.transcripts.labels import read_labels
from tests.annotation.movers import lift, resting, story, waving


def annotated(cli, *arguments):
    return json.loads(cli("annotate", *arguments, "--json").out)["gestures"]


def one_wave(name):
    points = resting(150)
    lift(points, 50, waving())
    np.save(name, points)
    return points


def test_every_format_holds_the_same_gestures(cli):
    points, planted = story(800, 0)
    np.save("talk.npy", points)
    outs = [f"--out=found.{kind}" for kind in ("csv", "json", "eaf", "TextGrid")]
    found = annotated(cli, "talk.npy", *outs)
    assert [row["hand"] for row in found] == [hand for *_, hand in planted]
    assert json.loads(Path("found.json").read_text())["gestures"] == found
    with Path("found.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["apex"]) for row in csv.DictReader(file)] == [r["apex"] for r in found]
    for file in ("found.eaf", "found.TextGrid"):
        for tier, key in [("gestures", "start"), ("strokes", "stroke_start"), ("apexes", "apex")]:
            starts = [label.start for label in read_labels(file, f"person 1 {tier}")]
            assert starts == pytest.approx([row[key] for row in found])
    cli("annotate", "talk.npy", "--add-to", "found.eaf", "--out", "more.eaf")
    assert len(read_labels("more.eaf", "person 1 gestures (2)")) == len(found)


def test_a_gesture_across_the_border_of_two_chunks_is_one(cli, monkeypatch):
    np.save("talk.npy", story(800, 1)[0])
    whole = annotated(cli, "talk.npy")
    monkeypatch.setattr(recording, "CHUNK_FRAMES", 60)
    assert annotated(cli, "talk.npy") == whole


def speak(name):
    """A voice whose pitch peaks at 200 Hz at 2.7 s, and its words."""
    time = np.arange(96_000) / 16_000
    phase = 2 * np.pi * np.cumsum(150 + 50 * np.exp(-(((time - 2.7) / 0.15) ** 2))) / 16_000
    voice = sum(np.sin(n * phase) / n for n in range(1, 12))
    write_wav(Path(f"{name}.wav"), (4000 * voice).astype(np.int16))
    Path(f"{name}.csv").write_text(
        "word,start,end\nso,0.2,0.5\nvery,2.2,2.5\nbig,2.6,3\nthen,5,5.4\n"
    )


def test_the_speakers_gesture_has_its_words_and_the_nearest_pitch_peak(cli):
    one_wave("talk.npy")
    speak("talk")
    (found,) = annotated(cli, "talk.npy", "--intervals", _tier("2.1,3.1,point"))
    assert (found["words"], found["label"], found["start"]) == ("very big", "point", 2.1)
    assert found["pitch_peak"] == pytest.approx(2.7, abs=0.05)
    assert found["pitch_hz"] == pytest.approx(200, abs=5)
    assert found["apex_lag"] == pytest.approx(found["apex"] - found["pitch_peak"])


def _tier(*rows):
    Path("mine.csv").write_text("\n".join(["start,end,label", *rows]))
    return "mine.csv"


def test_nobody_gets_words_where_it_is_unknown_who_speaks(cli):
    points = one_wave("talk.npy")
    np.save("talk.npy", np.stack([points, points + points[..., 2:] * [500, 0, 0]], axis=1))
    speak("talk")
    found = annotated(cli, "talk.npy")
    assert [(row["person"], row["words"], row["pitch_peak"]) for row in found] == [
        ("person 1", None, None),
        ("person 2", None, None),
    ]


def test_an_interval_with_no_hand_in_view_is_said_to_be_left_out(cli):
    one_wave("talk.npy")
    done = cli("annotate", "talk.npy", "--intervals", _tier("2,4,wave", "50,51,late"))
    assert "1 of the intervals" in done.err
    assert done.out.rstrip().endswith("wave")


def test_a_bad_recording_among_many_is_listed_and_the_rest_go_on(cli, monkeypatch):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    Path("in").mkdir()
    one_wave("in/a.npy")
    np.save("in/features.npy", np.ones((50, 8)))
    result = json.loads(cli("annotate", "in", "--out", "out/{name}.eaf", "--json").out)
    assert [row["video"] for row in result["gestures"]] == ["a.npy"]
    assert "holds features" in result["rejected"][0]["reason"]
    assert [file.name for file in Path("out").iterdir()] == ["a.eaf"]
    assert "{name}" in cli("annotate", "in", "--out", "all.eaf", status=2).err


def test_keypoints_are_annotated_without_torch_or_scikit_learn(tmp_path):
    one_wave(tmp_path / "talk.npy")
    script = (
        "from jegal.cli import main; import sys; main(sys.argv[1:]);"
        "print('torch' in sys.modules or 'sklearn' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "annotate", tmp_path / "talk.npy"]
    assert subprocess.check_output(command, text=True).endswith("False\n")


def test_a_real_beat(cli, shared):
    (found,) = annotated(cli, shared / "data/labelled/beats/actor_gesture.csv")
    assert (found["hand"], found["words"]) == ("left", "actor")
    assert (found["apex"], found["pitch_peak"]) == pytest.approx((1.31, 1.325), abs=0.1)


def test_python_gives_what_the_command_gives(cli):
    points = story(800, 2)[0]
    np.save("talk.npy", points)
    found = jegal.annotate("talk.npy")
    assert found.rows() == annotated(cli, "talk.npy")
    assert jegal.annotate(points).gestures == found.gestures
    (own,) = jegal.annotate(points, intervals=[("wave", 1.5, 3.25)]).gestures
    assert (own.label, own.start, own.end) == ("wave", 1.5, 3.25)
    labelled = jegal.annotate(points, labels=_tier("1.5,3.25,wave"))
    assert (labelled.gestures[0].label, labelled.gestures[-1].label) == ("wave", None)
    jegal.save_annotation(found, "found.eaf")
    assert len(read_labels("found.eaf", "person 1 gestures")) == len(found.gestures)
