"""A proxy in front of a real S3 server, which delays, counts and spoils requests.

It listens on loopback, in a process of its own. Tests and benchmarks use it like this:

    with seaweed(folder) as endpoint, s3_proxy(endpoint, delay=0.025) as proxy:
        os.environ["AWS_ENDPOINT_URL"] = proxy.endpoint
        proxy.set(throttled=0.03, failed=0.02, seed=1)  # the fields of Faults; the rest are reset
        ...
        counts = proxy.counts()  # since the start or the last `proxy.reset()`
        counts.requests, counts.methods["GET"], counts.methods["LIST"], counts.mean_in_flight

`seaweed` is in tests/servers.py. A listing counts as LIST, and not as GET.
"""

import asyncio
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_CHUNKED = re.compile(rb"\r\ntransfer-encoding: *chunked", re.IGNORECASE)
_CONDITION = re.compile(rb"\r\nif-(none-)?match:", re.IGNORECASE)
_EXPECT = re.compile(rb"\r\nexpect: *100-continue", re.IGNORECASE)


@dataclass(frozen=True)
class Faults:
    delay: float = 0  # seconds added to each request
    throttled: float = 0  # the share that is answered with 503 SlowDown
    failed: float = 0  # the share that is answered with 500 InternalError
    broken: float = 0  # the share that takes effect, but whose answer is cut off halfway
    seed: int = 0
    expired_after: int | None = None  # later requests are answered with ExpiredToken
    expired_key: str = ""  # requests that are signed with this access key are too
    refuse_listings: bool = False
    refuse_conditions: bool = False  # a conditional write is answered with NotImplemented
    only: str = ""  # a pattern of "METHOD /bucket/key?query"; other requests meet no fault


@dataclass
class Counts:
    methods: Counter[str] = field(default_factory=Counter)
    faults: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    most_in_flight: int = 0
    request_seconds: float = 0  # the durations of all requests, added up
    busy_seconds: float = 0  # the time with at least one request in flight

    @property
    def requests(self) -> int:
        return self.methods.total()

    @property
    def mean_in_flight(self) -> float:
        """The mean over the time with any in flight. It is 1 if they come one after another."""
        return self.request_seconds / self.busy_seconds if self.busy_seconds else 0


class Proxy:
    def __init__(self, process: subprocess.Popen[str], delay: float) -> None:
        self._process, self._delay = process, delay
        self.pid = process.pid
        self.endpoint = f"http://127.0.0.1:{self._ask('port')}"

    def set(self, **faults: Any) -> None:
        """Replace the faults, and count `expired_after` from now. The delay stays unless given."""
        faults.setdefault("delay", self._delay)
        self._ask("set", vars(Faults(**faults)))

    def reset(self) -> None:
        self._ask("reset")

    def counts(self) -> Counts:
        counts = self._ask("counts")
        return Counts(**counts | {"methods": Counter(counts["methods"])})

    def _ask(self, order: str, argument: Any = None) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps([order, argument]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def s3_proxy(endpoint: str, delay: float = 0, **faults: Any) -> Iterator[Proxy]:
    command, pipe = [sys.executable, "-I", __file__, endpoint], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            proxy = Proxy(process, delay)
            proxy.set(**faults)
            yield proxy
        finally:
            process.kill()


class _Server:
    def __init__(self, endpoint: str) -> None:
        self._upstream = urlsplit(endpoint)
        self._faults, self._random, self._seen = Faults(), random.Random(0), 0
        self._counts, self._in_flight, self._since = Counts(), 0, time.monotonic()

    async def serve(self) -> None:
        """Take orders until standard input closes, so that the proxy ends with its parent."""
        server = await asyncio.start_server(self._relay, "127.0.0.1", 0, backlog=4096)
        while line := await asyncio.to_thread(sys.stdin.readline):
            order, argument = json.loads(line)
            self._add_in_flight(0)
            if order == "set":
                self._faults, self._seen = Faults(**argument), 0
                self._random.seed(self._faults.seed)
            elif order == "reset":
                self._counts = Counts()
            answer = server.sockets[0].getsockname()[1] if order == "port" else vars(self._counts)
            print(json.dumps(answer), flush=True)

    async def _relay(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        writers = [to_client]
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            upstream = await asyncio.open_connection(
                self._upstream.hostname, self._upstream.port, limit=1 << 20
            )
            writers.append(upstream[1])
            while await self._relay_one(client, to_client, *upstream):
                await to_client.drain()
        for writer in writers:
            writer.close()

    async def _relay_one(
        self,
        client: asyncio.StreamReader,
        to_client: asyncio.StreamWriter,
        server: asyncio.StreamReader,
        to_server: asyncio.StreamWriter,
    ) -> bool:
        """Returns whether the connection stays open."""
        head = await client.readuntil(b"\r\n\r\n")
        method, target, _ = head.split(b" ", 2)
        if method == b"PUT" and _EXPECT.search(head):
            to_client.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            head = _EXPECT.sub(b"", head)
        body = await _body(client, head)
        kind = "LIST" if b"list-type=" in target else method.decode()
        self._counts.methods[kind] += 1
        self._counts.bytes_written += len(body)
        fault = self._fault(kind, target, head)
        self._counts.faults += bool(fault)
        self._add_in_flight(1)
        try:
            if self._faults.delay:
                await asyncio.sleep(self._faults.delay)
            if fault and fault != "broken":
                to_client.write(_error(fault, with_body=method != b"HEAD"))
                return True
            to_server.write(head + body)
            answer = await server.readuntil(b"\r\n\r\n")
            content = b"" if method == b"HEAD" else await _body(server, answer)
            if fault:
                to_client.write(answer + content[: len(content) // 2] if content else b"")
                return False
            self._counts.bytes_read += len(content)
            to_client.write(answer + content)
            return True
        finally:
            self._add_in_flight(-1)

    def _fault(self, kind: str, target: bytes, head: bytes) -> str | None:
        faults = self._faults
        if faults.only and not re.search(faults.only, f"{kind} {target.decode()}"):
            return None
        self._seen += 1
        late = faults.expired_after is not None and self._seen > faults.expired_after
        if late or (faults.expired_key and f"Credential={faults.expired_key}/".encode() in head):
            return "400 ExpiredToken"
        if faults.refuse_listings and kind == "LIST":
            return "403 AccessDenied"
        if faults.refuse_conditions and kind == "PUT" and _CONDITION.search(head):
            return "501 NotImplemented"
        draw = self._random.random()
        if draw < faults.throttled:
            return "503 SlowDown"
        if draw < faults.throttled + faults.failed:
            return "500 InternalError"
        return "broken" if draw < faults.throttled + faults.failed + faults.broken else None

    def _add_in_flight(self, change: int) -> None:
        now, counts = time.monotonic(), self._counts
        if self._in_flight:
            counts.busy_seconds += now - self._since
            counts.request_seconds += (now - self._since) * self._in_flight
        self._in_flight, self._since = self._in_flight + change, now
        counts.most_in_flight = max(counts.most_in_flight, self._in_flight)


async def _body(reader: asyncio.StreamReader, head: bytes) -> bytes:
    """A message's body as it was sent, with the sizes of its chunks if it has any."""
    if length := _LENGTH.search(head):
        return await reader.readexactly(int(length[1]))
    if not _CHUNKED.search(head):
        return b""
    parts = [await reader.readline()]
    while size := int(parts[-1].partition(b";")[0].strip() or b"0", 16):
        parts += [await reader.readexactly(size + 2), await reader.readline()]
    while parts[-1] not in (b"\r\n", b""):
        parts.append(await reader.readline())
    return b"".join(parts)


def _error(fault: str, with_body: bool) -> bytes:
    body = f"<Error><Code>{fault[4:]}</Code><Message>Made by the proxy.</Message></Error>"
    head = f"HTTP/1.1 {fault}\r\nContent-Type: application/xml\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body if with_body else ''}".encode()


if __name__ == "__main__":
    asyncio.run(_Server(sys.argv[1]).serve())
