"""What preprocessing does to a corpus and to the files around it, without Ray."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from jegal.corpus.reading import Corpus
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError, StorageError
from jegal.jobs.preprocess import preprocess
from jegal.recordings import speech
from jegal.recordings.synthetic import monologue, new_speaker
from jegal.settings import PreprocessSettings
from jegal.storage import Location


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, tmp_path):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    monkeypatch.chdir(tmp_path)
    record("talks/a.npy")
    record("talks/b.npy")


def record(name, motion=None, word="big"):
    file = Path(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    motion = np.ones((100, 4)) if motion is None else motion
    np.save(file, motion)
    seconds = range(len(motion) // 25)
    words = [{"word": word, "start": second, "end": second + 0.5} for second in seconds]
    file.with_suffix(".json").write_text(json.dumps({"words": words}))


def run_preprocess(source, out="corpus", **settings):
    return preprocess(source, Location.of(out), PreprocessSettings(**settings))


def listed(text):
    Path("list.csv").write_text(text)
    return run_preprocess("list.csv")


def test_a_users_files_in_the_staging_folder_stay():
    run_preprocess("talks")
    record("corpus/staging/mine.npy")
    record(f"corpus/staging/{'0' * 20}/spent.npy")
    run_preprocess("corpus/staging/mine.npy")
    assert {file.name for file in Path("corpus/staging").rglob("*.*")} == {"mine.npy", "mine.json"}


def test_a_folder_with_another_programs_corpus_json_is_left_as_it_was():
    Path("talks/corpus.json").write_text("{}")
    before = set(Path("talks").iterdir())
    with pytest.raises(JegalError, match="not jegal's"):
        run_preprocess("talks", out="talks")
    assert set(Path("talks").iterdir()) == before


def test_a_file_is_one_recording_under_any_of_its_names():
    run_preprocess("talks")
    listed("features,start,recording\ntalks/a.npy,1,\n./talks/a.npy,2,\ntalks/b.npy,1,r2\n")
    tracks = Corpus("corpus").tracks()
    assert len(tracks) == 5
    assert {(Path(track.video).name, track.labels["recording"]) for track in tracks} == {
        ("a.npy", "./talks/a.npy"),
        ("b.npy", "r2"),
    }


def test_lost_labels_and_unlisted_sources_are_pointed_out_and_an_edit_is_not(caplog):
    both = "features,split\ntalks/a.npy,test\ntalks/b.npy,train\n"
    listed(both)
    record("talks/a.npy", word="edited")
    listed(both)
    warnings = [entry.message for entry in caplog.records if entry.levelname == "WARNING"]
    assert all("give --fps" in warning for warning in warnings)  # these arrays have no sound
    listed("features,split\ntalks/a.npy,test\n")
    assert "no longer lists: 1 of its sources, such as talks/b.npy" in caplog.text
    run_preprocess("talks")
    assert len(Corpus("corpus").rows("test")) == 1  # a folder takes no label away
    Path("other.csv").write_text("features\ntalks/a.npy\n")
    run_preprocess("other.csv")
    assert "gives 1 of its sources fewer labels" in caplog.text


def test_a_tier_that_cannot_be_chosen_is_pointed_out(caplog):
    listed("features,speaker,tier\ntalks/a.npy,Ann,A\ntalks/a.npy,Bo,B\n")
    assert "whatever `tier` says" in caplog.text


def test_stretches_share_one_reading_of_their_transcript_until_it_changes(monkeypatch):
    reads, read = [], speech.read_transcript
    monkeypatch.setattr(speech, "read_transcript", lambda *a: reads.append(a) or read(*a))
    stretches = "features,start\ntalks/a.npy,0\ntalks/a.npy,1\ntalks/a.npy,2\n"
    listed(stretches)
    assert len(reads) == 1
    record("talks/a.npy", word="edited")
    listed(stretches)
    assert {words[0]["text"] for words in Corpus("corpus").index["words"].to_pylist()} == {"edited"}


def test_a_corpus_made_again_with_other_settings_is_read_afresh():
    rng = np.random.default_rng(0)
    keypoints = monologue(new_speaker(rng), rng, 500).keypoints
    keypoints[100:400] = keypoints[100]
    record("still.npy", keypoints)
    lengths = []
    for settings in ({}, {"min_activity": 0}):
        shutil.rmtree("corpus", ignore_errors=True)
        run_preprocess("still.npy", **settings)
        track = Corpus("corpus").tracks()[0]
        lengths.append(len(TrackReader(Location.of("corpus")).track(track).visual))
    assert lengths[0] < lengths[1] == 500


def test_a_folder_of_tracks_that_cannot_be_written_rejects_no_source(monkeypatch):
    def refuse(path):  # the tests may run as root, whom no mode keeps out
        if path.parent.name == "tracks":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "touch", refuse)
        with pytest.raises(StorageError, match=r"cannot write in \S+/tracks: permission is denied"):
            run_preprocess("talks")
    assert run_preprocess("talks").processed == 2


def test_a_listed_folder_is_called_a_folder():
    assert listed("video\ntalks\n").rejected[0]["reason"].endswith("talks is a folder")
