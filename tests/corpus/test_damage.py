"""A damaged file of a corpus changes nothing, or is named in one line. A rerun loses nothing."""

import os
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest

import jegal
from jegal.corpus import format
from jegal.corpus.catalogue import read_catalogue
from jegal.corpus.reading import Corpus
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError
from jegal.jobs.features import _ensure
from jegal.storage import Location
from tests.corpus.test_storing import loudness, record
from tests.small import ingest

TABLES = ["index.*", "sources.*", "addresses.*"]
CATALOGUE, TRACKS, FEATURES = "catalogue/*", "tracks/*", "features/*/*"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A folder with the corpus `sound`, which holds the folders `first` and `second`."""
    with chdir(folder := tmp_path_factory.mktemp("damage")):
        record("first/a", 26), record("second/b", 27)
        preprocess("sound")
    return folder


@pytest.fixture(autouse=True)
def corpus(sound, tmp_path, monkeypatch):
    monkeypatch.chdir(sound)
    return shutil.copytree("sound", tmp_path / "corpus")


def preprocess(root):
    ingest("first", root)
    with patch.dict(os.environ, JEGAL_EXECUTOR="process"):
        _ensure(ingest("second", root), "all", "loud", "audio", loudness)


def contents(root):
    corpus = Corpus(root)
    reader, found = TrackReader(corpus.root), [corpus.split_by, corpus.index, corpus.sources()]
    for track in corpus.tracks():
        motion, audio, _ = reader.track(track)
        features = reader.visual(track, range(track.frames), "loud")
        found += [motion.tobytes(), audio.tobytes(), features.tobytes()]
    return found


def file_of(corpus, kind):
    """Names are random, so it is chosen by its size, which `b`'s extra frame decides."""
    return max(corpus.glob(kind), key=lambda file: file.stat().st_size)


def cut_short(file):
    os.truncate(file, 100)


def flipped(content, place, bits=0x10):
    return content[:place] + bytes([content[place] ^ bits]) + content[place + 1 :]


def succeeds(action, file):
    try:
        action()
    except JegalError as error:
        assert file.name in str(error) and "\n" not in str(error)
        return False
    return True


@pytest.mark.parametrize("kind", [*TABLES, CATALOGUE])
def test_a_changed_value_of_a_table_is_noticed(corpus, kind):
    """The last byte of a column is always one that a checksum covers."""
    file, rng = file_of(corpus, kind), np.random.default_rng(0)
    content, columns = file.read_bytes(), pq.read_metadata(file).row_group(0)
    catalogue = read_catalogue(Location.of(corpus)).to_pylist()
    for column in map(columns.column, range(columns.num_columns)):
        end = (
            column.dictionary_page_offset or column.data_page_offset
        ) + column.total_compressed_size
        file.write_bytes(flipped(content, end - 1, int(rng.integers(1, 256))))
        if kind == CATALOGUE:
            assert read_catalogue(Location.of(corpus)).to_pylist() == catalogue
        else:
            assert not succeeds(lambda: contents(corpus), file)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("corpus.json", b"left_wrist", b"left_wrisp"),
        ("corpus.json", b'"format_version": 2', b'"format_version": 0'),
        ("index.*", b"has_audio", b"has_audiO"),
        (FEATURES, b"width\x18\x013", b"width\x18\x012"),
        (FEATURES, b"[0]", b"[1]"),
    ],
)
def test_a_changed_description_or_footer_is_noticed(corpus, kind, old, new):
    file = file_of(corpus, kind)
    file.write_bytes(file.read_bytes().replace(old, new))
    assert not succeeds(lambda: contents(corpus), file)


def test_features_with_a_hole_are_not_read_at_their_old_offsets(corpus):
    content = (file := file_of(corpus, FEATURES)).read_bytes()
    file.write_bytes(content[:100] + content[102:])
    assert not succeeds(lambda: contents(corpus), file)


@pytest.mark.parametrize("damage", [cut_short, Path.unlink])
@pytest.mark.parametrize("kind", [*TABLES, CATALOGUE, TRACKS, FEATURES])
def test_a_rerun_loses_nothing(corpus, kind, damage):
    file = file_of(corpus, kind)
    damage(file)
    if kind == FEATURES and not file.exists():
        with pytest.raises(JegalError, match="lacks the features"):
            contents(corpus)
    else:
        assert succeeds(lambda: contents(corpus), file) == (kind == CATALOGUE)
    if not succeeds(lambda: preprocess(corpus), file):
        file.unlink()
        preprocess(corpus)
    assert contents(corpus) == contents("sound")


@pytest.mark.parametrize("damage", [cut_short, Path.unlink])
def test_without_its_description_a_corpus_is_left_as_it_is(corpus, damage):
    damage(file := corpus / format.DESCRIPTION)
    before = {each: each.read_bytes() for each in corpus.rglob("*.*")}
    assert not succeeds(lambda: contents(corpus), file)
    assert not succeeds(lambda: preprocess(corpus), file)
    assert before == {each: each.read_bytes() for each in corpus.rglob("*.*")}


def test_a_changed_value_is_not_copied_into_a_new_corpus(corpus, monkeypatch):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    file = file_of(corpus, TRACKS)
    file.write_bytes(flipped(file.read_bytes(), 10_000))  # in its sound
    assert not succeeds(lambda: jegal.convert(corpus, corpus.parent / "copy"), file)
