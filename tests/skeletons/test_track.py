import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jegal.corpus.identity import identify
from jegal.keypoints import skeleton
from jegal.keypoints.writing import write_keypoint_array, write_keypoint_table
from jegal.media.audio import read_audio
from jegal.media.clips import with_sound, write_clip
from jegal.media.video import read_frames
from jegal.recordings.options import with_options
from jegal.recordings.recording import Recording
from jegal.recordings.sources import list_sources, one_source
from jegal.recordings.speakers import find_speakers, main_person
from jegal.recordings.speech import given_transcript
from jegal.skeletons.spool import spooled
from jegal.tracking import face_masks, tracker
from tests.keypoints.bodies import WIDTH, at_rate, bvh, table, write_openpose
from tests.tracking.puppets import BLUE, GREEN, RED, ColourNetworks, puppet_frame


@pytest.fixture
def talk(cli, monkeypatch):
    """Nobody; two puppets; a cut after which one stays in place; a cut to a third; nobody."""
    for module in (tracker, face_masks):
        monkeypatch.setattr(module, "Networks", ColourNetworks)
    frames = [
        *[puppet_frame()] * 12,
        *(puppet_frame((RED, 60 + n // 8, 30, n), (GREEN, 190, 30, n)) for n in range(40)),
        *(puppet_frame((RED, 64, 30, n), backdrop=150) for n in range(40)),
        *(puppet_frame((BLUE, 128, 100, n), backdrop=20) for n in range(40)),
        *[puppet_frame(backdrop=120)] * 20,
    ]
    tone = (8000 * np.sin(np.arange(len(frames) * 640) / 8)).astype(np.int16)
    write_clip(Path("talk.mp4"), with_sound(frames, tone), crf=10)
    return "talk.mp4"


def tracks_of(path, **options):
    (source,) = with_options([one_source(path)], options)
    chunk = Recording(source).chunk(range(10**6))
    return chunk.frames, sorted(chunk.tracks, key=lambda track: (track.first, track.person))


def assert_same_tracks(copy, original, **options):
    (frames, expected), (length, read) = tracks_of(original, **options), tracks_of(copy)
    assert length == frames
    assert [(t.person, t.frames) for t in read] == [(t.person, t.frames) for t in expected]
    for one, other in zip(read, expected, strict=True):
        np.testing.assert_array_equal(one.motion[..., 2], other.motion[..., 2])
        found = other.motion[..., 2] > 0
        np.testing.assert_array_equal(one.motion[found], other.motion[found])
    return expected


@pytest.mark.parametrize("out", ["talk.csv", "talk.npy"])
def test_a_videos_people_gaps_and_cuts_are_read_back(cli, talk, out, monkeypatch):
    monkeypatch.setattr("jegal.recordings.recording.CHUNK_FRAMES", 46)
    people = json.loads(cli("track", talk, "--out", out, "--json").out)["people"]
    tracks = assert_same_tracks(out, talk)
    assert [track.person for track in tracks] == ["person 1", "person 2", "person 1", "person 3"]
    assert tracks[0].stop == tracks[2].first  # a cut that the keypoints alone do not show
    assert [(p["tracks"], p["left_hand"], p["right_hand"]) for p in people] == [
        (2, 1, 1),
        (1, 1, 1),
        (1, 0, 0),
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("out", ["copy.csv", "copy.npy"])
def test_keypoints_with_drop_outs_and_jumps_are_read_back(cli, out, seed, monkeypatch):
    monkeypatch.setattr("jegal.recordings.recording.CHUNK_FRAMES", 37)
    rng = np.random.default_rng(seed)
    people = np.stack(
        [at_rate(30, 8, seed + n) + np.float32([3 * WIDTH * n, 0, 0]) for n in range(3)], 1
    )
    people[rng.integers(50, 200) :, :, :, 1] += 2 * WIDTH
    people[rng.random(people.shape[:3]) < 0.05] = 0
    for first in rng.integers(0, 230, 9):
        people[first : first + rng.integers(1, 30), rng.integers(3)] = 0
    people[:20, 0] = 0
    np.save("talk.npy", people)
    cli("track", "talk.npy", "--fps", 30, "--out", out)
    assert len(assert_same_tracks(out, "talk.npy", fps=30)) > 6


def test_other_keypoint_files_convert_and_then_need_no_options(cli):
    Path("rig.bvh").write_text(bvh(frames=40))
    write_openpose(Path("frames"), [[body] for body in at_rate(30, 1)])
    small = at_rate(25, 1) / [2000, 2000, 1]
    Path("small.csv").write_text(table(np.arange(25) / 25, small))
    for name, options in [
        ("rig.bvh", {}),
        ("frames", {"fps": 30}),
        ("small.csv", {"frame_size": "1x1"}),
    ]:
        typed = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        cli("track", name, *typed, "--out", "out/{name}.csv")
        assert_same_tracks(f"out/{Path(name).stem}.csv", name, **options)


def test_more_people_than_columns_keep_their_labels(cli):
    times = np.arange(200) / 25
    rows = pd.read_csv(io.StringIO(table(times, at_rate(25, 8))))
    number = 40 - np.arange(200) // 5
    rows.assign(person=[f"person {n}" for n in number], person_track=number).to_csv("many.csv")
    cli("track", "many.csv", "--out", "out/copy.csv", "--out", "out/copy.npy")
    for copy in ("out/copy.csv", "out/copy.npy"):
        tracks = assert_same_tracks(copy, "many.csv")
        assert [track.person for track in tracks] == [f"person {n}" for n in range(40, 0, -1)]
    assert np.load("out/copy.npy").shape == (200, 75, 3)


def test_a_table_saved_again_by_r_keeps_its_tracks(cli, talk):
    cli("track", talk, "--out", "talk.csv")
    rows = pd.read_csv("talk.csv").sort_values(["person", "time"])
    assert not rows.filter(like="mouth").size
    rows.to_csv("again.csv", sep=";", decimal=",", na_rep="NA")
    assert_same_tracks("again.csv", "talk.csv")


def test_a_stretch_keeps_the_recordings_clock(cli, talk):
    outs = ["--out=out/part.csv", "--out=out/part.npy", "--out=out/part.mp4"]
    cli("track", talk, "--start", 2.4, "--end", 3.2, *outs)
    whole = tracks_of(talk)[1][2]
    for copy in ("out/part.csv", "out/part.npy"):
        (track,) = tracks_of(copy)[1]
        assert track.frames == range(60, 80)
        np.testing.assert_array_equal(
            track.motion[:, :25], whole.motion[whole.rows(track.frames), :25]
        )
    assert len(list(read_frames(Path("out/part.mp4")))) == 20


def test_a_model_gives_the_table_the_videos_vectors(cli, talk, model_folder):
    import jegal

    (found, *_) = jegal.track(talk, ["out/talk.csv", "out/talk.npy"]).people
    assert (found.person, found.tracks) == ("person 1", 2)
    model = jegal.load(str(model_folder))
    expected = model.embed(video=talk, use="video").gesture
    for copy in ("out/talk.csv", "out/talk.npy"):
        np.testing.assert_array_equal(model.embed(video=copy).gesture, expected)


@pytest.mark.parametrize("out", ["out/two.csv", "out/two.npy"])
def test_who_speaks_is_saved_with_the_keypoints(cli, talk, out):
    Path("list.csv").write_text("video,face_x,face_y\ntalk.mp4,0.74,0.2\n")
    cli("track", "list.csv", "--out", out)
    turns = []
    for source in (*list_sources("list.csv"), one_source(out)):
        chunk = (recording := Recording(source)).chunk(range(152))
        both = find_speakers(chunk, None, source).turns, main_person(recording, chunk)
        turns.append([[(track.person, frames) for track, frames in each] for each in both])
    assert turns[0][0][0] == ("person 2", range(12, 52))
    assert turns[0] == turns[1]


def test_the_video_has_skeletons_and_sound_and_hides_faces_unless_asked(cli, talk):
    cli("track", talk, "--out", "out/hidden.mp4")
    cli("track", talk, "--out", "out/shown.mp4", "--show-faces")
    hidden, shown = (np.stack(list(read_frames(Path(f"out/{n}.mp4")))) for n in ("hidden", "shown"))
    assert len(hidden) == len(shown) == 152
    lower_face = np.s_[12:52, 35:41, 180:200]
    assert hidden[lower_face].mean() < 10 < 80 < shown[lower_face].mean()
    shoulders = hidden[30, 52:57, 180:200].astype(int)
    assert (shoulders[..., 1] - shoulders[..., 0]).max() > 60
    assert read_audio(Path("out/hidden.mp4")).std() > 4000


def test_keypoints_are_drawn_on_a_plain_ground(cli):
    np.save("talk.npy", at_rate(25, 0.4) / [200, 200, 1] + [5, 0, 0])
    cli("track", "talk.npy", "--out", "talk.track.mp4")
    frames = list(read_frames(Path("talk.track.mp4")))
    assert len(frames) == 10
    assert all(500 < (frame[..., 1] > 150).sum() < 20_000 for frame in frames)
    assert [source.name for source in list_sources(".")] == ["talk.npy"]


def test_what_is_written_beside_a_video_is_no_transcript_and_no_recording(cli, talk, caplog):
    before = identify(list_sources(".")[0])
    for _ in range(2):
        cli("track", ".", "--out={name}.csv", "--out={name}.npy", "--out={name}.track.mp4")
    (source,) = list_sources(".")
    assert given_transcript(source) is None
    assert identify(source) == before
    assert not list(Path().glob("*.bak"))
    assert not caplog.records
    Path("talk.txt").write_text("some words")
    assert given_transcript(list_sources(".")[0]).cues[0].text == "some words"


def test_mistakes_are_refused_and_lose_nothing(cli, talk):
    Path("talk.csv").write_text(words := "word,start,end\nhello,0.1,0.5\n")
    np.save("body.npy", at_rate(25, 1))
    np.save("features.npy", np.ones((30, 8)))
    for arguments, message in [
        ([talk, "--out", "talk.csv"], "talk.track.csv"),
        ([talk, "--out", talk], "which is an input"),
        ([talk, "--out", "talk.xlsx"], ".csv, .npy or .mp4"),
        ([talk, "body.npy", "--out", "all.csv"], "{name}"),
        ([talk, "--end", 0.3, "--out", "none.csv"], "no person"),
        (["features.npy", "--out", "none.csv"], "holds features"),
    ]:
        assert message in cli("track", *arguments, status=2).err
    assert Path("talk.csv").read_text() == words
    assert not Path("none.csv").exists()
    done = json.loads(cli("track", "features.npy", "body.npy", "--out=o/{name}.npy", "--json").out)
    assert [row["video"] for row in done["rejected"]] == ["features.npy"]
    Path("cut.npy").write_bytes(Path("o/body.npy").read_bytes()[:-3])
    assert "damaged" in cli("track", "cut.npy", status=2).err


def test_memory_does_not_grow_with_the_recording(tmp_path, monkeypatch):
    monkeypatch.setattr("jegal.recordings.recording.CHUNK_FRAMES", 250)
    peaks = []
    for seconds in (30, 180):
        np.save(tmp_path / f"{seconds}.npy", at_rate(25, seconds))
        recording = Recording(one_source(tmp_path / f"{seconds}.npy"))
        tracemalloc.start()
        with spooled(recording) as spool:
            write_keypoint_table(tmp_path / "out.csv", spool.blocks(), spool.labels())
            write_keypoint_array(
                tmp_path / "out.npy", spool.blocks(), spool.spans, spool.turns, seconds * 25
            )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    size = 150 * 25 * skeleton.POINTS * 12  # of the keypoints that the longer one adds
    assert peaks[1] - peaks[0] < size / 4
