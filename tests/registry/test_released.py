"""The download, against a server on this machine."""

import io
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import torch

from jegal.errors import JegalError
from jegal.registry import released
from jegal.registry.released import download_released, released_model


def checkpoint(value):
    buffer = io.BytesIO()
    torch.save({"state_dict": {"weight": torch.full([50_000], value)}}, buffer)
    return buffer.getvalue()


FILES = {"gestsync.pth": checkpoint(1.0), "jegal.pth": checkpoint(2.0)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.rsplit("/", 1)[1]
        self.server.requests.append(self.path)
        fault = self.server.fault if name == "jegal.pth" else None
        body = b"<html>Please sign in</html>" if fault == "page" else FILES[name]
        self.send_response(404 if fault == "absent" else 200)
        if fault != "cut, no length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if fault in (None, "page") else body[:1000])

    def log_message(self, *_):
        """Keep standard error for the progress bar."""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JEGAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def host():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.fault = [], None
        server.url = f"http://127.0.0.1:{server.server_port}/files"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def cached(cache):
    return {path.name: path.read_bytes() for path in cache.rglob("*") if path.suffix == ".pth"}


def test_both_files_arrive_once_with_progress_on_standard_error(host, cache, capsys):
    paths = download_released(host.url)
    assert [path.read_bytes() for path in paths] == list(FILES.values())
    assert cached(cache) == FILES
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)
    assert download_released(host.url + "/") == paths
    assert host.requests == ["/files/gestsync.pth", "/files/jegal.pth"]


def test_another_address_has_its_own_copies(host):
    assert not set(download_released(host.url)) & set(download_released(host.url + "/mirror"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("absent", "HTTP 404"),
        ("cut", "the connection failed"),
        ("cut, no length", "not a whole checkpoint"),
        ("page", "not a whole checkpoint"),
    ],
)
def test_a_failure_leaves_no_file_and_a_rerun_fetches_only_the_rest(host, cache, fault, cause):
    host.fault = fault
    with pytest.raises(JegalError, match=rf"\Acould not download jegal.pth .*{cause}.* again\Z"):
        download_released(host.url)
    assert list(cached(cache)) == ["gestsync.pth"]
    host.fault = None
    download_released(host.url)
    assert cached(cache) == FILES
    assert host.requests.count("/files/gestsync.pth") == 1


def test_an_unreachable_host_says_how_to_fetch_by_hand():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        with pytest.raises(JegalError, match=f"connection failed.* from {url} by hand"):
            download_released(url.replace("//", "//me:a-password@"))


def test_an_address_without_a_scheme_is_named():
    with pytest.raises(JegalError, match="not an http or https address"):
        download_released("checkpoints")


def test_a_cache_that_cannot_be_written_is_named(host, cache):
    cache.write_text("a file in the way")
    with pytest.raises(JegalError, match=f"Not a directory: {cache}"):
        download_released(host.url)


@pytest.fixture
def conversions(host, monkeypatch):
    """The checkpoints that were converted. test_released_models.py has the real conversion."""
    done = []

    def write(gestsync, jegal, folder):
        done.append([gestsync.read_bytes(), jegal.read_bytes()])
        folder.mkdir()
        (folder / "model.json").write_text("{}")

    monkeypatch.setenv("JEGAL_RELEASED_URL", host.url)
    monkeypatch.setattr("jegal.models.released.write_released", write)
    return done


def test_commands_that_race_download_and_convert_once(host, conversions):
    with ThreadPoolExecutor(4) as pool:
        (folder,) = {each.result() for each in [pool.submit(released_model) for _ in range(4)]}
    assert (folder / "model.json").is_file()
    assert (len(host.requests), conversions) == (2, [list(FILES.values())])


def test_a_killed_command_leaves_nothing_in_the_way(host, conversions):
    folder = released._folder(host.url)
    (folder / "partial-1" / "model").mkdir(parents=True)
    hold = "import filelock, sys\nwith filelock.FileLock(sys.argv[1]): print(); input()"
    command = [sys.executable, "-uc", hold, folder / ".lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline()
        other.kill()
    assert (released_model() / "model.json").is_file()
    assert not list(folder.glob("partial-*"))


def test_offline_it_names_the_files_and_the_folder_and_then_uses_them(host, conversions, cli):
    host.fault = "absent"
    for command in ("embed released --text a --out a.npz", "preprocess . --out c --preset paper"):
        said = cli(*command.split(), status=2).err.splitlines()[-1]
        assert f"fetch gestsync.pth and jegal.pth from {host.url}/" in said
    folder = Path(re.search(r"put them in (\S+)", said)[1])
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    host.requests.clear()
    assert released_model().parent == folder
    assert (host.requests, conversions) == ([], [list(FILES.values())])


def test_a_model_folder_of_that_name_is_still_opened(host, conversions, cli, model_folder):
    Path("released").symlink_to(model_folder)
    cli("embed", "released", "--text", "big", "--out", "a.npz")
    assert not host.requests
