"""S3 has no locks, so a folder's writer keeps rewriting a lease file with conditional writes.

A lease that stays unchanged for a while was left by a command that died, and may be taken over.
No two clocks are ever compared.
"""

import logging
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jegal.errors import JegalError, StorageError
from jegal.storage.location import Location

log = logging.getLogger(__name__)

RENEWAL_SECONDS = 3.0
EXPIRY_SECONDS = 20.0
_RELEASE_SECONDS = 10
_ATTEMPTS = 10
_STOP = signal.SIGUSR2


def busy(folder: Location) -> JegalError:
    return JegalError(f"another jegal command is writing {folder}: wait for it")


class Lease:
    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._bucket, self._key = (folder / ".lease").in_bucket()
        self._holder = uuid.uuid4().hex.encode()
        self._etag: str | None = None
        self._renewed = 0.0
        self._conditional = True
        self._lock = threading.Lock()
        self.lost = False

    def acquire(self) -> None:
        if found := self._read():
            self._etag = self._wait_for_expiry(found)
        if not self._write():
            raise busy(self._folder)
        self._conditional = self._conditional and self._store_checks_conditions()
        if not self._conditional:
            log.warning(
                "The store of %s has no conditional writes, so two commands that start together "
                "could both write there. Run one at a time.",
                self._folder,
            )

    def check(self) -> None:
        """Renew the lease, or raise StorageError if it has been taken over."""
        with self._lock:
            self.lost = self.lost or not self._write()
        if self.lost:
            raise self.loss()

    def loss(self) -> StorageError:
        return StorageError(f"another jegal command has taken over {self._folder}, so this stops")

    def guard(self, key: str) -> None:
        """Called before each attempt of this process to change `key`, or several keys for ""."""
        inside = key != self._key and (not key or key.startswith(self._key.removesuffix(".lease")))
        # The wall clock goes on while a machine sleeps, unlike the monotonic one.
        if inside and (self.lost or abs(time.time() - self._renewed) > EXPIRY_SECONDS / 2):
            self.check()

    def release(self) -> None:
        self.check()
        self._bucket.delete([self._key])

    def _read(self) -> tuple[bytes, str] | None:
        with suppress(FileNotFoundError):
            content, version = self._bucket.get(self._key)
            return content, version.etag
        return None

    def _wait_for_expiry(self, first: tuple[bytes, str]) -> str | None:
        """The ETag of a lease that nobody renews, or None if it is released meanwhile."""
        log.info("Checking that no other command is writing %s.", self._folder)
        latest: tuple[bytes, str] | None = first
        expiry = time.monotonic() + EXPIRY_SECONDS
        while latest == first and time.monotonic() < expiry:
            time.sleep(RENEWAL_SECONDS / 3)
            latest = self._read()
        if latest and latest != first:
            raise busy(self._folder)
        return latest[1] if latest else None

    def _write(self) -> bool:
        """Replace the version that was last seen, and say whether the lease is ours."""
        for _ in range(_ATTEMPTS):
            started = time.time()
            if etag := self._replace(self._etag):
                self._etag, self._renewed = etag, started
                return True
            # An earlier attempt may have succeeded, although its answer was lost.
            found = self._read()
            if not (found and found[0].startswith(self._holder)):
                return False
            self._etag = found[1]
        raise StorageError(f"cannot renew the lease on {self._folder}: S3 refuses its condition")

    def _replace(self, etag: str | None) -> str | None:
        if self._conditional:
            try:
                return self._bucket.put_if(self._key, self._content(), etag)
            except NotImplementedError:
                self._conditional = False
        found = self._read()
        if (found[1] if found else None) != etag:
            return None
        return self._bucket.put(self._key, self._content())

    def _store_checks_conditions(self) -> bool:
        """Some stores ignore a condition, so try each kind with a write that must fail."""
        for wrong in (None, '"0"'):
            with suppress(NotImplementedError):
                if not self._bucket.put_if(self._key, self._content(), wrong):
                    continue
            return False
        return True

    def _content(self) -> bytes:
        return self._holder + uuid.uuid4().hex.encode()  # an ETag changes only with the content


@contextmanager
def leased(folder: Location) -> Iterator[Lease]:
    """If the lease is lost, this process can write no more there, and the block is interrupted."""
    lease, ended = Lease(folder), threading.Event()
    lease.acquire()
    interruptible = threading.current_thread() is threading.main_thread()

    def keep() -> None:
        while not lease.lost and not ended.wait(RENEWAL_SECONDS):
            with suppress(JegalError, StorageError):  # the work itself reports an outage
                lease.check()
        with ending:
            if not ended.is_set() and interruptible:
                signal.pthread_kill(threading.main_thread().ident or 0, _STOP)
        ended.wait()
        with suppress(JegalError, StorageError):
            lease.release()

    def interrupt(*_: object) -> None:
        if not ended.is_set():
            raise KeyboardInterrupt  # nothing else ends a wait in Ray and passes every handler

    ending, keeper = threading.Lock(), threading.Thread(target=keep, daemon=True)
    guards = folder.in_bucket()[0].guards
    earlier = signal.signal(_STOP, interrupt) if interruptible else None
    guards.append(lease.guard)
    try:
        keeper.start()
        yield lease
        lease.check()
    except KeyboardInterrupt:
        if lease.lost:
            raise lease.loss() from None
        raise
    finally:
        with ending:
            ended.set()
        keeper.join(_RELEASE_SECONDS)  # in an outage, the lease is left to expire
        guards.remove(lease.guard)
        if interruptible:
            signal.signal(_STOP, earlier or signal.SIG_DFL)
