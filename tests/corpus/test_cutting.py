"""From sources to a corpus, without Ray."""

import json
import shutil
from difflib import SequenceMatcher

import numpy as np
import pyarrow.parquet as pq
import pytest

from jegal.corpus.summary import list_tracks, summarise_corpus
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError
from jegal.media.audio import read_audio, write_wav
from jegal.settings import PreprocessSettings
from jegal.speech.transcriber import Transcriber
from tests.small import ingest, read_manifest, write_manifest


@pytest.fixture
def rows(manifest):
    return read_manifest(manifest)


def timed(path, words):
    entries = [{"word": text, "start": start, "end": end} for text, start, end in words]
    path.write_text(json.dumps({"segments": [{"words": entries}]}))
    return path


def test_a_stretch_keeps_the_files_own_times_and_values(rows, tmp_path):
    listing = write_manifest(tmp_path / "list.csv", [rows[0] | {"start": 10, "end": 20}])
    corpus = ingest(listing, tmp_path / "corpus")
    (track,), (listed,) = corpus.tracks(), list_tracks(corpus)
    data = TrackReader(corpus.root).track(track)
    assert (listed["start"], listed["end"]) == (10, 20)
    assert all(10 <= word["start"] < word["end"] <= 20 for word in listed["words"])
    np.testing.assert_array_equal(data.visual, np.load(rows[0]["keypoints"])[250:500])
    np.testing.assert_array_equal(
        data.audio, read_audio(tmp_path / rows[0]["audio"])[160_000:320_000]
    )
    assert pq.read_table(tmp_path / "corpus/tracks").num_rows == 1  # by pyarrow alone


def test_a_long_recording_is_cut_into_parts_and_rows_without_losing_a_word_or_a_frame(tmp_path):
    features = np.random.default_rng(0).normal(size=(7000, 4)).astype(np.float32)
    np.save(tmp_path / "long.npy", features)
    timed(tmp_path / "long.json", [(f"w{n}", 0.4 * n, 0.4 * n + 0.35) for n in range(700)])
    write_wav(tmp_path / "long.wav", np.full(279 * 16_000, 999, np.int16))  # ends early
    corpus = ingest(tmp_path / "long.npy", tmp_path / "corpus")
    data = [TrackReader(corpus.root).track(track) for track in corpus.tracks()]
    assert max(len(part.visual) for part in data) <= 775
    assert all(len(part.audio) == 640 * len(part.visual) for part in data)
    np.testing.assert_array_equal(np.concatenate([part.visual for part in data]), features)
    assert [word for part in data for word in part.text] == [f"w{n}" for n in range(700)]


def test_a_still_stretch_is_dropped_with_its_reason(rows, tmp_path):
    keypoints = np.load(rows[0]["keypoints"])
    keypoints[200:500] = keypoints[200]
    np.save(tmp_path / "still.npy", keypoints)
    listing = write_manifest(tmp_path / "list.csv", [rows[0] | {"keypoints": "still.npy"}])
    corpus = ingest(listing, tmp_path / "corpus")
    (dropped,) = summarise_corpus(corpus)["dropped"]
    assert "too little gesture" in dropped["reason"]
    assert (dropped["start"], dropped["end"]) == pytest.approx((8, 20), abs=1)
    assert len(corpus.tracks()) == 2


def test_odd_word_times_get_a_frame_inside_the_track(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((50, 3)))
    timed(tmp_path / "a.json", [("zero", 0.5, 0.5), ("over", 0.4, 1.2), ("late", 1.7, 2.2)])
    (track,) = ingest(tmp_path / "a.npy", tmp_path / "corpus").tracks()
    assert track.spans.tolist() == [[10, 31], [12, 15], [42, 50]]


def test_text_without_sound_is_one_whole_clip_however_short(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((4, 36)))
    listing = write_manifest(tmp_path / "list.csv", [{"features": "a.npy", "text": "a round bulb"}])
    (track,) = ingest(listing, tmp_path / "corpus").tracks()
    assert (track.timed, track.has_audio, track.spans.tolist()) == (False, False, [[0, 4]] * 3)


def test_each_bad_source_has_its_reason_and_the_rest_go_on(rows, tmp_path):
    for name in ("flat", "mute", "swahili"):
        np.save(tmp_path / f"{name}.npy", np.ones((700, 4)))
    np.save(tmp_path / "nan.npy", np.full((50, 4), np.nan))
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "broken.mp4").write_text("not a video at all")
    bad = {
        "does not exist": {"video": "absent.mp4"},
        "not a video": {"video": "broken.mp4"},
        "keypoints are numbers": {"keypoints": "flat.npy", "text": "hello"},
        "no sound and no text": {"features": "mute.npy"},
        "NaN": {"features": "nan.npy", "text": "hello"},
        "not a .npy array": {"features": "objects.npy", "text": "hello"},
        "no aligner": {"features": "swahili.npy", "audio": rows[0]["audio"], "language": "sw"},
    }
    corpus = ingest(
        write_manifest(tmp_path / "list.csv", [rows[0], *bad.values()]), tmp_path / "corpus"
    )
    reasons = [row["reason"] for row in summarise_corpus(corpus)["rejected"]]
    assert len(corpus.tracks()) == 1
    assert [sum(wanted in reason for reason in reasons) for wanted in bad] == [1] * len(bad)


def test_the_same_files_in_another_order_give_the_same_corpus(rows, tmp_path):
    rows = [row | {"split": ""} for row in rows[:5]]
    first = ingest(write_manifest(tmp_path / "a.csv", rows), tmp_path / "a")
    second = ingest(write_manifest(tmp_path / "b.csv", rows[::-1]), tmp_path / "b")
    assert first.index.equals(second.index)
    assert first.identity() == second.identity()


def test_an_edited_source_replaces_itself_and_other_origins_stay(rows, tmp_path):
    words = shutil.copy(rows[0]["transcript"], tmp_path / "words.json")
    mine = write_manifest(tmp_path / "mine.csv", [rows[0] | {"transcript": words}, rows[1]])
    ingest(mine, tmp_path / "corpus")
    ingest(write_manifest(tmp_path / "other.csv", [rows[2]]), tmp_path / "corpus")
    timed(words, [("edited", 1, 2)])
    corpus = ingest(write_manifest(mine, [rows[0] | {"transcript": words}]), tmp_path / "corpus")
    assert [track["video"] for track in list_tracks(corpus)] == [
        rows[0]["keypoints"],
        rows[2]["keypoints"],
    ]
    assert [word["text"] for word in list_tracks(corpus)[0]["words"]] == ["edited"]
    assert pq.read_table(tmp_path / "corpus/tracks").num_rows == 4  # unlisted ones are kept


def test_other_settings_and_other_folders_are_refused(manifest, corpus):
    with pytest.raises(JegalError, match=r"preprocess\.hands was True and is now False"):
        ingest(manifest, corpus.root, PreprocessSettings(hands=False))
    with pytest.raises(JegalError, match="is not a corpus"):
        ingest(manifest, manifest.parent)


def test_relabelling_keeps_the_tracks_and_changes_the_corpus(rows, tmp_path):
    before = ingest(write_manifest(tmp_path / "list.csv", rows[:1]), tmp_path / "corpus")
    relabelled = [rows[0] | {"speaker": "Ann", "split": "test"}]
    after = ingest(write_manifest(tmp_path / "list.csv", relabelled), tmp_path / "corpus")
    assert after.index["source"] == before.index["source"]
    assert [track.speaker for track in after.tracks("test")] == ["Ann"]
    assert after.identity() != before.identity()


@pytest.mark.slow
def test_speech_is_recognised_part_by_part_with_each_word_once(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("jegal.corpus.cutting.PART_FRAMES", 250)
    sound = read_audio(shared / "data/talks/oliver_1154.mp4")
    write_wav(tmp_path / "talk.wav", sound)
    np.save(tmp_path / "talk.npy", np.ones((len(sound) // 640, 2)))
    listing = write_manifest(tmp_path / "list.csv", [{"features": "talk.npy", "language": "en"}])
    settings = PreprocessSettings(asr="openai/whisper-tiny")
    tracks = list_tracks(ingest(listing, tmp_path / "corpus", settings))
    parts = [word["text"] for track in tracks for word in track["words"]]
    whole = [word.text for word in Transcriber(settings.asr).transcribe(sound, "en")[0]]
    assert len(tracks) == 3
    assert SequenceMatcher(None, parts, whole).ratio() > 0.85
