"""Adding folders and manifests to a corpus, on synthetic keypoints."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.small import ingest, read_manifest, write_manifest


@pytest.fixture
def rows(manifest):
    return read_manifest(manifest)


def copy(row, folder, name="talk"):
    """The row's files in `folder`, all with one date."""
    folder.mkdir(exist_ok=True)
    original = Path(row["keypoints"])
    for file in original.parent.glob(f"{original.stem}.*"):
        os.utime(shutil.copyfile(file, folder / f"{name}{file.suffix}"), (1, 1))
    return folder / f"{name}.npy"


def namesakes(row, tmp_path, frame):
    """Two folders whose files differ only in one frame of the keypoints."""
    copy(row, tmp_path / "a")
    points = np.load(other := copy(row, tmp_path / "b"))
    points[frame, :, 0] += 1
    np.save(other, points)
    os.utime(other, (1, 1))
    return tmp_path / "a", tmp_path / "b"


def stored(corpus):
    return {file.name: file.info().mtime_ns for file in (corpus.root / "tracks").files()}


def origins(corpus):
    return sorted(Path(source["origin"]).name for source in corpus.sources())


@pytest.mark.parametrize("frame", [0, 200], ids=["outside the fingerprint", "inside it"])
def test_files_of_one_name_size_and_date_are_both_kept(rows, tmp_path, frame):
    a, b = namesakes(rows[0], tmp_path, frame)
    ingest(a, out := tmp_path / "corpus")
    before = stored(ingest(b, out))
    assert len(before) == 2
    assert stored(ingest(a, out)) == stored(ingest(b, out)) == before
    corpus = ingest(b.rename(tmp_path / "moved"), out)
    assert (stored(corpus), origins(corpus)) == (before, ["a", "moved"])


def test_a_namesake_of_a_deleted_file_is_not_taken_for_it(rows, tmp_path):
    a, b = namesakes(rows[0], tmp_path, slice(None))
    ingest(a, out := tmp_path / "corpus")
    shutil.rmtree(a)
    assert origins(ingest(b, out)) == ["a", "b"]


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_source_is_not_processed_again(rows, tmp_path, relocate):
    copy(rows[0], tmp_path / "a")
    before = stored(ingest(tmp_path / "a", out := tmp_path / "corpus"))
    corpus = ingest(relocate(tmp_path / "a", tmp_path / "b"), out)
    assert (stored(corpus), origins(corpus)) == (before, ["b"])


@pytest.fixture
def labelled(rows, tmp_path):
    """A manifest that gives one file labels, one stretches, and one its only text."""
    folder = tmp_path / "talks"
    for row, name in zip(rows, ("labels", "stretches", "text"), strict=False):
        copy(row, folder, name)
    np.save(folder / "text.npy", np.load(folder / "text.npy")[:100])
    for sidecar in set(folder.glob("text.*")) - {folder / "text.npy"}:
        sidecar.unlink()
    labels = {"speaker": "ann", "recording": "monday", "split": "test", "room": "hall"}
    listed = [
        {"keypoints": "labels.npy"},
        {"keypoints": "stretches.npy", "start": 0, "end": 4},
        {"keypoints": "stretches.npy", "start": 6, "end": 9},
        {"keypoints": "text.npy", "text": "hello there"},
    ]
    return write_manifest(folder / "list.csv", [row | labels for row in listed])


@pytest.mark.parametrize("manifest_is_gone", [False, True])
def test_a_folder_after_its_manifest_only_adds_what_is_new(rows, labelled, manifest_is_gone):
    folder, out = labelled.parent, labelled.parent.with_name("corpus")
    before = ingest(labelled, out).index.to_pylist()
    assert len(before) == 4
    if manifest_is_gone:
        labelled.unlink()
    copy(rows[3], folder, "new")
    for _ in range(2):
        corpus = ingest(folder, out)
        assert [row for row in corpus.index.to_pylist() if row["video"] != "new.npy"] == before
        assert origins(corpus) == [*4 * ["list.csv"], "talks"]


def test_a_folder_brings_an_edited_file_up_to_date_as_its_manifest_lists_it(labelled):
    folder, out = labelled.parent, labelled.parent.with_name("corpus")
    ingest(labelled, out)
    np.save(folder / "text.npy", np.load(folder / "text.npy")[:75])
    *_, row = ingest(folder, out).index.to_pylist()
    assert (row["end"], row["speaker"], len(row["words"])) == (3, "ann", 2)


def test_labels_follow_a_folder_that_has_moved(rows, tmp_path):
    copy(rows[0], tmp_path / "a")
    row = {"keypoints": "talk.npy", "speaker": "ann", "split": "test", "room": "hall"}
    before = ingest(write_manifest(tmp_path / "a/list.csv", [row]), tmp_path / "corpus").index
    moved = (tmp_path / "a").rename(tmp_path / "b")
    for _ in range(2):
        assert ingest(moved, tmp_path / "corpus").index == before
