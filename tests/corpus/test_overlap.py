"""What counts as trained on, on synthetic keypoints."""

import shutil
from pathlib import Path

import pytest

from jegal.corpus import format
from jegal.corpus.identity import fingerprint
from jegal.corpus.overlap import training_marks
from jegal.corpus.reading import Corpus
from jegal.recordings.source import Source
from jegal.storage import Location
from tests.small import ingest, read_manifest, write_manifest

TRAINED = {"start": 3, "end": 6}
LISTED_AGAIN = [
    ({}, True),
    ({"start": 0}, True),
    (TRAINED, True),
    ({"start": 5, "end": 9}, True),
    ({"start": 0, "end": 3}, False),
    ({"start": 6, "end": 9}, False),
    ({"start": 4, "end": 7, "face_x": 0.5, "face_y": 0.5}, True),
]


@pytest.fixture
def make(manifest, tmp_path):
    """A corpus of parts of its own copy of one recording."""
    original = Path(read_manifest(manifest)[0]["keypoints"])

    def make(name, *parts, split="test"):
        for file in original.parent.glob(f"{original.stem}.*"):
            shutil.copyfile(file, tmp_path / f"{name}{file.suffix}")
        rows = [{"keypoints": f"{name}.npy", "split": split} | part for part in parts]
        return ingest(write_manifest(tmp_path / f"{name}-list.csv", rows), tmp_path / name)

    return make


def older(corpus):
    """As it was stored when the fingerprint of a part did not name its file."""
    rows = corpus.index.to_pylist()
    for row in rows:
        row["fingerprint"] = row["fingerprint"].rpartition("/")[2]
    format.write_table(
        corpus.root / format.INDEX, corpus.index.from_pylist(rows, corpus.index.schema)
    )
    return Corpus(corpus.root)


def older_marks(corpus):
    return older(corpus).rows("train")["fingerprint"].to_pylist()


def left_out(corpus, marks):
    assert corpus.tracks("test")
    return not corpus.tracks("test", without=marks)


def same(corpus):
    return corpus


@pytest.mark.parametrize("age", [same, older])
@pytest.mark.parametrize(("part", "overlaps"), LISTED_AGAIN)
def test_any_overlap_in_time_is_left_out(make, part, overlaps, age):
    marks = training_marks(age(make("trained", TRAINED, split="train")))
    assert left_out(age(make("renamed", part)), marks) == overlaps


@pytest.mark.parametrize("marks_of", [training_marks, older_marks])
def test_every_part_of_a_file_that_was_trained_on_whole_is_left_out(make, marks_of):
    marks = marks_of(make("trained", {}, split="train"))
    assert left_out(make("renamed", *(part for part, _ in LISTED_AGAIN)), marks)


@pytest.mark.parametrize("file_is_gone", [False, True])
def test_an_older_models_stretch_is_known_from_the_corpus_that_holds_it(
    make, tmp_path, file_is_gone
):
    parts = TRAINED | {"split": "train"}, {"start": 5, "end": 9}, {"start": 0, "end": 3}
    corpus = older(make("talk", *parts))
    if file_is_gone:
        (tmp_path / "talk.npy").unlink()
    assert [track.first for track in corpus.tracks("test", without=older_marks(corpus))] == [0]


def test_the_same_stretch_is_known_between_older_and_newer_without_its_file(make, tmp_path):
    trained, held_out = make("trained", TRAINED, split="train"), make("renamed", TRAINED)
    marks = training_marks(trained)
    for file in tmp_path.glob("*.npy"):
        file.unlink()
    assert left_out(held_out, older_marks(trained))
    assert left_out(older(held_out), marks)


def test_fingerprints_are_those_that_older_models_hold(tmp_path):
    (tmp_path / "talk.mp4").write_bytes(bytes(range(256)) * 2000)
    video = Location.of(tmp_path / "talk.mp4")
    assert fingerprint(Source(name="", video=video)) == "82f151eb7a6778f8"
    assert (
        fingerprint(Source(name="", video=video, start=1.0, end=2.0))
        == "82f151eb7a6778f8/0ce1782d18f3e3c2"
    )
