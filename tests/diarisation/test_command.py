"""`jegal speaker`, on synthetic meetings and on real clips."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pympi
import pytest

from jegal import who_speaks
from jegal.diarisation import writing
from jegal.diarisation.measuring import without_head
from jegal.diarisation.results import Speaking, Turn
from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.media.audio import read_audio
from jegal.media.clips import with_sound, write_clip
from jegal.media.video import read_frames
from jegal.recordings.tracks import PersonTrack
from jegal.storage import Location
from tests.diarisation.meetings import Meeting, by_frame, in_speech, meeting


@pytest.fixture(scope="module")
def held():
    return meeting(0, 400, 2)


def test_turns_cover_the_recording_and_say_their_evidence(cli, model_folder, held):
    quiet = np.concatenate([np.zeros(100 * 640, np.int16), held.audio[100 * 640 :]])
    file = held._replace(audio=quiet).save(Path("meeting.npy"))
    options = ("--confidence", 0.01, "--out", "a.json", "--out", "a.rttm", "--json")
    document = json.loads(cli("speaker", model_folder, file, *options).out)
    assert document == json.loads(Path("a.json").read_text())
    assert document["people"] == ["person 1", "person 2"]
    found = [Turn(**turn) for turn in document["turns"]]
    assert (found[0].start, found[-1].end) == (0, len(held.truth) / 25)
    assert all(a.end == b.start and a.speaker != b.speaker for a, b in pairwise(found))
    assert set(by_frame(found)[:90]) == {"nobody"}
    assert (by_frame(found) != "nobody")[100:][in_speech(held.truth[100:])].mean() > 0.9
    assert any(turn.confidence for turn in found)
    assert all((turn.evidence == "gestures") == (turn.confidence is not None) for turn in found)
    assert who_speaks(model_folder, file, confidence=0.01).turns == found


def test_evidence_of_gestures_reads_no_point_of_the_head(cli, corpus, held):
    from jegal.training.build import build_sync_model
    from tests.syncing import sync_settings

    build_sync_model(model := Path("model"), corpus, sync_settings(), None, {})
    description = json.loads((model / "model.json").read_text())
    description["inputs"]["layout"] = list(MEDIAPIPE)  # the corpus's speakers have no heads
    (model / "model.json").write_text(json.dumps(description))
    scrambled = held.keypoints.copy()
    head = scrambled[:, :, skeleton.HEAD]
    head[:] = np.random.default_rng(0).random(head.shape) * (500, 500, 1)
    files = held.save(Path("a.npy")), held._replace(keypoints=scrambled).save(Path("b.npy"))

    def turns(evidence):
        options = "--evidence", evidence, "--confidence", 0.01, "--json"
        document = json.loads(cli("speaker", model, *files, *options).out)
        return [recording["turns"] for recording in document["recordings"]]

    plain, changed = turns("gestures")
    assert plain == changed
    assert any(turn["confidence"] for turn in plain)
    assert len(set(map(str, turns("all")))) == 2
    found = who_speaks(model, scrambled, "a.wav", evidence="gestures", confidence=0.01)
    assert [turn._asdict() for turn in found.turns] == plain


def test_without_the_head_a_crop_s_mask_is_steady_and_unnamed_values_are_refused(held):
    track = PersonTrack(
        person="", first=0, motion=held.keypoints[:, 0], layout=MEDIAPIPE, crops=lambda *a: a
    )
    assert without_head(track, "a").crops(range(3), False) == (range(3), True)
    with pytest.raises(JegalError, match="have no names"):
        without_head(replace(track, layout=None), "a")


def test_a_folder_gives_each_recording_s_turns_and_names_the_rest(cli, model_folder, held):
    Path("in").mkdir()
    files = held.save(Path("in/a b.npy")), meeting(1, 100, 2).save(Path("in/c.npy"))
    np.save("in/mute.npy", held.keypoints)
    outs = ("--out", "all.json", "--out", "all.rttm", "--out", "{name}.eaf", "--out", "{name}.json")
    printed = cli("speaker", model_folder, "in", *outs, "--json")
    document = json.loads(printed.out)
    assert document == json.loads(Path("all.json").read_text())
    alone = [json.loads(cli("speaker", model_folder, file, "--json").out) for file in files]
    assert document["recordings"] == alone
    assert json.loads(Path("c.json").read_text()) == alone[1]
    assert [row["video"] for row in document["rejected"]] == ["mute.npy"]
    assert "has no sound" in printed.err
    assert len(list(Path().glob("*.eaf"))) == 2
    assert {line.split()[1] for line in Path("all.rttm").read_text().splitlines()} == {"a_b", "c"}
    assert "{name}" in cli("speaker", model_folder, "in", "--out", "all.eaf", status=2).err
    assert (
        "one recording" in cli("speaker", model_folder, "in", "--audio", "in/c.wav", status=2).err
    )


def test_a_manifest_s_stretch_keeps_the_file_s_times(cli, model_folder, held):
    held.save(Path("a.npy"))
    Path("list.csv").write_text("keypoints,audio,start,end\na.npy,a.wav,4,10\n")
    printed = cli("speaker", model_folder, "list.csv", "--out", "turns.json", "--json").out
    assert json.loads(printed) == json.loads(Path("turns.json").read_text())
    (recording,) = json.loads(printed)["recordings"]
    assert (recording["turns"][0]["start"], recording["turns"][-1]["end"]) == (4, 10)


def test_speech_without_hands_in_view_is_unknown(model_folder, held, tmp_path):
    keypoints = held.keypoints.copy()
    keypoints[:, 0] = keypoints[:, 1, skeleton.WRISTS] = 0
    found = who_speaks(model_folder, held._replace(keypoints=keypoints).save(tmp_path / "a.npy"))
    assert found.people == ["person 2"]
    assert {turn.speaker for turn in found.turns} - {"nobody"} == {"unknown"}


def test_a_voice_is_heard_when_the_recording_starts_in_the_middle_of_it(model_folder, tmp_path):
    whole = meeting(12, 2300, 2)
    keypoints = whole.keypoints[2000:2300].copy()
    keypoints[2:] = 0  # a file with nobody in any frame is refused
    part = Meeting(keypoints, whole.audio[2000 * 640 : 2300 * 640], whole.truth[2000:2300])
    said = by_frame(who_speaks(model_folder, part.save(tmp_path / "a.npy")).turns)
    assert (said == "unknown")[in_speech(part.truth)].mean() > 0.9


def test_elan_and_rttm_read_back_with_the_same_times(tmp_path):
    from pyannote.database.util import load_rttm

    spoken = [(0.04, 3.2, "person 1", 0.9), (3.2, 4, "unknown", None), (5, 3600.44, "person 1", 1)]
    found = sorted(Turn(*turn) for turn in [*spoken, (4, 5, "nobody", None)])
    speaking, folder = Speaking(found, ["person 1", "person 2"], []), Location.of(tmp_path)
    writing.write_tiers(folder / "a.eaf", speaking, [folder / "<b> & c.mp4"])
    read = pympi.Eaf(str(tmp_path / "a.eaf"))
    assert {tier: read.get_annotation_data_for_tier(tier) for tier in read.get_tier_names()} == {
        "person 1 speech": [(40, 3200, "person 1"), (5000, 3600440, "person 1")],
        "person 2 speech": [],
        "unknown speech": [(3200, 4000, "unknown")],
    }
    assert read.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "./<b> & c.mp4"
    writing.write_rttm(folder / "a.rttm", {"my talk\n2": speaking})
    segments = load_rttm(tmp_path / "a.rttm")["my_talk_2"].itertracks(yield_label=True)
    assert [(round(s.start, 3), round(s.end, 3), label) for s, _, label in segments] == [
        (start, end, speaker.replace(" ", "_")) for start, end, speaker, _ in spoken
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("absent.mp4",), "does not exist"),
        (("mute.npy",), "has no sound"),
        (("a.wav",), "has sound but no video"),
        (("a.npy", "--out", "a.txt"), "must end in .rttm"),
        (("a.npy", "--out", "a.mp4"), "no pictures"),
        (("a.npy", "--out", "a.eaf"), "call it a.speaker.eaf"),
        (("a.npy", "--out", "folder.rttm"), "folder.rttm is a folder"),
        (("a.npy", "--out", "a.json"), "is the name of a transcript"),
        (("a.npy", "--confidence", "70"), "between 0 and 1"),
    ],
)
def test_a_mistake_is_named(cli, model_folder, held, arguments, cause):
    held.save(Path("a.npy"))
    np.save("mute.npy", held.keypoints)
    pympi.Eaf().to_file("a.eaf")
    Path("folder.rttm").mkdir()
    assert cause in cli("speaker", model_folder, *arguments, status=2).err


def test_the_video_is_never_overwritten_and_comes_after_the_turns(cli, model_folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_clip(Path("a.mp4"), with_sound([np.zeros((16, 16, 3), np.uint8)], None))
    assert "overwrite" in cli("speaker", model_folder, "a.mp4", "--out", "a.mp4", status=2).err
    silence = Speaking([Turn(0, 0.04, "nobody", None)], [], [])
    monkeypatch.setattr("jegal.diarisation.turns.find_turns", lambda *_: silence)
    monkeypatch.setattr(writing, "write_video", interrupt)
    cli("speaker", model_folder, "a.mp4", "--out", "b.mp4", "--out", "b.json", status=130)
    assert Path("b.json").exists()


@pytest.mark.slow
def test_the_demo_model_names_the_speaker(demo_model, tmp_path):
    held = meeting(400, 7500, 3)
    said = by_frame(who_speaks(demo_model, held.save(tmp_path / "a.npy")).turns)
    assert (said == held.truth)[in_speech(held.truth)].mean() >= 0.85


@pytest.mark.slow
def test_gestsync_by_itself_tells_the_speaker_too(sync_model_folder, tmp_path):
    held = meeting(401, 3000, 2)
    said = by_frame(who_speaks(sync_model_folder, held.save(tmp_path / "a.npy")).turns)
    named = in_speech(held.truth) & np.char.startswith(said, "person")
    assert named.sum() > in_speech(held.truth).sum() / 3
    assert (said == held.truth)[named].mean() > 0.8


@pytest.mark.slow
def test_the_video_hides_faces_that_are_in_view_for_one_frame(cli, model_folder, shared):
    from jegal.tracking.networks import Networks
    from jegal.tracking.tflite import Region

    source = shared / "data/videos/two_people_c.mp4"
    frames = [frame[::2, ::2].copy() for frame in read_frames(source, 60, 77)]
    frames[:16] = [np.full_like(frames[0], 90)] * 16
    write_clip(Path("brief.mp4"), with_sound([*frames, *frames[:3]], read_audio(source, 60, 80)))
    networks, view = Networks(hands=False), Region.upright((320, 180), 640)
    for options, faces in (((), 0), (("--show-faces",), 2)):
        cli("speaker", model_folder, "brief.mp4", "--out", "out.mp4", *options)
        written = list(read_frames(Path("out.mp4")))
        assert len(written) == 20
        assert len(networks.find_faces(written[16], view)) == faces
        assert written[16].mean() > 0.8 * frames[16].mean()
    assert read_audio(Path("out.mp4")).std() > 100


@pytest.mark.slow
def test_a_real_speaker_s_jaw_names_them_whatever_the_model(model_folder, shared, tmp_path):
    source = shared / "data/videos/two_people_a.mp4"
    frames = (frame[::2, ::2].copy() for frame in read_frames(source, 200, 325))
    write_clip(file := tmp_path / "guest.mp4", with_sound(frames, read_audio(source, 200, 325)))
    found = who_speaks(model_folder, file)
    (host,) = {place.person for place in found.places if place.heads[0, 0] > 320}  # on the right
    assert (by_frame(found.turns) == host).mean() > 0.8
    assert {(t.speaker, t.evidence) for t in found.turns if t.confidence} == {(host, "jaw")}
