"""`jegal export`, and `hf://` against a server on this machine."""

import json
import pickle
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from huggingface_hub import ModelCard

import jegal
from jegal.jobs.runs import make_request
from jegal.jobs.serialised import SerialisedModel
from tests.hub_server import FIRST, NAME, SECOND, hub_server
from tests.spotting.conversations import conversation

ADDRESS = f"hf://{NAME}"


@pytest.fixture
def server(tmp_path, monkeypatch):
    with hub_server({}, tmp_path, monkeypatch) as server:
        yield server


def files_of(folder):
    found = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def edited(model_folder, change):
    shutil.copytree(model_folder, "model")
    description = json.loads(Path("model/model.json").read_text())
    change(description)
    Path("model/model.json").write_text(json.dumps(description))
    return description


def test_an_export_holds_nothing_private_and_works_without_this_machines_folders(
    cli, server, model_folder, text_encoder, tmp_path
):
    encoder = shutil.copytree(text_encoder, tmp_path / "secret-encoder")
    config = json.loads((encoder / "config.json").read_text())
    (encoder / "config.json").write_text(json.dumps(config | {"_name_or_path": "/home/secret"}))
    (encoder / "notes.txt").write_text("secret")

    def private(description):
        description["settings"]["preprocess"] |= {"asr": "/secret/asr", "aligner": "../secret"}
        description["settings"]["model"] |= {
            "text_encoder": str(encoder),
            "backbone": "s3://secret",
        }
        description["inputs"]["text_revision"] = jegal.hub.revision_of(encoder)
        description["origin"]["initial_model"] = {"note": "secret"}

    before = edited(model_folder, private)
    Path("model/history.json").write_text("secret")
    wanted = jegal.embed("model", text="a big idea").content
    cli("export", "model", "--out", "shared", "--license", "cc-by-4.0")
    files = server.commits[FIRST] = files_of("shared")
    marks = before["training_fingerprints"]
    assert marks
    for text in ("secret", str(tmp_path.parent), before["origin"]["corpus"], *marks):
        assert not [name for name, content in files.items() if text.encode() in content], text
    card = ModelCard.load("shared/README.md")
    assert (card.data.license, "**synthetic**" in card.text) == ("cc-by-4.0", True)

    shutil.rmtree(encoder)
    for name in (ADDRESS, "shared"):
        np.testing.assert_array_equal(jegal.embed(name, text="a big idea").content, wanted)
    jegal.load(ADDRESS).save("saved")
    with patch.dict(sys.modules, ray=SimpleNamespace(is_initialized=lambda: True)):
        sent = pickle.loads(pickle.dumps(SerialisedModel(Path("saved"))))
    shutil.rmtree(jegal.hub.cache_folder() / jegal.hub.BUNDLED)  # as on another node
    with sent.unpacked() as folder:
        np.testing.assert_array_equal(jegal.embed(folder, text="a big idea").content, wanted)
    assert "already exists" in cli("export", "model", "--out", "shared", status=2).err


@pytest.mark.slow
def test_an_export_that_brings_its_encoder_is_fine_tuned_and_exported_again(
    cli, server, model_folder, text_encoder, corpus, tmp_path
):
    encoder = shutil.copytree(text_encoder, tmp_path / "encoder")
    edited(model_folder, lambda d: d["settings"]["model"].update(text_encoder=str(encoder)))
    cli("export", "model", "--out", "shared")
    shutil.rmtree(encoder)
    chosen = "--set=training.epochs=1", "--set=training.batch_size=12"
    tuned = json.loads(cli("train", corpus.root, "--init=shared", *chosen, "--json").out)["model"]
    wanted = jegal.embed(tuned, text="a big idea").content
    assert not np.array_equal(jegal.embed("shared", text="a big idea").content, wanted)

    kept = jegal.hub.cache_folder() / jegal.hub.BUNDLED
    for folder in ("shared", kept):
        shutil.rmtree(folder)
    cli("export", tuned, "--out", "again")
    shutil.rmtree(kept)
    np.testing.assert_array_equal(jegal.embed("again", text="a big idea").content, wanted)


@pytest.mark.parametrize(
    "origin", [{"released": "x"}, {"initial_model": {"backbone_model": {"released": "x"}}}]
)
def test_the_authors_terms_follow_their_weights(cli, model_folder, origin):
    edited(model_folder, lambda description: description["origin"].update(origin))
    assert "ask them" in cli("export", "model", "--out", "a", "--license", "mit", status=2).err
    assert not Path("a").exists()
    assert "ask them" in cli("export", "model", "--out", "a").err
    card = ModelCard.load("a/README.md")
    assert (card.data.license, "ask them" in card.text) == ("other", True)


def test_a_shared_model_is_named_by_its_commit(cli, server, model_folder, sync_model_folder):
    for commit, model in ((FIRST, model_folder), (SECOND, sync_model_folder)):
        cli("export", model, "--out", commit)
        server.commits[commit] = files_of(commit)
    assert "named no licence" in ModelCard.load(f"{SECOND}/README.md").text
    first, second, talk = f"{ADDRESS}@{FIRST}", f"{ADDRESS}@{SECOND}", conversation(3, 100)
    assert jegal.spot(ADDRESS, talk.keypoints[:, 0], talk.words).model == first
    printed = cli("embed", ADDRESS, "--text", "big", "--out", "a.npz", "--json").out
    assert json.loads(printed)["model"] == first

    server.main = SECOND
    request = make_request(None, None, [f"model.backbone={ADDRESS}"], None, None, "jegal", None)
    assert request.settings.model.backbone == jegal.load(f"{ADDRESS}@main").name == second
    server.requests.clear()
    assert jegal.load(first).description.kind == "jegal"
    assert not server.requests
    server.away = True
    assert jegal.load(ADDRESS).name == second


def test_what_is_absent_or_cut_short_is_refused_and_then_resumed(cli, server, model_folder):
    cli("export", model_folder, "--out", "shared")
    server.commits |= {FIRST: files_of("shared"), SECOND: {"config.json": b"{}"}}
    server.failing = ["weights.safetensors"]
    for revision, cause in (
        (FIRST, "could not be downloaded"),
        (SECOND, "is no jegal model"),
        ("v9", "check the name"),
    ):
        with pytest.raises(jegal.JegalError, match=cause):
            jegal.load(f"{ADDRESS}@{revision}")
    server.failing = []
    assert jegal.load(f"{ADDRESS}@{FIRST}").description.kind == "jegal"
