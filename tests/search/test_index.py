"""The index as a store, on synthetic vectors."""

import json
import os

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jegal.errors import JegalError
from jegal.search import format as index_format
from jegal.search.entries import cut_clips
from jegal.search.format import ENTRY_SCHEMA, Contents, Entries
from jegal.search.nearest import CODED_ROWS
from jegal.search.reading import Filters, IndexReader
from jegal.search.writing import IndexedSource, IndexWriter
from jegal.storage import Location


def vectors_of(seed, count):
    vectors = np.random.default_rng(seed).standard_normal((count, 32), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def append(root, key, vectors, place=None, **labels):
    """A clip starts at its row, and lasts 1, 2 or 3 seconds in turn."""
    rows = [
        {"recording": 0, "start": n, "end": n + 1 + n % 3, "stroke": n, "speaks": True}
        for n in range(len(vectors))
    ]
    clips = Entries(pa.Table.from_pylist(rows, ENTRY_SCHEMA), vectors)
    entries = {"clips": clips, "words": Entries(ENTRY_SCHEMA.empty_table(), vectors[:0])}
    recording = IndexedSource(key=key, place=place or key, video=key, path=key, **labels)
    writer = IndexWriter(root, "the model", "weights")
    if writer.missing([recording]):
        writer.add(recording, Contents(entries, np.zeros((1, 2, 3))))
        writer.commit()


def found(root, query, top=10, **filters):
    hits = IndexReader(root, "weights").nearest(query, "clips", top, Filters(**filters))
    return [(hit.video, hit.start) for hit in hits]


@pytest.fixture
def root(tmp_path):
    return Location.of(tmp_path / "index")


def test_appends_and_filters_give_what_a_scan_gives(root):
    sizes = {"a": CODED_ROWS, "b": CODED_ROWS, "c": 300, "d": 40, "e": 30}
    vectors = {name: vectors_of(ord(name), size) for name, size in sizes.items()}
    for name, own in vectors.items():
        append(root, name, own, speaker="Ann" if name in "ad" else "Bo", language=name)
    assert sum(file.name.endswith(".faiss") for file in root.files()) == 1
    assert len(json.loads((root / "index.json").read_bytes())["parts"]["clips"]) == 3
    names = [(name, row) for name, size in sizes.items() for row in range(size)]
    for filters, passes in [
        ({}, lambda name, row: True),
        ({"speaker": "Ann"}, lambda name, row: name in "ad"),
        ({"language": "e"}, lambda name, row: name == "e"),
        (
            {"speaker": "Bo", "min_seconds": 2, "max_seconds": 2},
            lambda n, r: n in "bce" and r % 3 == 1,
        ),
        ({"min_seconds": 9}, lambda name, row: False),
    ]:
        for query in vectors_of(0, 3):
            order = np.argsort(-np.vstack(list(vectors.values())) @ query)
            assert (
                found(root, query, **filters) == [names[n] for n in order if passes(*names[n])][:10]
            )


def test_a_recording_is_skipped_relabelled_or_replaced(root):
    vectors = vectors_of(1, 30)
    append(root, "old", vectors[:20], place="talk", speaker="Ann")
    reader = IndexReader(root, "weights")
    append(root, "old", vectors[:20], place="talk", speaker="Bo")
    assert [hit.speaker for hit in reader.nearest(vectors[0], top=99)] == ["Bo"] * 20
    append(root, "old", vectors[:20], place="talk")  # as from a folder, which names no speaker
    assert {hit.speaker for hit in reader.nearest(vectors[0])} == {"Bo"}
    append(root, "new", vectors[20:22], place="talk")
    assert {(hit.video, hit.speaker) for hit in reader.nearest(vectors[0])} == {("new", "Bo")}
    assert [file.name for file in (root / "keypoints").files()] == ["new.npy"]
    append(root, "old", vectors[:20], place="talk")  # the edit is undone
    assert sorted(found(root, vectors[0], 99)) == [("old", row) for row in range(20)]


@pytest.mark.parametrize("older_index", [False, True])
def test_files_of_one_name_size_and_date_are_both_kept(root, tmp_path, older_index, monkeypatch):
    def index(folder):
        path = str(tmp_path / folder / "talk.npy")
        source = IndexedSource(key="the same", place=path, video=folder, path=path)
        writer = IndexWriter(root, "the model", "weights")
        if missing := writer.missing([source]):
            row = {"recording": 0, "start": 0, "end": 1, "stroke": 0, "speaks": True}
            clips = Entries(pa.Table.from_pylist([row], ENTRY_SCHEMA), vectors_of(0, 1))
            words = Entries(ENTRY_SCHEMA.empty_table(), vectors_of(0, 0))
            writer.add(source, Contents({"clips": clips, "words": words}))
            writer.commit()
        return bool(missing)

    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "talk.npy").write_text(folder)
        os.utime(tmp_path / folder / "talk.npy", (1, 1))
    with monkeypatch.context() as patch:
        if older_index:
            schema = index_format.RECORDING_SCHEMA
            older = schema.remove(schema.get_field_index("fingerprint"))
            patch.setattr(index_format, "RECORDING_SCHEMA", older)
        assert index("a")
    assert [index("b"), index("a"), index("b")] == [True, False, False]
    (tmp_path / "b").rename(tmp_path / "moved")
    assert not index("moved")
    assert {video for video, _ in found(root, vectors_of(0, 1)[0])} == {"a", "moved"}


def test_a_user_s_files_inside_the_index_are_left_alone(root):
    append(root, "a", vectors_of(4, 2))
    mine = [root / "data/talk.npy", root / f"data/new/{32 * 'a'}.npy"]
    for file in mine:
        file.write_bytes(b"mine")
    append(root, "b", vectors_of(5, 2))
    assert all(file.exists() for file in mine)


def test_a_first_try_that_stored_nothing_does_not_tie_the_index_to_its_model(root):
    IndexWriter(root, "a mistake", "other weights")
    append(root, "a", vectors := vectors_of(6, 1))
    assert found(root, vectors[0]) == [("a", 0)]


@pytest.mark.parametrize("failing_write", range(1, 6))
def test_an_append_that_fails_at_any_write_changes_nothing(root, monkeypatch, failing_write):
    vectors = vectors_of(2, 20)
    append(root, "a", vectors[:10])
    before, writing, calls = found(root, vectors[15], 99), Location.writing, []

    def failing(file):
        calls.append(file)
        if len(calls) == failing_write:
            raise OSError("the disk is full")
        return writing(file)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(Location, "writing", failing)
        append(root, "b", vectors[10:])
    assert found(root, vectors[15], 99) == before
    append(root, "b", vectors[10:])
    assert len(found(root, vectors[15], 99)) == 20
    assert len((root / "data").files()) == 3


def test_mistakes_are_named(root, tmp_path):
    (query,) = vectors = vectors_of(3, 1)
    with pytest.raises(JegalError, match="does not exist"):
        found(root, query)
    append(root, "a", vectors, speaker="Ann")
    for opening in (IndexReader, lambda root, weights: IndexWriter(root, "other", weights)):
        with pytest.raises(JegalError, match="made with another model, the model"):
            opening(root, "other weights")
    with pytest.raises(JegalError, match="is not an index: choose a new or empty folder"):
        IndexWriter(Location.of(tmp_path), "the model", "weights")
    with pytest.raises(JegalError, match="no speaker 'ann': it has Ann"):
        found(root, query, speaker="ann")
    for file in (root / "data").files():
        whole = file.read_bytes()
        file.write_bytes(whole[:-20])
        with pytest.raises(JegalError, match=f"{file.name} is missing or damaged"):
            found(root, query)
        file.write_bytes(whole)
    (root / "index.json").write_bytes(b'{"format_version": %d}' % (index_format.FORMAT_VERSION + 1))
    with pytest.raises(JegalError, match="upgrade jegal"):
        found(root, query)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 900), st.lists(st.tuples(st.integers(1, 20), st.integers(0, 9)), max_size=60))
def test_clips_tile_the_frames_and_never_cut_a_word(frames, lengths_and_pauses):
    edges = 100 + np.cumsum([0, *np.ravel(lengths_and_pauses)]).astype(int)
    spans = edges[:-1].reshape(-1, 2)
    clips = list(cut_clips(range(100, 100 + frames), spans, 50, 150))
    assert [frame for clip in clips for frame in clip] == list(range(100, 100 + frames))
    assert all(min(50, frames) <= len(clip) <= 150 for clip in clips)
    assert not any(a < clip.start < b for clip in clips for a, b in spans)
