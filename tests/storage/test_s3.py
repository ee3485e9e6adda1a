"""What S3 costs in requests, and how its faults end, through the proxy and a real server."""

import multiprocessing
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest

from jegal.background import concurrently
from jegal.errors import StorageError
from jegal.storage import Location, delete_files, prefetched
from jegal.storage import s3 as buckets
from jegal.workspace import copy_folder
from tests.servers import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def cost(proxy):
    def requests(action):
        proxy.reset()
        action()
        return dict(proxy.counts().methods)

    return requests


def write(folder, count, size=100):
    files = [folder / f"{number:04}" for number in range(count)]
    concurrently(lambda file: file.write_bytes(content_of(file, size)), files)
    return files


def content_of(file, size=100):
    return file.name.encode() * (size // 4)


def copied(file):
    with file.local_copy() as path:
        assert path.name == file.name
        return path.read_bytes()


def test_each_operation_costs_one_request(s3, cost):
    def fill():
        with file.writing() as path:
            path.write_bytes(bytes(4_000_000))

    file = s3 / "a"
    assert cost(fill) == {"PUT": 1}
    assert cost(file.read_bytes) == cost(lambda: copied(file)) == {"GET": 1}
    assert cost(lambda: copied(file)) == {"HEAD": 1}
    assert cost(lambda: file.read_ranges([(1_400_000, 9), (0, 9), (2_800_000, 9)])) == {"GET": 1}
    assert cost(lambda: file.read_ranges([(0, 9), (2_800_000, 9)])) == {"GET": 2}
    assert cost(lambda: [(f.info(), f.exists(), copied(f)) for f in s3.walk()]) == {"LIST": 1}
    files = write(s3, 20)
    assert cost(lambda: delete_files([file, *files])) == {"POST": 1}
    assert not s3.files()


def test_a_listing_goes_on_from_page_to_page(s3):
    files = write(s3, 7)
    bucket, key = s3.in_bucket()
    assert [s3.parent / key for key, _, _ in bucket.listing(f"{key}/", page=3)] == files


def test_a_large_file_goes_up_in_parts(s3, cost, monkeypatch):
    monkeypatch.setattr(buckets, "PART_BYTES", 5 << 20)
    content = np.random.default_rng(0).bytes(11 << 20)
    assert cost(lambda: (s3 / "a").write_bytes(content)) == {"POST": 2, "PUT": 3}
    assert copied(s3 / "a") == content


def test_a_replaced_file_is_never_read_as_a_mixture_or_from_an_old_copy(s3):
    (file := s3 / "a").write_bytes(bytes(2_000_000))
    bucket, key = file.in_bucket()
    copied(file)
    with file.open() as opened:
        bucket.put(key, b"1" * 2_000_000)
        with pytest.raises(StorageError, match="replaced while it was being read"):
            opened.read()
    assert copied(file) == b"1" * 2_000_000


@pytest.mark.parametrize("listed", [False, True])
def test_prefetched_files_cost_one_get_each(s3, cost, listed):
    def use():
        with prefetched([s3 / "missing", *files]):
            for file in files:
                assert file.exists() and file.info().size == 100
                assert file.read_bytes() == file.open().read() == copied(file) == content_of(file)
            with pytest.raises(FileNotFoundError):
                (s3 / "missing").read_bytes()

    files = write(s3, 40)
    files = s3.files() if listed else files
    assert cost(use) == {"GET": 41}


def test_prefetching_needs_no_use_to_go_on(quick_retries, s3, proxy):
    files = write(s3, 8)
    proxy.reset()
    proxy.set(delay=600)
    with prefetched(files):
        wait_for(lambda: proxy.counts().most_in_flight >= 8, "all requests at once", pause=0.01)


@pytest.mark.parametrize("listed", [False, True])
def test_prefetching_keeps_little_on_disk(s3, cost, tmp_path, monkeypatch, listed):
    def bytes_on_disk():
        return sum(file.listed[0] for file in Location.of(tmp_path).walk())

    def use():
        with prefetched(files, max_bytes=25_000):
            for file in files:
                assert copied(file) == content_of(file, 10_000)
                # Two ahead, four behind, and those that are being dropped.
                wait_for(lambda: bytes_on_disk() <= 100_000, "room on the disk", 30, 0.01)

    files = write(s3, 50, 10_000)
    files = s3.files() if listed else files
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert cost(use) == {"GET": 50}


def test_a_forked_process_reads_beside_its_parent(s3):
    def read():
        for file in files * 5:
            assert file.read_ranges([(0, 4)]) == [file.name.encode()]

    files = write(s3, 4)
    child = multiprocessing.get_context("fork").Process(target=read)
    child.start()
    read()
    child.join()
    assert child.exitcode == 0


def test_faults_that_pass_change_nothing(s3, proxy, quick_retries):
    proxy.reset()
    proxy.set(throttled=0.1, failed=0.1, broken=0.1)
    files = write(s3, 20, 40_000)
    assert s3.files() == files
    for file in files:
        content = content_of(file, 40_000)
        assert file.read_bytes() == copied(file) == content
        assert file.read_ranges([(3, 9)]) == [content[3:12]]
    delete_files(files)
    assert not s3.files() and proxy.counts().faults > 10


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"throttled": 1}, "503"),
        ({"failed": 1}, "500"),
        ({"broken": 1}, "S3 cannot be reached"),
        ({"expired_after": 0}, "ExpiredToken"),
    ],
)
def test_faults_that_last_are_fatal_with_their_cause(s3, proxy, quick_retries, fault, cause):
    def prefetch():
        with prefetched([file]):
            file.read_bytes()

    (file,) = write(s3, 1, 2_000_000)
    proxy.set(**fault)
    for action in (file.exists, file.open, prefetch, s3.files, lambda: file.write_bytes(b"")):
        with pytest.raises(StorageError, match=f"cannot (read|write) {s3}.*{cause}"):
            action()


def test_a_refusal_is_not_retried_for_long(s3, proxy):
    proxy.set(refuse_listings=True)
    with pytest.raises(StorageError, match="AccessDenied"):
        s3.files()
    assert proxy.counts().requests == 2


def test_a_replaced_file_of_credentials_is_read_again(s3, proxy, tmp_path, monkeypatch):
    def store(key):
        text = f"[work]\naws_access_key_id = {key}\naws_secret_access_key = test-secret\n"
        (tmp_path / "credentials").write_text(text)

    monkeypatch.setattr(buckets, "_buckets", {})
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    proxy.set(expired_key="old-key")
    store("old-key")
    with pytest.raises(StorageError, match="ExpiredToken"):
        s3.files()
    store("test-key")
    assert s3.files() == []


def test_ray_train_keeps_its_checkpoints_through_our_filesystem(s3, proxy, tmp_path, quick_retries):
    from ray.train import Checkpoint
    from ray.train.v2._internal.execution import storage

    (tmp_path / "state.pt").write_bytes(content := bytes(3_000_000))
    proxy.set(throttled=0.1, broken=0.1)
    context = storage.StorageContext(s3.path, "checkpoints", s3.filesystem)
    copy_folder(Location.of(tmp_path), s3 / "checkpoints/first")
    stored = Checkpoint(f"{s3.path}/checkpoints/first", context.storage_filesystem)
    with pickle.loads(pickle.dumps(stored)).as_directory() as folder:
        assert Path(folder, "state.pt").read_bytes() == content
    storage.delete_fs_path(stored.filesystem, stored.path)
    assert not (s3 / "checkpoints/first").files()
    proxy.set(expired_after=0, only="PUT")
    with pytest.raises(StorageError, match="ExpiredToken"):
        storage.StorageContext(s3.path, "others", s3.filesystem)
