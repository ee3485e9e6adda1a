"""A user's mistake is one line that names the cause, and exit status 2."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.small import ingest, read_manifest, write_manifest


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "absent"], "absent does not exist"),
        (["preprocess", "absent.mp4", "--out", "corpus"], "absent.mp4 does not exist"),
        (["inspect", "absent"], "is not a corpus: it does not exist"),
        (["inspect", "gs://bucket/corpus"], "a local path or an s3:// address"),
        (["train", "absent"], "is not a corpus"),
        (["train", "c", "--set", "loss.bta=1"], "the nearest is 'loss.beta'"),
        (["train", "c", "--preset", "huge"], "unknown preset 'huge'"),
        (["train", "c", "--config", "absent.yaml"], "absent.yaml"),
        (["train", "c", "--name", "../up"], "--name takes letters"),
        (["train", "c", "--epochs", "3"], "--epochs"),
        (["embed", "absent", "--text", "hello", "--out", "a.npz"], "is not a model folder"),
        (["embed", "absent", "--text", "hello", "--out", "a.txt"], ".npz or .parquet"),
        (
            ["embed", "models:/jegal@champion", "--text", "a", "--out", "a.npz"],
            "no model is registered",
        ),
        (["import-released", "--jegal", "jegal.pth"], "both --gestsync and --jegal"),
        (["embed", "relased", "--text", "a", "--out", "a.npz"], "MODEL is `released`"),
        (["spot"], "MODEL is `released`"),
        (["spot", "talk.mp4"], "MODEL is `released`"),
        (["index", "talk.mp4", "--out", "index"], "MODEL is `released`"),
        (["export", "hf://no-owner", "--out", "shared"], "is not hf://OWNER/NAME"),
    ],
)
def test_one_line(cli, arguments, cause):
    output = cli(*arguments, status=2)
    (line,) = output.err.splitlines()
    assert cause in line
    assert not output.out


def test_scores_do_not_replace_the_corpus_or_its_manifest(cli, corpus, manifest):
    for kept in (manifest, corpus.root / "corpus.json"):
        said = cli("evaluate", "absent", corpus.root, "--out", kept, status=2).err
        assert f"would overwrite {kept.name}" in said


def test_a_train_split_of_one_clip_is_refused(cli, tmp_path):
    rows = []
    for number, split in enumerate(["train", "validation", "validation"]):
        np.save(file := tmp_path / f"{number}.npy", np.random.default_rng(number).random((30, 4)))
        rows.append({"features": file, "text": "a big wave", "split": split})
    ingest(write_manifest(tmp_path / "three.csv", rows), "corpus")
    assert "two clips of 2 s for its train split" in cli("train", "corpus", status=2).err


def test_a_corpus_too_small_to_split(cli, manifest, model_folder, tmp_path):
    rows = [row | {"split": ""} for row in read_manifest(manifest)[-2:]]
    ingest(listing := write_manifest(tmp_path / "two.csv", rows), "corpus")
    for arguments in (["run", listing], ["train", "corpus"], ["evaluate", model_folder, "corpus"]):
        (line,) = cli(*arguments, status=2).err.splitlines()
        assert "too small to split" in line
    assert "SYNTHETIC" in cli("evaluate", model_folder, "corpus", "--split", "all").out


def test_a_held_out_split_never_holds_what_the_model_was_trained_on(cli, manifest, model_folder):
    rows = [row | {"split": "test"} for row in read_manifest(manifest)]
    rows[0]["keypoints"] = shutil.copyfile(rows[0]["keypoints"], "renamed.npy")
    ingest(write_manifest(Path("relabelled.csv"), rows), "corpus")
    log = cli("evaluate", model_folder, "corpus").err
    assert "4 track(s) that the model was trained on are left out" in log


def test_a_damaged_corpus(cli, corpus):
    copy = Path(shutil.copytree(corpus.root.path, "copy"))
    for name in ("index.parquet", "corpus.json"):
        (copy / name).write_text("{")
        assert f"{name} is damaged" in cli("inspect", copy, status=2).err


def test_help_imports_nothing_heavy():
    code = "import sys, jegal.cli; jegal.cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "ray", "mlflow", "numpy", "pyarrow", "pydantic"} & {*loaded.stdout.split()}


def test_one_stretch_attributed_to_two_speakers(cli, manifest):
    row = read_manifest(manifest)[0]
    listing = write_manifest(Path("twice.csv"), [row, row | {"speaker": "another"}])
    (line,) = cli("preprocess", listing, "--out", "corpus", status=2).err.splitlines()
    assert "listed for two speakers" in line
