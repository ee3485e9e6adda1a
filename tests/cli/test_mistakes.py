"""A user's mistake is one line that names the cause, and exit status 2."""

import subprocess
import sys

import pytest

from tests.small import ingest, read_manifest, write_manifest


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "absent"], "absent does not exist"),
        (["preprocess", "absent.mp4", "--out", "corpus"], "absent.mp4 does not exist"),
        (["inspect", "absent"], "is not a corpus: it does not exist"),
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
        (["preprocess", ".", "--out", "c", "--preset", "paper"], "run `jegal import-released`"),
    ],
)
def test_one_line(cli, arguments, cause):
    output = cli(*arguments, status=2)
    (line,) = output.err.splitlines()
    assert cause in line
    assert not output.out


def test_a_corpus_too_small_to_split(cli, manifest, model_folder, tmp_path):
    rows = [row | {"split": ""} for row in read_manifest(manifest)[-2:]]
    ingest(listing := write_manifest(tmp_path / "two.csv", rows), "corpus")
    for arguments in (["run", listing], ["train", "corpus"], ["evaluate", model_folder, "corpus"]):
        (line,) = cli(*arguments, status=2).err.splitlines()
        assert "too small to split" in line
    assert "SYNTHETIC" in cli("evaluate", model_folder, "corpus", "--split", "all").out


def test_a_held_out_split_never_holds_what_the_model_was_trained_on(
    cli, corpus, model_folder, tmp_path
):
    import shutil

    import pyarrow as pa
    import pyarrow.parquet as pq

    copy = shutil.copytree(corpus.root.path, tmp_path / "grown")
    place, everything = (
        corpus.index.schema.get_field_index("split"),
        pa.array(["test"] * len(corpus.index)),
    )
    pq.write_table(corpus.index.set_column(place, "split", everything), copy / "index.parquet")
    assert (
        "4 track(s) that the model was trained on are left out"
        in cli("evaluate", model_folder, copy).err
    )


def test_help_imports_nothing_heavy():
    code = "import sys, jegal.cli; jegal.cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "ray", "mlflow", "numpy", "pyarrow"} & set(loaded.stdout.split())
