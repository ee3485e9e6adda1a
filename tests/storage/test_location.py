"""A Location behaves the same on a disk and on a real S3 server."""

import errno
import os
import pickle
from contextlib import suppress
from pathlib import PurePosixPath

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from jegal.errors import JegalError, StorageError
from jegal.storage import Location, delete_files
from jegal.transcripts.reading import read_transcript

NAMES = ["A/c", "a.txt", "a/b/c", "a/b0", "a/z", "b é+&%20<?#.txt", "z/a"]


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def root(request, tmp_path):
    return Location.of(tmp_path) if request.param == "local" else request.getfixturevalue("s3")


@pytest.fixture
def tree(root):
    for name in NAMES:
        (root / name).write_bytes(name.encode())
    return root


@pytest.mark.parametrize("address", ["/", "/a", "/a/b.c", "s3://bucket/a", "s3://bucket/a/b.c"])
def test_names_and_parents_are_a_paths(address):
    file, path = Location.of(address), PurePosixPath(address.removeprefix("s3://"))
    assert (file.name, file.parent.path) == (path.name, str(path.parent))
    assert (file / "x/../y").path == str(path / "y")


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(root):
    file = root / "a.txt"
    file.write_bytes(b"old")
    with suppress(ZeroDivisionError), file.writing() as path:
        path.write_bytes(b"half")
        raise ZeroDivisionError
    assert [file.read_bytes() for file in root.files()] == [b"old"]


def test_a_folder_lists_its_files_and_its_children(tree):
    assert [file.read_bytes().decode() for file in tree.files()] == NAMES
    assert [(child.name, bool(child.listed)) for child in (tree / "a").children()] == [
        ("b", False),
        ("b0", True),
        ("z", True),
    ]
    assert (tree / "missing").files() == (tree / "a.txt").files() == []


def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a").touch()
    for name, target in {"link": "real", "real/up": "..", "broken": "none", "own": "own"}.items():
        (tmp_path / name).symlink_to(target)
    root = Location.of(tmp_path)
    assert root.files() == [root / "link/a", root / "real/a"]


def test_a_listed_file_has_the_size_and_date_that_arrow_gives(tree):
    """The keys of stored corpora were hashed from Arrow's numbers."""
    arrow = fs.LocalFileSystem()
    if not tree.is_local:
        arrow = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"])
    for file in pickle.loads(pickle.dumps(tree.files())):
        asked, expected = Location(file.address), arrow.get_file_info(file.path)
        assert file.listed == (expected.size, expected.mtime_ns)
        assert file.listed == (asked.info().size, asked.info().mtime_ns)
        assert (file, hash(file)) == (asked, hash(asked))


def test_a_listed_file_knows_that_it_was_replaced_or_deleted(tree):
    first, second, *_ = tree.files()
    first.write_bytes(b"")
    second.delete()
    assert (first.info().size, first.read_bytes(), second.exists()) == (0, b"", False)
    with first.open() as empty:
        assert empty.read() == b""


def test_files_and_folders_are_told_apart_moved_and_deleted(tree):
    assert (tree / "a").is_folder() and (tree / "a.txt").as_file() and not (tree / "a.t").exists()
    with pytest.raises(FileNotFoundError):
        (tree / "none").read_bytes()
    (tree / "a.txt").move_to(tree / "new/a.txt")
    (tree / "a").delete()
    delete_files([tree / "none", tree / "z/a", tree / NAMES[5]])
    assert tree.files() == [tree / "A/c", tree / "new/a.txt"]


def test_ranges_are_those_of_the_content(root):
    random = np.random.default_rng(0)
    (file := root / "big").write_bytes(content := random.bytes(6_000_000))
    for count in (0, 1, 2, 3, 30):
        spans = random.integers(0, (6_100_000, 50_000), (count, 2)).tolist()
        spans += [[5, 0], [5_999_990, 20]] * (count > 1) + [[9_000_000, 1]] * (count > 2)
        assert file.read_ranges(spans) == [content[at : at + length] for at, length in spans]


def test_a_large_parquet_file_is_read_in_place(root):
    table = pa.table({"x": np.random.default_rng(0).random(400_000)})
    with (root / "a.parquet").writing() as path:
        pq.write_table(table, path, row_group_size=50_000)
    with (root / "a.parquet").open() as file:
        assert pq.ParquetFile(file).read() == table


def test_arrow_copies_a_folder_both_ways_through_a_pickled_filesystem(tree, tmp_path_factory):
    filesystem, local = pickle.loads(pickle.dumps(tree.filesystem)), tmp_path_factory.mktemp("copy")
    fs.copy_files(f"{tree.path}/a", str(local), source_filesystem=filesystem)
    filesystem.create_dir(f"{tree.path}/back")
    fs.copy_files(str(local), f"{tree.path}/back", destination_filesystem=filesystem)
    assert [file.read_bytes() for file in (tree / "back").files()] == [b"a/b/c", b"a/b0", b"a/z"]


@pytest.mark.parametrize("code", [errno.EIO, errno.ESTALE])
def test_a_failing_disk_is_a_storage_fault(tmp_path, monkeypatch, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    (file := Location.of(tmp_path / "a")).write_bytes(b"a")
    with monkeypatch.context() as patch:
        patch.setattr(os, "preadv", fail)
        patch.setattr(os, "scandir", fail)
        for action in (lambda: file.read_ranges([(0, 1)]), file.parent.files):
            with pytest.raises(StorageError, match=f"cannot .* {tmp_path}"):
                action()


def test_a_reader_that_blames_its_file_for_the_disk_is_corrected(tmp_path):
    """On Linux, a read at the start of this process's own memory fails with EIO."""

    def read_video(path):
        try:
            av.open(str(path))
        except av.FFmpegError as error:
            raise JegalError("it is damaged") from error

    for name, read in {"a.srt": read_transcript, "a.mp4": read_video}.items():
        (tmp_path / name).symlink_to("/proc/self/mem")
        file = Location.of(tmp_path / name)
        with pytest.raises(StorageError, match="input/output error"), file.local_copy() as path:
            read(path)
        file.write_bytes(b"\0damaged")
        with pytest.raises(JegalError), file.local_copy() as path:
            read(path)
