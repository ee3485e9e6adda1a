"""Signed requests to one bucket, which are retried for as long as retrying can help.

botocore finds the credentials and the bucket's address, and signs. urllib3 sends. No complete
client would do: boto3 takes four times the CPU for each request, pyarrow has no conditional writes
and asks for a file's size before each read, and obstore hangs in a forked process.
"""

import errno
import os
import random
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import botocore.session
import urllib3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError, SSLError

from jegal.errors import JegalError, StorageError
from jegal.outages import FIRST_CONTACT_SECONDS, is_under_way

T = TypeVar("T")

# The longest pause before each retry. Together they wait out an outage of about three minutes.
PAUSES = tuple(min(0.05 * 2**retry, 20) for retry in range(19))
_TIMEOUT = urllib3.Timeout(connect=FIRST_CONTACT_SECONDS, read=60)
_FIRST_TIMEOUT = urllib3.Timeout(connect=FIRST_CONTACT_SECONDS, read=3 * FIRST_CONTACT_SECONDS)
_KEPT_CONNECTIONS = 256
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_PASSING_CODES = {
    *("ConditionalRequestConflict", "IncompleteBody", "InternalError"),
    *("OperationAborted", "RequestTimeout", "SlowDown"),
}
_jitter = random.SystemRandom()  # leaves a seeded generator alone, and differs after a fork


class Refusal(StorageError):
    """An error that S3 itself answered."""

    status = 0
    code = ""


class Connection:
    """Safe to share between threads, but not across a fork."""

    def __init__(self, bucket: str) -> None:
        self.bucket = bucket
        # Each is given the key before an attempt to change it, and may raise.
        self.guards: list[Callable[[str], None]] = []
        self._answered = is_under_way()
        self._lock = threading.Lock()
        self._credentials: Any = None
        self._url = ""

    def request(
        self,
        method: str,
        key: str = "",
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> BaseHTTPResponse:
        return self.retrying(lambda: self.send(method, key, query, headers, body), method, key)

    def send(
        self,
        method: str,
        key: str = "",
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        stream: bool = False,
    ) -> BaseHTTPResponse:
        """One attempt, for use within `retrying`."""
        if method not in ("GET", "HEAD"):
            for guard in list(self.guards):
                guard(key)
        if not self._url:
            self._open()
        target = f"{self._path}/{quote(key, errors='surrogateescape')}" if key else self._path
        target = (target or "/") + (f"?{urlencode(query, quote_via=quote)}" if query else "")
        request = AWSRequest(method, self._url + target, headers, body)
        if self._credentials:  # a public bucket needs none
            keys = self._credentials.get_frozen_credentials()  # renews those of a role
            S3SigV4Auth(keys, "s3", self._region).add_auth(request)
        response = self._pool.urlopen(
            method,
            target,
            body,
            dict(request.headers.items()),
            retries=False,
            redirect=False,
            timeout=_TIMEOUT if self._answered else _FIRST_TIMEOUT,
            preload_content=not stream,
            decode_content=False,
        )
        self._answered = True
        # A request that changes several things can report an error after its status of 200.
        if response.status >= 300 or (method == "POST" and b"<Error>" in response.data):
            raise _refusal(response)
        return response

    def retrying(self, attempt: Callable[[], T], method: str, key: str) -> T:
        """The result of `attempt`. It raises FileNotFoundError, or StorageError with the cause."""
        address = f"s3://{self.bucket}/{key}".rstrip("/")
        verb = "read" if method in ("GET", "HEAD") else "write"
        retries, renewed = 0, False
        while True:
            try:
                return attempt()
            except Refusal as error:
                if error.code == "NoSuchBucket" and verb == "write":
                    raise JegalError(f"the bucket {self.bucket} does not exist: make it") from None
                if error.status == 404 or error.code == "KeyTooLongError":
                    raise FileNotFoundError(errno.ENOENT, "No such file", address) from None
                passing = error.status in _PASSING_STATUSES or error.code in _PASSING_CODES
                if not passing and error.status in (400, 403) and not renewed:
                    renewed, self._url = True, ""  # a file of credentials may have been replaced
                    continue
                if not passing or retries == len(PAUSES):
                    error.args = (f"cannot {verb} {address}: {error}",)
                    raise
            except HTTPError as error:
                silent = isinstance(error, ConnectTimeoutError | ReadTimeoutError | SSLError)
                if silent and retries and not self._answered:
                    raise StorageError(
                        f"S3 does not answer at {self._url} ({_cause(error)}), so "
                        f"s3://{self.bucket} cannot be used: start it, or correct AWS_ENDPOINT_URL"
                    ) from error
                if retries == len(PAUSES):
                    raise StorageError(
                        f"cannot {verb} {address}: S3 cannot be reached ({_cause(error)})"
                    ) from error
            except (BotoCoreError, ClientError, RuntimeError) as error:  # the last: expired keys
                if (retries and not self._answered) or retries == len(PAUSES):
                    raise StorageError(
                        f"cannot {verb} {address}: AWS credentials or settings are unusable "
                        f"({_cause(error)})"
                    ) from error
            time.sleep(PAUSES[retries] * _jitter.uniform(0.5, 1))
            retries += 1

    def _open(self) -> None:
        with self._lock:
            if self._url:
                return
            session = botocore.session.Session()
            # An unsigned link shows where the user's settings put the bucket, and costs no request.
            client = session.create_client(
                "s3",
                region_name=os.environ.get("AWS_REGION"),
                config=Config(signature_version=botocore.UNSIGNED, parameter_validation=False),
            )
            link = client.generate_presigned_url("get_object", {"Bucket": self.bucket, "Key": "k"})
            parts = urlsplit(link)
            self._path = parts.path.removesuffix("/k")
            self._region = client.meta.region_name.replace("aws-global", "us-east-1")
            try:
                self._credentials = session.get_credentials()
            except OSError as error:
                raise StorageError(f"cannot read the AWS credentials: {error}") from error
            manager = urllib3.PoolManager(
                maxsize=_KEPT_CONNECTIONS, ca_certs=session.get_config_variable("ca_bundle")
            )
            self._pool = manager.connection_from_url(link)
            self._url = f"{parts.scheme}://{parts.netloc}"


def _refusal(response: BaseHTTPResponse) -> Refusal:
    text = response.data.decode(errors="replace")
    code, message = (re.search(f"<{tag}>(.*?)</{tag}>", text) for tag in ("Code", "Message"))
    cause = f"S3 answered {response.status} {code[1] if code else response.reason}"
    if message:
        cause += f" ({message[1][:200].rstrip('.')})"
    if response.status in (301, 400) and (region := response.headers.get("x-amz-bucket-region")):
        cause += f"; the bucket is in {region}, so AWS_REGION must be that"
    refusal = Refusal(cause)
    refusal.status, refusal.code = response.status, code[1] if code else ""
    return refusal


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return " ".join(str(error).split())[:200]
