"""Reading parts of an S3 object."""

import io
import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from jegal.background import concurrently
from jegal.storage.s3 import Bucket, Version

_GAP_BYTES = 1_500_000  # reading this much takes about as long as a request
_FIRST_BYTES = 1 << 20
_BUFFER_BYTES = 1 << 18


def read_ranges(bucket: Bucket, key: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """Ranges that lie close together share a request, and the requests are made at once."""
    spans: list[list[int]] = []
    span_of = {}
    for offset, length in sorted(ranges):
        if not spans or offset > spans[-1][1] + _GAP_BYTES:
            spans.append([offset, offset])
        spans[-1][1] = max(spans[-1][1], offset + length)
        span_of[offset] = len(spans) - 1
    contents = concurrently(lambda span: bucket.read(key, span[0], span[1] - span[0]), spans)
    parts = []
    for offset, length in ranges:
        start = offset - spans[span_of[offset]][0]
        parts.append(contents[span_of[offset]][start : start + length])
    return parts


def open_object(bucket: Bucket, key: str) -> pa.NativeFile:
    """A small object costs one request. The rest of a large one is fetched as it is read."""
    start, version = bucket.get(key, 0, _FIRST_BYTES)
    if len(start) == version.size:
        return pa.BufferReader(start)
    reader = io.BufferedReader(_Object(bucket, key, version, start), _BUFFER_BYTES)
    return pa.PythonFile(reader, mode="r")


class _Object(io.RawIOBase):
    def __init__(self, bucket: Bucket, key: str, version: Version, start: bytes) -> None:
        self._bucket, self._key, self._version, self._start = bucket, key, version, start
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._version.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = max(0, min(len(buffer), self._version.size - self._position))
        content = self._start[self._position : self._position + length] or self._bucket.read(
            self._key, self._position, length, self._version.etag
        )
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
