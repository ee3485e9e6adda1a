import json
import shutil

import pytest
from huggingface_hub import snapshot_download

from jegal import hub
from jegal.errors import JegalError
from tests.hub_server import FIRST, NAME, SECOND, hub_server

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


def model_files(weights):
    return {
        "config.json": b"{}",
        "tokenizer.json": b"words",
        "tokenizer_config.json": b"casing",
        "model.safetensors.index.json": json.dumps(
            {"weight_map": dict(enumerate(SHARDS))}
        ).encode(),
        **{shard: f"{weights} {shard}".encode() for shard in SHARDS},
        "pytorch_model.bin": b"the same weights in another form",
        "onnx/config.json": b"another runtime's",
    }


@pytest.fixture
def server(tmp_path, monkeypatch):
    commits = {FIRST: model_files("first"), SECOND: model_files("second")}
    with hub_server(commits, tmp_path, monkeypatch) as server:
        yield server


def test_a_model_is_downloaded_once_with_one_form_of_its_weights(server):
    folder = hub.fetch_model(NAME)
    assert hub.revision_of(folder) == FIRST
    assert {file.name for file in folder.iterdir()} == {
        name for name in server.commits[FIRST] if "bin" not in name and "/" not in name
    }
    server.requests.clear()
    server.main = SECOND
    assert hub.fetch_model(NAME) == hub.fetch_model(NAME, FIRST) == folder
    assert server.requests == []


def test_a_pinned_revision_is_used_whatever_is_cached_or_newest(server):
    server.main = SECOND
    newest = hub.fetch_model(NAME)
    assert (hub.fetch_model(NAME, FIRST) / SHARDS[0]).read_bytes().startswith(b"first")
    assert hub.fetch_model(NAME) == newest
    with pytest.raises(JegalError, match=f"at revision {'c' * 40}"):
        hub.fetch_model(NAME, "c" * 40)


@pytest.mark.parametrize("revision", [None, FIRST])
@pytest.mark.parametrize("lost", [SHARDS[1], "tokenizer_config.json"])
def test_an_interrupted_download_resumes(server, lost, revision):
    server.failing = [lost]
    for _ in range(2):
        with pytest.raises(JegalError, match="not cached whole"):
            hub.fetch_model(NAME, revision)
    server.failing, server.requests = [], []
    folder = hub.fetch_model(NAME, revision)
    assert all((folder / name).is_file() for name in [lost, *SHARDS])
    assert not any(path.endswith("/config.json") for path in server.requests)


@pytest.mark.parametrize("lost", [SHARDS[0], "model.safetensors.index.json", "tokeniz*", "config*"])
def test_a_cache_that_another_program_half_filled_is_completed(server, lost):
    snapshot_download(NAME, ignore_patterns=[lost, "*.bin"])
    server.away = True
    with pytest.raises(JegalError, match="not cached whole"):
        hub.fetch_model(NAME)
    server.away = False
    assert any(hub.fetch_model(NAME).glob(lost))


def test_a_cache_that_another_program_filled_needs_no_connection(server):
    folder = snapshot_download(NAME)
    server.requests.clear()
    assert str(hub.fetch_model(NAME)) == folder
    assert server.requests == []


def test_an_aligner_is_not_complete_without_its_preprocessor(server):
    files = {
        "config.json": b'{"architectures": ["Wav2Vec2ForCTC"]}',
        "preprocessor_config.json": b"1",
    }
    server.commits[FIRST] |= files
    snapshot_download(NAME, ignore_patterns="preprocessor*")
    assert (hub.fetch_model(NAME) / "preprocessor_config.json").is_file()


@pytest.mark.parametrize("changed", [SHARDS[1], "tokenizer.json", "config.json"])
def test_a_folder_is_known_by_its_content(tmp_path, changed):
    folder = tmp_path / "own"
    folder.mkdir()
    for name in [*SHARDS, "tokenizer.json", "config.json"]:
        (folder / name).write_text(name)
    revision = hub.revision_of(folder)
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "notes.txt").write_text("Trained on Monday.")
    assert hub.fetch_model(str(copy), revision) == copy

    (folder / changed).write_text("trained further")
    with pytest.raises(JegalError, match=f"{hub.revision_of(folder)}, but {revision} is needed"):
        hub.fetch_model(str(folder), revision)
    with pytest.raises(JegalError, match="does not exist"):
        hub.fetch_model(str(tmp_path / "gone"), revision)


def test_fetch_models_gets_a_models_own_revisions(server, cli, model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("jegal.speech.transcriber.fetch_speech_models", lambda *_: None)
    file = shutil.copytree(model_folder, tmp_path / "model") / "model.json"
    description = json.loads(file.read_text())
    description["settings"]["model"]["text_encoder"] = NAME
    description["settings"]["preprocess"]["asr"] = "openai/whisper-tiny"
    description["inputs"]["text_revision"] = SECOND
    file.write_text(json.dumps(description))
    printed = json.loads(cli("fetch-models", "model", "--json").out)
    assert printed["models"] == [NAME, "openai/whisper-tiny"]
    server.away = True
    assert hub.revision_of(hub.fetch_model(NAME, SECOND)) == SECOND
    assert "not both" in cli("fetch-models", "model", "--preset", "small", status=2).err
