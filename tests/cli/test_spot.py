import csv
import json
import shutil
from pathlib import Path

import pytest
from praatio.textgrid import openTextgrid
from pympi.Elan import Eaf

from jegal.media.audio import read_audio
from jegal.media.video import read_frames
from jegal.transcripts.word import Word
from tests.spotting.conversations import conversation

ODD = ["<script>alert(1)</script>", "=1+1", 'a"b&c', "大きい"]


@pytest.fixture
def talk(tmp_path):
    made = conversation(0, 125)
    made.words[:4] = [Word(text, *word[1:]) for text, word in zip(ODD, made.words, strict=False)]
    return made.save(tmp_path / "=talk.npy").name


def test_every_format_holds_the_same_words_and_times(cli, model_folder, talk):
    outs = [f"--out=a.{kind}" for kind in ("eaf", "TextGrid", "csv", "json", "png")]
    printed = cli("spot", model_folder, talk, *outs, "--threshold=0", "--json").out
    words = json.loads(printed)["words"]
    assert [word["text"] for word in words[:4]] == ODD
    assert json.loads(Path("a.json").read_text())["words"] == words
    elan, grid = Eaf("a.eaf"), openTextgrid("a.TextGrid", False)
    for kind, start, end in (
        ("words", "start", "end"),
        ("gestures", "gesture_start", "gesture_end"),
    ):
        tiers = [name for name in elan.tiers if name.startswith(f"person 1 {kind}")]
        expected = sorted((word[start], word[end], word["text"]) for word in words if word[end])
        in_elan = [x for tier in tiers for x in elan.get_annotation_data_for_tier(tier)]
        assert sorted((a / 1000, b / 1000, text) for a, b, text in in_elan) == expected
        assert sorted(tuple(x) for tier in tiers for x in grid.getTier(tier).entries) == expected
    rows = list(csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines()))
    assert (rows[1]["video"], rows[1]["text"]) == ("'=talk.npy", "'=1+1")
    assert [float(row["score"]) for row in rows] == [word["score"] for word in words]
    assert {(row["model"], row["threshold"]) for row in rows} == {(str(model_folder), "0.0")}
    assert json.loads(Path("a.json").read_text())["model"] == str(model_folder)
    named = f"model {model_folder}, threshold 0"
    assert elan.get_annotation_data_for_tier("jegal spot")[0][2] == named
    assert grid.getTier("jegal spot").entries[0].label == named
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_hits_are_cut_as_clips_and_added_to_a_copy(cli, model_folder, talk):
    own = Eaf()
    own.add_annotation("default", 10, 20, "mine")
    own.to_file("own.eaf")
    before = Path("own.eaf").read_bytes()
    options = ["--word", ODD[0], "--clips", "clips", "--add-to", "own.eaf", "--out", "copy.eaf"]
    cli("spot", model_folder, talk, *options, "--threshold", 99)
    (clip,) = Path("clips").iterdir()
    assert clip.name == "=talk_00000.300_script-alert-1-script_cannot-tell.mp4"
    assert 20 <= len(list(read_frames(clip))) <= 30
    assert read_audio(clip).std() > 100
    assert Path("own.eaf").read_bytes() == before
    assert Eaf("copy.eaf").get_annotation_data_for_tier("default") == [(10, 20, "mine")]
    assert Eaf("copy.eaf").get_annotation_data_for_tier("person 1 words")[0][2] == ODD[0]


def test_of_many_recordings_a_bad_one_is_rejected_and_names_stay_apart(cli, model_folder, talk):
    Path("other").mkdir()
    for file in Path().glob("=talk.*"):
        shutil.copy(file, "other")
    Path("other/empty.npy").touch()
    options = ["--out", "{name}.spot.eaf", "--clips", "clips", "--threshold", 99, "--json"]
    output = cli("spot", model_folder, talk, "other", *options)
    assert [row["video"] for row in json.loads(output.out)["rejected"]] == ["empty.npy"]
    assert sorted(map(str, Path().glob("*.eaf"))) == ["=talk-2.spot.eaf", "=talk.spot.eaf"]


def test_an_outage_ends_a_batch_and_keeps_the_files_that_are_whole(
    cli, model_folder, talk, monkeypatch
):
    from jegal.errors import StorageError
    from jegal.spotting import spot

    def until_the_outage(*arguments, first=[spot.spot_source]):  # noqa: B006
        if not first:
            assert Path("each/=talk.csv").exists()  # already, or a kill would lose it
            raise StorageError("S3 cannot be reached")
        return first.pop()(*arguments)

    monkeypatch.setattr(spot, "spot_source", until_the_outage)
    outs = ["--out", "each/{name}.csv", "--out", "all.csv"]
    assert "cannot be reached" in cli("spot", model_folder, talk, talk, *outs, status=3).err
    assert len(list(Path("each").iterdir())) == 1
    assert not Path("all.csv").exists()


def test_any_fault_in_one_recording_is_reported_also_when_labels_do_not_fit(
    cli, model_folder, talk, monkeypatch
):
    from jegal.spotting import spot

    def all_but_the_first(*arguments, calls=[None, spot.spot_source]):  # noqa: B006
        return calls.pop(0)(*arguments)

    monkeypatch.setattr(spot, "spot_source", all_but_the_first)
    Path("=talk.labels.csv").write_text("start,end\n1,2\n")
    options = ["--labels", "{name}.labels.csv", "--out", "all.csv"]
    errors = cli("spot", model_folder, talk, talk, *options, status=2).err
    assert "Rejected =talk.npy: TypeError" in errors
    assert "at least 5 labels" in errors
    assert "person 1" in Path("all.csv").read_text()


def test_checking_the_outputs_takes_work_in_step_with_the_recordings(cli, monkeypatch):
    for number in range(50):
        Path(f"{number}.mp4").touch()
        Path(f"{number}.srt").touch()
    calls, resolve = [], Path.resolve
    monkeypatch.setattr(Path, "resolve", lambda path: calls.append(path) or resolve(path))
    assert "not a model" in cli("spot", "no-model", ".", "--out", "{name}.spot.eaf", status=2).err
    assert len(calls) < 10 * 50


def test_a_copy_that_cannot_be_timed_is_refused_before_the_work(cli, talk):
    own = Eaf()
    for origin in (100, 900):
        own.add_linked_file(f"file:///{origin}.mp4", mimetype="video/mp4", time_origin=origin)
    own.to_file("own.eaf")
    output = cli("spot", "no-model", talk, "--add-to", "own.eaf", "--out", "a.eaf", status=2)
    assert "own.eaf: its videos have different time offsets" in output.err


def test_random_weights_fit_their_own_verdicts_no_better_than_chance(cli, model_folder, talk):
    cli("spot", model_folder, talk, "--threshold", 0, "--out", "labels.csv")
    output = cli("spot", model_folder, talk, "--labels", "labels.csv")
    assert "F1 100.0% (chance 100.0%)" in output.err
    assert "not clearly better than chance" in output.err
    assert f"Model {model_folder}, threshold 3." in output.err
    Path("few.csv").write_text("start,end\n1,2\n")
    output = cli("spot", model_folder, talk, "--labels", "few.csv", "--out", "kept.csv", status=2)
    assert "at least 5 labels" in output.err
    assert Path("kept.csv").exists()


def test_a_tier_that_the_transcript_cannot_have_is_not_ignored_in_silence(cli, model_folder, talk):
    assert "not only those of 'Anna'" in cli("spot", model_folder, talk, "--tier", "Anna").err


def test_transcribe_ignores_the_transcript(cli, model_folder, talk):
    Path("=talk.wav").unlink()
    assert "no transcript" in cli("spot", model_folder, talk, "--transcribe", status=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.mp4"], "absent.mp4 does not exist"),
        (["--out", "a.docx"], "must end in .eaf"),
        (["--out", "=talk.TextGrid"], "call it =talk.spot.TextGrid"),
        (["=talk.npy", "--out", "a.eaf"], "put {name} in"),
        (["--add-to", "own.eaf"], "needs an --out"),
        (["--add-to", "own.eaf", "--out", "a.eaf"], "own.eaf does not exist"),
        (["--labels", "a.csv", "--out", "a.csv"], "would overwrite"),
        (["=talk.npy", "--labels", "{name}.l.csv", "--out", "=talk-2.l.csv"], "would overwrite"),
        (["--labels", "=talk.json"], "is named like the transcript"),
        (["--labels", "a.csv"], "cannot read the labels"),
        (["--labels", "a.csv", "--threshold", "1"], "leave out --threshold"),
    ],
)
def test_a_mistake_is_found_before_the_model_is_opened(cli, talk, arguments, cause):
    (line,) = cli("spot", "no-model", talk, *arguments, status=2).err.splitlines()
    assert cause in line


def test_the_labels_that_count_can_be_chosen(cli, model_folder, talk):
    Path("marks.csv").write_text("start,end,label\n1,2,stroke\n")
    output = cli(
        "spot", model_folder, talk, "--labels", "marks.csv", "--label-value", "x", status=2
    )
    assert "its labels are 'stroke'" in output.err
