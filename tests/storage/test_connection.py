"""Where requests go and how they are signed, by the settings that AWS's own tools read."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jegal.errors import StorageError
from jegal.storage import Location, connection, s3

FILE = Location.of("s3://talks/a")


@pytest.fixture
def server(monkeypatch):
    """Records each request, and answers with its `answer(path, authorization)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append(self.headers)
            status, headers, body = server.answer(self.path, self.headers["Authorization"])
            self.send_response_only(status)
            date = {"Last-Modified": self.date_time_string(), "Content-Length": len(body)}
            for name, value in (headers | date).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setattr(s3, "_buckets", {})
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("endpoint", "address"),
    [
        (None, "https://talks.s3.eu-west-1.amazonaws.com"),
        ("http://seaweedfs:8333", "http://seaweedfs:8333/talks"),
    ],
)
def test_a_buckets_address_is_found_without_a_request(monkeypatch, endpoint, address):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    if endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
    route = connection._find_route("talks", "eu-west-1")
    assert (route.origin + route.path, route.region) == (address, "eu-west-1")


@pytest.mark.parametrize("role", ["pod identity", "web identity"])
def test_a_roles_keys_are_renewed_before_they_expire(server, monkeypatch, tmp_path, role):
    def answer(path, authorization):
        if path == "/talks/a":
            return 200, {}, authorization
        number = len(server.seen)
        end = (datetime.now(UTC) + timedelta(seconds=55)).isoformat()  # soon enough to renew
        keys = {"AccessKeyId": f"key-{number}", "SecretAccessKey": "secret", "Expiration": end}
        if role == "pod identity":
            return 200, {}, json.dumps(keys | {"Token": "session"})
        fields = "".join(f"<{k}>{v}</{k}>" for k, v in (keys | {"SessionToken": "session"}).items())
        result = "AssumeRoleWithWebIdentityResult"
        return 200, {}, f"<R><{result}><Credentials>{fields}</Credentials></{result}></R>"

    (token := tmp_path / "token").write_text("a-token")
    variables = {
        "pod identity": {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{server.url}/role",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token,
        },
        "web identity": {
            "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/jegal",
            "AWS_WEB_IDENTITY_TOKEN_FILE": token,
        },
    }
    for name, value in (variables[role] | {"HOME": tmp_path}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    server.answer = answer
    first, second = (FILE.read_bytes().partition(b"/")[0] for _ in range(2))
    assert b"Credential=key-" in first and b"Credential=key-" in second and first != second
    assert server.seen[-1]["X-Amz-Security-Token"] == "session"


def test_a_bucket_in_another_region_is_followed(server):
    moved = 301, {"x-amz-bucket-region": "eu-west-1"}, ""
    server.answer = lambda _, signed: (200, {}, "here") if "/eu-west-1/" in signed else moved
    assert FILE.read_bytes() == FILE.read_bytes() == b"here"
    assert len(server.seen) == 3


@pytest.mark.parametrize(("status", "cause"), [(404, "answered 404"), (200, "is not S3")])
def test_a_gateways_page_is_not_taken_for_an_empty_folder(server, quick_retries, status, cause):
    server.answer = lambda *_: (status, {}, "<html>Default backend</html>")
    with pytest.raises(StorageError, match=cause):
        FILE.files()
