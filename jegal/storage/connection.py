"""Signed requests to one bucket, which are retried for as long as retrying can help.

botocore finds the credentials and the bucket's address, and signs. urllib3 sends. No complete
client would do: boto3 takes over twice the CPU a request, pyarrow has no conditional writes
and asks for a file's size before each read, and obstore hangs in a forked process.
"""

import errno
import os
import random
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import botocore.session
import urllib3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest, AWSResponse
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
# A 404 that names no cause is not from S3, but from a gateway that has lost it.
_PASSING_STATUSES = {404, 408, 429, 500, 502, 503, 504}
_PASSING_CODES = {
    *("ConditionalRequestConflict", "IncompleteBody", "InternalError"),
    *("OperationAborted", "RequestTimeout", "SlowDown"),
}
_jitter = random.SystemRandom()  # leaves a seeded generator alone, and differs after a fork


class Refusal(StorageError):
    """An error that S3 itself answered."""

    status = 0
    code = ""
    region: str | None = None


class _Route(NamedTuple):
    origin: str
    path: str  # empty where the bucket is part of the host's name
    region: str
    credentials: Any  # None for a public bucket
    pool: urllib3.HTTPConnectionPool


class Connection:
    """Safe to share between threads, but not across a fork."""

    def __init__(self, bucket: str) -> None:
        self.bucket = bucket
        # Each is given the key before an attempt to change it, and may raise.
        self.guards: list[Callable[[str], None]] = []
        self._answered = is_under_way()
        self._lock = threading.Lock()
        self._route: _Route | None = None
        self._region = os.environ.get("AWS_REGION")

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
        route = self._route or self._opened()
        target = f"{route.path}/{quote(key, errors='surrogateescape')}" if key else route.path
        target = (target or "/") + (f"?{urlencode(query, quote_via=quote)}" if query else "")
        request = AWSRequest(method, route.origin + target, headers, body)
        if route.credentials:
            keys = route.credentials.get_frozen_credentials()  # renews those of a role
            S3SigV4Auth(keys, "s3", route.region).add_auth(request)
        response = route.pool.urlopen(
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
        retries, reopened = 0, False
        while True:
            route = None
            try:
                route = self._route or self._opened()
                return attempt()
            except Refusal as error:
                if error.code == "NoSuchBucket" and verb == "write":
                    raise JegalError(f"the bucket {self.bucket} does not exist: make it") from None
                missing = error.status == 404 and (error.code or method == "HEAD")
                if missing or error.code == "KeyTooLongError":
                    raise FileNotFoundError(errno.ENOENT, "No such file", address) from None
                passing = error.status in _PASSING_STATUSES or error.code in _PASSING_CODES
                # The bucket may be in another region, or a file of credentials have been replaced.
                if not passing and error.status in (301, 307, 400, 403) and not reopened:
                    self._reopen(route, error.region)
                    reopened = True
                    continue
                if not passing or retries == len(PAUSES):
                    error.args = (f"cannot {verb} {address}: {error}",)
                    raise
            except HTTPError as error:
                silent = isinstance(error, ConnectTimeoutError | ReadTimeoutError | SSLError)
                if silent and retries and not self._answered:
                    raise StorageError(
                        f"S3 does not answer at {route and route.origin} ({_cause(error)}), so "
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

    def _opened(self) -> _Route:
        with self._lock:
            self._route = self._route or _find_route(self.bucket, self._region)
            return self._route

    def _reopen(self, failed: _Route | None, region: str | None) -> None:
        """Look for the bucket and the credentials again, unless another thread already has."""
        with self._lock:
            if self._route is failed:
                self._route, self._region = None, region or self._region


def _find_route(bucket: str, region: str | None) -> _Route:
    def instead_of_sending(params: dict[str, Any], **_: Any) -> tuple[AWSResponse, Any]:
        return AWSResponse(params["url"], 200, {}, None), {"url": params["url"]}

    session = botocore.session.Session()
    config = Config(signature_version=botocore.UNSIGNED, parameter_validation=False)
    try:
        client = session.create_client("s3", region, config=config)
        credentials = session.get_credentials()
    except (ValueError, OSError) as error:
        raise StorageError(f"the AWS settings are unusable ({_cause(error)})") from error
    # The request that botocore would make shows where the user's settings put the bucket.
    client.meta.events.register("before-call.s3.HeadObject", instead_of_sending)
    url = urlsplit(client.head_object(Bucket=bucket, Key="key")["url"])
    origin = f"{url.scheme}://{url.netloc}"
    pools = urllib3.PoolManager(
        maxsize=_KEPT_CONNECTIONS, ca_certs=session.get_config_variable("ca_bundle")
    )
    region = client.meta.region_name.replace("aws-global", "us-east-1")
    path = url.path.removesuffix("/key")
    return _Route(origin, path, region, credentials, pools.connection_from_url(origin))


def _refusal(response: BaseHTTPResponse) -> Refusal:
    text = response.data.decode(errors="replace")
    code, message = (re.search(f"<{tag}>(.*?)</{tag}>", text) for tag in ("Code", "Message"))
    cause = f"S3 answered {response.status} {code[1] if code else response.reason}"
    if message:
        cause += f" ({message[1][:200].rstrip('.')})"
    refusal = Refusal(cause)
    refusal.status, refusal.code = response.status, code[1] if code else ""
    refusal.region = response.headers.get("x-amz-bucket-region")
    return refusal


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return " ".join(str(error).split())[:200]
