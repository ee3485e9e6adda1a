"""Of two commands that would write one folder, the second is refused and changes nothing."""

from pathlib import Path

import pytest

from jegal.corpus.writing import open_for_writing
from jegal.settings import PreprocessSettings
from jegal.storage import Location
from jegal.workspace import exclusively
from tests.small import tiny_options


def contents(folder):
    return {file: file.read_bytes() for file in Location.of(folder).files()}


def assert_refused(cli, folder, *command):
    with exclusively(Location.of(folder)):
        before = contents(folder)
        *_, line = cli(*command, status=2).err.splitlines()
        assert contents(folder) == before
    assert line == f"jegal: another jegal command is writing {Path(folder).absolute()}: wait for it"


def test_a_corpus_that_is_still_empty_keeps_its_settings(cli, manifest):
    open_for_writing(Location.of("corpus"), PreprocessSettings())
    command = "preprocess", manifest, "--out=corpus", "--set=preprocess.hands=false"
    assert_refused(cli, "corpus", *command)


def test_the_demos_speakers(cli):
    assert_refused(cli, "jegal-workspace/demo/synthetic", "demo")


def test_an_index(cli, model_folder, manifest):
    assert_refused(cli, "index", "index", model_folder, manifest, "--out=index")


@pytest.mark.slow
def test_a_run(cli, corpus, text_encoder):
    command = "train", corpus.root, "--name=one", *tiny_options(text_encoder)
    assert_refused(cli, "jegal-workspace/runs/one", *command)
