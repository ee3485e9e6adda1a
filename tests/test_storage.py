import pickle
from contextlib import suppress

from jegal import storage
from jegal.storage import Location


def test_s3_goes_to_the_configured_endpoint(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:2")
    assert b"127.0.0.1:2" in pickle.dumps(storage._s3.__wrapped__())


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    file = Location.of(tmp_path) / "a.txt"
    file.write_bytes(b"old")
    with suppress(ZeroDivisionError), file.writing() as path:
        path.write_bytes(b"half")
        raise ZeroDivisionError
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
