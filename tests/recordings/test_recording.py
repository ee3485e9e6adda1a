import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.media.audio import write_wav
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.sources import one_source
from jegal.recordings.speakers import find_speakers, main_person
from jegal.recordings.speech import note_once
from jegal.recordings.synthetic import monologue, new_speaker
from jegal.recordings.tracks import Chunk, PersonTrack
from jegal.tracking import tracker
from jegal.tracking.reidentification import Reidentifier
from tests.media.recordings import flat, write
from tests.tracking.puppets import GREEN, RED, ColourNetworks, film, puppet_frame, track_at


@pytest.fixture
def networks(monkeypatch):
    stand_in = ColourNetworks(hands=True)
    monkeypatch.setattr(tracker, "Networks", lambda hands: stand_in)
    monkeypatch.setattr(tracker, "SEGMENT_FRAMES", 60)
    monkeypatch.setattr("jegal.recordings.recording.CHUNK_FRAMES", 120)
    return stand_in


def who(chunk):
    return [(track.person, track.first, track.stop) for track in chunk.tracks]


def of_array(array, **source):
    return Recording(Source(name="the array", **source), array=array)


def standing(x, frames):
    return track_at(x, 0, frames).keypoints


def test_labels_last_across_segments_chunks_and_a_cut(networks, tmp_path):
    frames = [puppet_frame((RED, 60, 30, n), (GREEN, 190, 30, n + 1)) for n in range(100)]
    frames += [puppet_frame((GREEN, 185, 30, n), backdrop=140) for n in range(90)]
    video = film(tmp_path / "two.mp4", frames)
    early, late = Recording(one_source(video)).chunks(margin=10)
    assert (early.frames, late.frames) == (range(120), range(120, 190))
    assert who(early) == [("person 1", 0, 100), ("person 2", 0, 100), ("person 2", 100, 130)]
    assert who(late) == [("person 2", 110, 190)]
    (track,) = late.tracks
    assert len(list(track.crops(track.frames, False))) == 80
    # Margins cost no tracking.
    poses = networks.calls.pop("pose")
    tracker.PersonTracker().track(video)
    assert poses == networks.calls["pose"]


def test_someone_of_another_size_or_place_is_someone_else():
    reidentifier = Reidentifier()
    assert reidentifier.label([track_at(70, 0, 50), track_at(60, 0, 50)]) == [
        "person 2",
        "person 1",
    ]
    later = [track_at(60, 50, 80, head=48), track_at(190, 50, 80), track_at(69, 80, 90)]
    assert reidentifier.label(later) == ["person 3", "person 4", "person 2"]


def test_arrays_of_one_person_or_several(tmp_path):
    people = np.stack([standing(60, 200), standing(190, 200)], axis=1)
    people[50:55, 0] = np.nan  # a drop-out, and then a real absence
    people[80:120, 1] = 0
    np.save(tmp_path / "two.npy", people)
    found = Recording(one_source(tmp_path / "two.npy")).chunk(range(10, 500))
    assert found.frames == range(10, 200)
    assert who(found) == [("person 1", 10, 200), ("person 2", 10, 80), ("person 2", 120, 200)]
    assert found.tracks[0].hands_in_view().sum() == 185
    assert who(of_array(np.zeros((30, 7))).chunk(range(99))) == [("person 1", 0, 30)]


@pytest.mark.parametrize("seed", range(10))
def test_a_frames_track_does_not_depend_on_the_range(seed):
    rng, points = np.random.default_rng(seed), standing(60, 400)
    for first in rng.integers(0, 400, 12):
        points[first : first + rng.integers(1, 25)] = 0
    recording, part = of_array(points), range(*np.sort(rng.choice(400, 2, replace=False)))
    whole = [track.within(part) for track in recording.chunk(range(400)).tracks]
    assert [track.frames for track in recording.chunk(part).tracks] == list(filter(None, whole))


@pytest.mark.parametrize(
    ("frames", "end", "ends"),
    [(123, None, [123]), (500, 4.92, [123]), (125, 4.92, [123]), (130, None, [120, 130])],
)
def test_a_short_end_joins_the_chunk_before_it(networks, frames, end, ends):
    chunks = of_array(np.ones((frames, 7)), end=end).chunks(margin=10)
    assert [chunk.frames.stop for chunk in chunks] == ends


def test_among_keypoints_the_speaker_is_whoever_is_alone_or_at_the_given_face():
    people = np.stack([standing(60, 300), standing(190, 300) * [1.2, 1.2, 1]], axis=1)
    people[:200, 1] = 0
    recording = of_array(people)
    chunk = recording.chunk(range(300))
    turns, unclear, _ = find_speakers(chunk, None, recording.source)
    assert [(track.person, frames) for track, frames in turns] == [("person 1", range(200))]
    assert [gap[:2] for gap in unclear] == [(200, 300)]
    assert [track.person for track, _ in main_person(recording, chunk)] == ["person 1", "person 2"]
    named = Source(name="", face=(60 / 256, 30 / 144), frame_size=(256, 144))
    assert [frames for _, frames in find_speakers(chunk, None, named).turns] == [range(300)]


def test_where_no_one_speaks_the_main_person_is_the_larger_one_while_there():
    filmed = [track_at(60, 0, 100, head=12), track_at(190, 30, 80, head=30)]
    tracks = [
        PersonTrack(person=str(n), first=track.first, motion=track.keypoints, video=track)
        for n, track in enumerate(filmed)
    ]
    turns = main_person(of_array(np.ones((100, 4))), Chunk(range(100), tracks))
    assert [(track.person, frames.stop) for track, frames in turns] == [
        ("0", 30),
        ("1", 80),
        ("0", 100),
    ]


def test_a_silent_sound_is_said_to_be_so_and_is_not_stored(tmp_path, cli, model_folder):
    write_wav(with_sound(tmp_path, 100, 100).with_suffix(".wav"), np.zeros(64_000, np.int16))
    assert "silent throughout" in cli("sync", model_folder, "talk.npy").err
    refused = cli("preprocess", "talk.npy", "--asr", "none", "--out", "corpus", status=2)
    assert "silent throughout" in refused.err


def with_sound(folder, frames, sound_frames):
    np.save(folder / "talk.npy", standing(60, frames))
    write_wav(folder / "talk.wav", np.ones(sound_frames * SAMPLES_PER_FRAME, np.int16))
    return folder / "talk.npy"


@pytest.mark.parametrize(("rate", "seconds"), [(15, 28), (24, 28), (30, 28), (30, 3), (60, 2)])
def test_keypoints_at_another_rate_than_their_sound_are_refused_with_it(tmp_path, rate, seconds):
    with pytest.raises(JegalError, match=f"give --fps {rate}$"):
        Recording(one_source(with_sound(tmp_path, rate * seconds, 25 * seconds)))


@pytest.mark.parametrize("longer", [-30, -1, 0, 2, 12])
def test_a_sound_that_is_a_little_longer_or_shorter_is_the_recordings_own(tmp_path, longer):
    assert Recording(one_source(with_sound(tmp_path, 700, 700 + longer))).has_audio


def test_the_sound_or_words_of_another_recording_are_refused_with_both_lengths(tmp_path):
    with pytest.raises(JegalError, match=r"6\.0 s .* 28\.0 s"):
        Recording(one_source(with_sound(tmp_path, 150, 700)))
    write(tmp_path / "talk.mp4", [(n / 25, flat(90)) for n in range(25)])
    with pytest.raises(JegalError, match=r"1\.0 s and its sound 28\.0 s"):
        Recording(one_source(tmp_path / "talk.mp4"))
    (tmp_path / "talk.wav").unlink()
    words = [{"word": "big", "start": at, "end": at + 0.5} for at in range(28)]
    (tmp_path / "talk.json").write_text(json.dumps({"segments": [{"words": words}]}))
    with pytest.raises(JegalError, match=r"6\.0 s, but its words go on to 27\.5 s"):
        Recording(one_source(tmp_path / "talk.npy")).check_transcript()


@pytest.mark.parametrize("fault", ["too long", "damaged", "two voices"])
def test_work_that_needs_no_sound_goes_on_without_a_bad_one(
    cli, tmp_path, model_folder, monkeypatch, fault
):
    rng = np.random.default_rng(0)
    talk = monologue(new_speaker(rng), rng, 100)
    np.save("talk.npy", talk.keypoints)
    write_wav(tmp_path / "talk.wav", np.tile(talk.audio, 3 if fault == "too long" else 1))
    if fault == "damaged":
        (tmp_path / "talk.wav").write_text("no sound")
    if fault == "two voices":
        refusal = Mock(side_effect=JegalError("two voices"))
        monkeypatch.setattr("jegal.recordings.recording.source_audio", refusal)
    note_once.cache_clear()
    given = "talk.npy", "--fps", 25
    assert "is not used" in cli("annotate", *given).err
    cli("track", *given, "--out", "tracked.csv")
    cli("embed", model_folder, *given, "--use", "video", "--out", "talk.npz")
    cli("index", model_folder, *given, "--no-words", "--out", "index")
    cli("sync", model_folder, *given, status=2)


def test_work_that_needs_no_sound_still_refuses_an_array_at_another_rate(cli, tmp_path):
    assert "--fps 30" in cli("annotate", with_sound(tmp_path, 90, 75), status=2).err


def test_a_rate_that_no_sound_confirms_is_said_to_be_assumed(tmp_path, caplog):
    note_once.cache_clear()
    heard = one_source(with_sound(tmp_path, 30, 30))
    for source in (heard, replace(heard, audio=None, fps=25)):
        list(Recording(source).chunks())
    assert not caplog.messages
    for _ in range(2):
        list(Recording(replace(heard, audio=None)).chunks())
    (note,) = caplog.messages
    assert "25 frames/s: give --fps" in note


def test_a_lost_point_that_is_given_a_depth_is_still_lost():
    rng = np.random.default_rng(0)
    flat_points = monologue(new_speaker(rng), rng, 50).keypoints
    spatial = flat_points * [1, -1, 0] + [0, 0, -150]
    with pytest.raises(JegalError, match="from -150 to -150"):
        Recording(Source(name="talk"), array=spatial)
    recording = Recording(Source(name="talk", coordinates="xyz"), array=spatial)
    (track,) = recording.chunk(range(50)).tracks
    np.testing.assert_array_equal(track.motion[..., 2] > 0, flat_points[..., 2] > 0)


def test_embed_says_when_it_had_to_choose_among_people(cli, model_folder):
    np.save("one.npy", standing(60, 30))
    np.save("two.npy", np.stack([standing(60, 30), standing(400, 30)], 1))
    assert "largest" not in cli("embed", model_folder, "one.npy", "--out", "one.npz").err
    assert "face_x" in cli("embed", model_folder, "two.npy", "--out", "two.npz").err
