import asyncio
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import numpy as np
import pytest
import requests
from mlflow.pyfunc import scoring_server

import jegal
from infra.stack import answers, free_ports
from jegal.media.audio import read_audio
from jegal.registry.serving import FOLDERS_VARIABLE, is_served
from tests.folder_buckets import folders_as_buckets
from tests.servers import running, wait_for

REFUSED = "may not read"


@pytest.fixture(scope="module")
def saved(model_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pyfunc") / "model"
    options = {"loader_module": "jegal.registry.pyfunc", "pip_requirements": []}
    mlflow.pyfunc.save_model(folder, data_path=str(model_folder), **options)
    return folder


@pytest.fixture(scope="module")
def model(saved):
    return mlflow.pyfunc.load_model(str(saved))


@pytest.fixture(scope="module")
def send(model):
    """Through MLflow's own handling of a request, without a socket."""

    def send(row, form="dataframe_records"):
        body = json.dumps({form: [row]}, default=str)
        try:
            reply = scoring_server.invocations(body, "application/json", model, None)
        except mlflow.MlflowException as error:
            return error.message.rpartition("Error: ")[2]
        return json.loads(reply.response)["predictions"][0]

    return send


@pytest.fixture
def host(tmp_path, manifest, monkeypatch):
    """A folder that is served, beside one that is not."""
    for folder in ("served", "served-not"):
        (tmp_path / folder).mkdir()
        for file in manifest.parent.glob("synthetic-00-0.*"):
            shutil.copy(file, tmp_path / folder / f"talk{file.suffix}")
        (tmp_path / folder / "notes.txt").write_text("private words")
    monkeypatch.setenv(FOLDERS_VARIABLE, f"s3://served/talks:{tmp_path}/served")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def content(manifest):
    """A recording as JSON, and as the files that hold it."""
    stem = manifest.parent / "synthetic-00-0"
    files = {"video": f"{stem}.npy", "audio": f"{stem}.wav", "words": f"{stem}.json"}
    row = {
        "video": np.load(files["video"]).tolist(),
        "audio": read_audio(Path(files["audio"])).tolist(),
        "words": [word._asdict() for word in jegal.read_words(files["words"])],
    }
    return row, files


def test_only_the_users_own_program_counts_as_not_served():
    async def handler():
        return is_served()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(is_served).result()
    assert asyncio.run(handler())
    assert not is_served()


def test_by_default_a_server_reads_no_file_and_the_users_program_any(
    host, send, model, monkeypatch
):
    monkeypatch.delenv(FOLDERS_VARIABLE)
    assert REFUSED in send({"words": "served/notes.txt"})
    assert model.predict([{"words": "served/notes.txt"}]).words[0] == ["private", "words"]


@pytest.mark.parametrize("form", ["dataframe_records", "inputs", "instances"])
@pytest.mark.parametrize("column", ["words", "video", "audio", "layout"])
def test_a_file_outside_is_refused_alike_whether_or_not_it_exists(host, send, column, form):
    (host / "served/link.txt").symlink_to(host / "served-not/notes.txt")
    (host / "served/broken.txt").symlink_to(host / "served-not/absent.txt")
    (host / "served/door").symlink_to(host / "served-not")
    outside = [
        *("served-not/notes.txt", "served-not/absent.txt", "served/../served-not/notes.txt"),
        *("served/link.txt", "served/broken.txt", "served/door/notes.txt", "served/door/absent"),
        *("s3://served/talks-not/a.txt", "s3://served/talks/../a.txt", "s3://other/a.txt"),
        *(f"file://{host}/served-not/notes.txt", host / "served-not/notes.txt", "served"),
    ]
    (reply,) = {send({"text": "a", column: path}, form) for path in outside}
    assert REFUSED in reply


def test_files_in_the_owners_folders_are_read(host, send, monkeypatch):
    (host / "served/talks").mkdir()
    (host / "served/talks/a.txt").write_text("on S3")
    (host / "served/link.txt").symlink_to("notes.txt")
    (host / "served/other.wav").symlink_to(host / "served-not/talk.wav")
    folders_as_buckets(monkeypatch, host)
    assert send({"words": "s3://served/talks/a.txt"})["words"] == ["on", "S3"]
    assert send({"words": "served/link.txt"})["words"] == ["private", "words"]
    assert send({"video": "served/talk.npy"})["gesture"]


@pytest.mark.parametrize(
    ("video", "link"),
    [("talk.npy", "talk.en.vtt"), ("talk.npy", "talk.WAV"), ("frames", "frames/0_keypoints.json")],
)
def test_a_sidecar_or_a_frame_that_links_outside_is_refused(host, send, video, link):
    (host / "served/frames").mkdir()
    (host / "served" / link).symlink_to(host / "served-not/notes.txt")
    assert REFUSED in send({"video": f"served/{video}"})


@pytest.mark.parametrize("form", ["dataframe_records", "inputs"])
def test_content_that_is_sent_gives_what_its_files_give(send, model, content, form):
    row, files = content
    (expected,) = model.predict([files]).to_dict("records")
    for words in (row["words"], [list(word.values()) for word in row["words"]]):
        found = send(row | {"words": words}, form)
        assert found["words"] == expected["words"]
        for kind in ("gesture", "content"):
            np.testing.assert_allclose(found[kind], expected[kind], atol=1e-5)


def test_content_in_a_wrong_form_is_refused_with_the_reason(send, content):
    assert "dataframe_records" in send({"video": content[0]["video"]}, "instances")
    assert "a start and an end" in send({"words": ["big", "one"]})
    assert "`video` is not in the form" in send({"video": ["notes.txt"]})
    assert "16 kHz" in send({"audio": [100_000], "text": "big"})


@pytest.mark.slow
def test_mlflows_own_server_takes_content_and_reads_no_other_file(saved, host, content):
    (port,) = free_ports(1)
    programs = Path(sys.executable).parent
    command = [programs / "mlflow", "models", "serve", "-m", saved, "--env-manager", "local"]
    command += ["--host", "127.0.0.1", "--port", port]
    variables = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    del variables[FOLDERS_VARIABLE]

    def post(*rows):
        address = f"http://127.0.0.1:{port}/invocations"
        return requests.post(address, json={"dataframe_records": rows}, timeout=120)

    with running(command, host / "log", env=variables):
        wait_for(lambda: answers("127.0.0.1", port), "the server")
        whole, sentence = post(content[0], {"text": "a big idea"}).json()["predictions"]
        refused = post({"words": str(host / "served/notes.txt")})
    assert len(whole["gesture"]) == len(content[0]["video"])
    assert len(whole["content"]) == len(content[0]["words"])
    assert sentence["words"] == ["a", "big", "idea"]
    assert refused.status_code == 400 and REFUSED in refused.text and "private" not in refused.text


def test_a_recordings_options_are_columns(send, content):
    video = content[0]["video"][:100]
    options = {"fps": 50, "layout": "MediaPipe", "frame_size": [1920, 1080], "up": "-y"}
    assert len(send({"video": video} | options, "inputs")["gesture"]) == 50


def test_a_layout_file_is_checked_under_the_name_that_is_opened(host, send, monkeypatch):
    monkeypatch.chdir(host / "served")
    assert REFUSED in send({"video": "talk.npy", "layout": f" {host}/served-not/notes.txt"})
