"""The operations on one bucket's objects. Each costs one request, unless it says otherwise."""

import base64
import errno
import hashlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from jegal.background import concurrently
from jegal.errors import StorageError

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

PART_BYTES = 32 << 20
_PARTS_AT_ONCE = 4
_KEYS_PER_REQUEST = 1000
_BLOCK_BYTES = 1 << 20


class Version(NamedTuple):
    size: int
    mtime_ns: int  # whole seconds, which is all that a HEAD tells
    etag: str


class Bucket:
    def __init__(self, name: str) -> None:
        from jegal.storage.connection import Connection  # a host without S3 needs no botocore

        self.name = name
        self._connection = Connection(name)
        self.guards = self._connection.guards

    def exists(self) -> bool:
        try:
            self._connection.request("HEAD")
        except FileNotFoundError:
            return False
        except StorageError as error:
            if not _status(error):  # access to a bucket may be denied, yet not to its files
                raise
        return True

    def head(self, key: str) -> Version | None:
        try:
            response = self._connection.request("HEAD", key)
        except FileNotFoundError:
            return None
        except StorageError as error:
            if _status(error) not in (400, 403):
                raise
            try:  # an answer to HEAD has no body, so it names no cause
                return self.get(key, 0, 1)[1]
            except FileNotFoundError:
                return None
        return None if _is_folder(response) else _version(response)

    def get(self, key: str, offset: int = 0, length: int | None = None) -> tuple[bytes, Version]:
        """The whole object, or as much of a range as it has."""
        response = self._get(key, offset, length)
        if response is None:
            return b"", self.head(key) or Version(0, 0, "")
        return response.data, _version(response)

    def read(self, key: str, offset: int, length: int, etag: str = "") -> bytes:
        """A range. With `etag`, it is of that version of the object."""
        response = self._get(key, offset, length) if length else None
        if response and etag and response.headers.get("ETag") != etag:
            raise self._replaced(key)
        return response.data if response else b""

    def _get(self, key: str, offset: int, length: int | None) -> "BaseHTTPResponse | None":
        headers = None if length is None else {"Range": f"bytes={offset}-{offset + length - 1}"}
        try:
            response = self._connection.request("GET", key, headers=headers)
        except StorageError as error:
            if _status(error) == 416:  # the range starts past the end
                return None
            raise
        self._check_file(response, key, offset)
        return response

    def download(
        self, key: str, path: Path, before_body: Callable[[Version], None] | None = None
    ) -> Version:
        """After a broken connection, it carries on from the last byte that arrived."""
        version: Version | None = None

        def attempt() -> Version:
            nonlocal version
            offset = file.tell()
            headers = {"Range": f"bytes={offset}-"} if offset else None
            response = self._connection.send("GET", key, headers=headers, stream=True)
            try:
                self._check_file(response, key, offset)
                if version is None:
                    version = _version(response)
                    if before_body:
                        before_body(version)
                elif version.etag != _version(response).etag:
                    raise self._replaced(key)
                while block := response.read(_BLOCK_BYTES, decode_content=False):
                    file.write(block)
            except BaseException:
                response.close()
                raise
            finally:
                response.release_conn()
            return version

        with path.open("wb") as file:
            return self._connection.retrying(attempt, "GET", key)

    def put(self, key: str, content: bytes) -> str:
        """Returns the new ETag."""
        return self._connection.request("PUT", key, body=content).headers.get("ETag", "")

    def put_if(self, key: str, content: bytes, etag: str | None) -> str | None:
        """Write only over the version `etag`, or, for None, only where there is no object.

        Returns the new ETag, or None if the condition failed. Where the answer to a successful
        attempt was lost, its retry fails the condition.
        """
        condition = {"If-Match": etag} if etag else {"If-None-Match": "*"}
        try:
            return self._connection.request("PUT", key, None, condition, content).headers["ETag"]
        except FileNotFoundError:
            return None
        except StorageError as error:
            if _status(error) == 501:
                raise NotImplementedError(str(error)) from error
            if _status(error) == 412:
                return None
            raise

    def upload(self, key: str, path: Path) -> None:
        """A large file goes in parts, several at once. It appears whole or not at all."""
        size = path.stat().st_size
        if size <= PART_BYTES:
            self.put(key, path.read_bytes())
            return
        request = self._connection.request
        started = self._parsed(request("POST", key, {"uploads": ""}))
        upload = {"uploadId": started.findtext("{*}UploadId", "")}

        def send(number: int) -> str:
            with path.open("rb") as file:
                file.seek((number - 1) * PART_BYTES)
                part = file.read(PART_BYTES)
            query = upload | {"partNumber": str(number)}
            etag = request("PUT", key, query, body=part).headers["ETag"]
            return f"<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>"

        try:
            numbers = range(1, math.ceil(size / PART_BYTES) + 1)
            parts = "".join(concurrently(send, numbers, _PARTS_AT_ONCE))
            listed = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>"
            request("POST", key, upload, body=listed.encode())
        except FileNotFoundError as error:
            raise StorageError(f"cannot write s3://{self.name}/{key}: S3 lost its parts") from error
        except BaseException:
            with suppress(Exception):  # one attempt, as S3 may be what failed
                self._connection.send("DELETE", key, upload)
            raise

    def listing(
        self, prefix: str, recursive: bool = True, page: int = _KEYS_PER_REQUEST
    ) -> Iterator[tuple[str, int, int]]:
        """Each key with its size and date, at one request a page. A folder's key ends in `/`."""
        query = {"list-type": "2", "prefix": prefix, "encoding-type": "url", "max-keys": str(page)}
        query |= {} if recursive else {"delimiter": "/"}
        while True:
            try:
                response = self._connection.retrying(
                    lambda: self._connection.send("GET", query=query), "GET", prefix
                )
            except FileNotFoundError:
                if "continuation-token" in query:
                    raise StorageError(f"s3://{self.name} vanished while it was listed") from None
                return
            root = self._parsed(response)
            space = root.tag.removesuffix("ListBucketResult")
            key, size, date = (space + tag for tag in ("Key", "Size", "LastModified"))
            decoded = unquote_plus if root.findtext(f"{space}EncodingType") == "url" else str
            for entry in root.findall(f"{space}Contents"):
                text = entry.findtext
                yield decoded(text(key, "")), int(text(size, "")), _listed_ns(text(date, "")[:19])
            for entry in root.findall(f"{space}CommonPrefixes"):
                yield decoded(entry.findtext(f"{space}Prefix", "")), 0, 0
            if root.findtext(f"{space}IsTruncated") != "true":
                return
            query["continuation-token"] = root.findtext(f"{space}NextContinuationToken", "")

    def delete(self, keys: Sequence[str]) -> None:
        """One request for each thousand keys. A key that does not exist is no error."""
        starts = range(0, len(keys), _KEYS_PER_REQUEST)
        concurrently(lambda at: self._delete(keys[at : at + _KEYS_PER_REQUEST]), starts, 4)

    def _delete(self, keys: Sequence[str]) -> None:
        with suppress(FileNotFoundError):
            if len(keys) == 1:
                self._connection.request("DELETE", keys[0])
                return
            objects = "".join(f"<Object><Key>{escape(key)}</Key></Object>" for key in keys)
            body = f"<Delete><Quiet>true</Quiet>{objects}</Delete>".encode()
            digest = base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()
            self._connection.request("POST", "", {"delete": ""}, {"Content-MD5": digest}, body)

    def _parsed(self, response: "BaseHTTPResponse") -> ElementTree.Element:
        with suppress(ElementTree.ParseError):
            if (root := ElementTree.fromstring(response.data)).tag.endswith("Result"):
                return root
        raise StorageError(f"what answers for s3://{self.name} is not S3: check AWS_ENDPOINT_URL")

    def _check_file(self, response: "BaseHTTPResponse", key: str, offset: int) -> None:
        if _is_folder(response):
            raise FileNotFoundError(errno.ENOENT, "No such file", f"s3://{self.name}/{key}")
        if offset and response.status != 206:
            raise StorageError(f"cannot read s3://{self.name}/{key}: the store ignores ranges")

    def _replaced(self, key: str) -> StorageError:
        return StorageError(f"s3://{self.name}/{key} was replaced while it was being read")


_buckets: dict[tuple[str | None, ...], Bucket] = {}
os.register_at_fork(after_in_child=_buckets.clear)  # a child must not share its parent's sockets


def bucket(name: str) -> Bucket:
    key = name, os.environ.get("AWS_ENDPOINT_URL_S3"), os.environ.get("AWS_ENDPOINT_URL")
    return _buckets.get(key) or _buckets.setdefault(key, Bucket(name))


def _status(error: StorageError) -> int:
    return getattr(error, "status", 0)


def _is_folder(response: "BaseHTTPResponse") -> bool:
    """Some stores and tools keep an empty object for each folder."""
    return "directory" in response.headers.get("Content-Type", "")


def _version(response: "BaseHTTPResponse") -> Version:
    headers = response.headers
    size = headers.get("Content-Range", "").partition("/")[2] or headers["Content-Length"]
    seconds = parsedate_to_datetime(headers["Last-Modified"]).timestamp()
    return Version(int(size), int(seconds) * 10**9, headers.get("ETag", ""))


@lru_cache(4096)
def _listed_ns(seconds: str) -> int:
    return int(datetime.fromisoformat(f"{seconds}Z").timestamp()) * 10**9
