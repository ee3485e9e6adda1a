"""A stand-in for the Hugging Face Hub, on this machine."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants, file_download, hf_api

NAME, FIRST, SECOND = "lab/encoder", "a" * 40, "b" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append(path)
        asked, _, file = path.partition("/resolve/")[2].partition("/")
        asked = asked or path.partition("/revision/")[2] or "main"
        commit = server.main if asked == "main" else asked
        if commit not in server.commits or file in server.failing or server.away:
            self.send_error(404)
            return
        files = server.commits[commit]
        listing = {"id": NAME, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        body = files[file] if file else json.dumps(listing).encode()
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def hub_server(commits, tmp_path, monkeypatch):
    """It serves each commit's files, by name. The caches start empty."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.commits = commits
    server.main, server.failing, server.away, server.requests = FIRST, [], False, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    # huggingface_hub reads HF_ENDPOINT and its other variables once, when it is imported.
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("JEGAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert file_download.hf_hub_url(NAME, "config.json").startswith(endpoint)
    yield server
    server.shutdown()
    server.server_close()
