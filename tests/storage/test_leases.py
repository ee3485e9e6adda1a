"""One writer at a time, on a real S3 server."""

import threading
from contextlib import ExitStack

import pytest

from jegal.background import concurrently
from jegal.errors import JegalError, StorageError
from jegal.storage import delete_files, leases
from jegal.storage.leases import Lease
from jegal.storage.s3 import Bucket
from jegal.workspace import exclusively

pytestmark = pytest.mark.slow
NEVER = 10**6


@pytest.fixture
def timing(monkeypatch):
    def choose(renewal, expiry):
        monkeypatch.setattr(leases, "RENEWAL_SECONDS", renewal)
        monkeypatch.setattr(leases, "EXPIRY_SECONDS", expiry)

    return choose


def test_a_live_holder_keeps_others_out_until_it_ends(s3, timing):
    timing(0.03, NEVER)
    with exclusively(s3) as lock:
        with pytest.raises(JegalError, match="another jegal command is writing"), exclusively(s3):
            pass
        lock.check()
    with exclusively(s3):
        assert (s3 / ".lease").exists()


@pytest.mark.parametrize("stale", [False, True])
def test_of_writers_that_saw_the_same_lease_only_one_gets_it(s3, timing, monkeypatch, stale):
    def write_together(lease):
        together.wait()
        return write(lease)

    def acquires(_):
        try:
            Lease(s3).acquire()
        except JegalError:
            return False
        return True

    timing(NEVER, 0)
    if stale:
        Lease(s3).acquire()  # by a holder that is then killed
    together, write = threading.Barrier(6), Lease._write
    monkeypatch.setattr(Lease, "_write", write_together)
    assert sum(concurrently(acquires, range(6))) == 1


def test_a_holder_that_was_taken_over_writes_nothing_and_leaves_the_new_lease(s3, timing):
    timing(NEVER, 0)
    with ExitStack() as stack:
        stack.enter_context(pytest.raises(StorageError, match="taken over"))
        lock = stack.enter_context(exclusively(s3))
        (file := s3 / "a").write_bytes(b"before")
        (taker := Lease(s3)).acquire()
        for action in (lambda: file.write_bytes(b""), lambda: delete_files([file] * 2), lock.check):
            with pytest.raises(StorageError, match="taken over"):
                action()
    taker.check()
    assert file.read_bytes() == b"before"


def test_a_holder_that_never_checks_is_stopped(s3, timing):
    timing(0.01, NEVER)
    with pytest.raises(StorageError, match="taken over"), exclusively(s3):
        (s3 / ".lease").write_bytes(b"another's")
        threading.Event().wait()
    assert (s3 / ".lease").read_bytes() == b"another's"


def test_lost_answers_do_not_cost_the_lease(s3, proxy, timing, quick_retries):
    timing(NEVER, NEVER)
    proxy.set(broken=0.2, throttled=0.1)
    with exclusively(s3) as lock:
        for _ in range(30):
            lock.check()
    assert proxy.counts().faults > 5


@pytest.mark.parametrize("store", ["refuses", "ignores"])
def test_a_store_without_conditional_writes_is_named(s3, proxy, timing, monkeypatch, store):
    timing(NEVER, NEVER)
    if store == "refuses":
        proxy.set(refuse_conditions=True)
    else:
        monkeypatch.setattr(Bucket, "put_if", lambda self, key, content, _: self.put(key, content))
    monkeypatch.setattr(leases.log, "warning", lambda text, *_: warnings.append(text))
    warnings, lease = [], Lease(s3)
    lease.acquire()
    assert "has no conditional writes" in warnings[0]
    lease.check()
    (s3 / ".lease").write_bytes(b"another's")
    with pytest.raises(StorageError, match="taken over"):
        lease.check()
