import shutil
import stat
import tempfile

import pytest

from jegal.corpus.cache import shared_cache


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def store(cache, key, content):
    if fits := cache.reserve(len(content)):
        cache.write(key, content)
    return fits


def test_a_nodes_workers_share_the_entries_and_the_bound():
    with shared_cache(10) as first, shared_cache(10) as second:
        assert store(first, "a", b"abcd")
        assert store(second, "a", b"abcd")  # both fetched it, and it counts once
        assert store(second, "b", b"efghij")
        assert not store(first, "c", b"k")
        assert [second.read("a", 1, 2), first.read("b", 5, 1)] == [b"bc", b"j"]
        assert first.read("c", 0, 1) is None
        assert stat.S_IMODE(first.folder.parent.stat().st_mode) == 0o700


def test_the_last_to_leave_empties_it_and_so_does_the_first_after_a_kill():
    with shared_cache(10) as staying:
        with shared_cache(10) as leaving:
            store(leaving, "a", b"abcd")
        assert staying.read("a", 0, 4) == b"abcd"
        kept = shutil.copytree(staying.folder, staying.folder.with_name("kept"))
    assert not staying.folder.exists()
    kept.rename(staying.folder)
    with shared_cache(10) as later:
        assert later.read("a", 0, 4) is None
        assert store(later, "b", bytes(10))


def test_a_cleaned_temporary_folder_is_no_error():
    with shared_cache(10) as cache:
        assert cache.reserve(4)
        shutil.rmtree(cache.folder)
        cache.write("a", b"abcd")
        assert cache.read("a", 0, 4) is None
        assert not cache.reserve(1)
