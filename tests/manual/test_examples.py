"""The manual's examples, run as they are written. Each page's run in order, in one folder."""

import ast
import os
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from jegal import plugins
from jegal.cli.commands import app
from jegal.storage import Location
from tests.manual.pages import PAGES, blocks, commands, fenced

# The shell commands that are not run, and why. Those of jegal are still parsed.
LEFT_OUT = {
    r"^(make|pip|git|cd|\.) ": "it installs or tests the project, as .ci/run does",
    r"^(docker|kubectl|k8s/|aws|ray|jegal submit)": "it needs Docker or a cluster",
    r"secret[ (]|=http://127": "it gets the address or the keys of a cluster's server",
    r"^(hf|jegal fetch-\w+) |hf://|https://": "it needs an outside host",
    r"^(jegal ui|curl)\b|mlflow models serve": "it serves until Ctrl-C; tests/registry has these",
}
OUTPUT_OPTIONS = ("--out", "--clips", "--keypoints")
FILE_NAME = re.compile(r"[\w/{}.-]+\.(csv|eaf|html|json|mp4|np[yz]|rttm|TextGrid)")
MAKES_THE_CORPUS = re.compile(r'--out corpus\s|preprocess\(.*"corpus"')


def is_run(command):
    return not any(re.search(pattern, command) for pattern in LEFT_OUT)


def examples(page):
    """Each shell command that is run, and each block of Python, with its language."""
    for language, code in fenced(page):
        if language == "python":
            yield language, code
        elif language == "sh":
            yield from ((language, each) for each in commands(code) if is_run(each))


@pytest.mark.parametrize("page", PAGES)
def test_every_command_is_run_or_left_out_for_a_reason_and_parses(page):
    assert {language for language, _ in fenced(page)} <= {
        *("sh", "python", "text", "csv", "yaml", "toml", "sql")
    }
    for command in (each for code in blocks(page, "sh") for each in commands(code)):
        assert command.startswith(("jegal ", "export ")) or not is_run(command), command
        if command.startswith("jegal "):
            arguments = shlex.split(command)[1:]
            _, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
            if arguments[0] == "submit" and bound.args:
                app.parse_args(bound.args, print_error=False, exit_on_error=False)


@pytest.fixture(scope="module")
def inputs(shared, text_encoder, tmp_path_factory):
    from tests.manual import shortcuts
    from tests.manual.inputs import write_inputs

    folder = tmp_path_factory.mktemp("inputs")
    with pytest.MonkeyPatch.context() as monkeypatch:
        shortcuts.shrink_presets(monkeypatch, tmp_path_factory.mktemp("settings"), text_encoder)
        shortcuts.track_each_video_once(monkeypatch)
        shortcuts.work_in_this_process(monkeypatch)
        monkeypatch.chdir(folder)
        write_inputs(shared)
        yield folder


@pytest.fixture(scope="module")
def released(shared, tmp_path_factory):
    """The stand-ins for the released weights, on a server on this machine."""
    from tests.benchmark_lists import mirror_of
    from tests.stand_ins import write_checkpoints

    write_checkpoints(shared, folder := tmp_path_factory.mktemp("checkpoints"))
    with mirror_of(folder) as server, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("JEGAL_RELEASED_URL", server.url)
        monkeypatch.setenv("JEGAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture
def bucket(s3_endpoint, inputs, tmp_path, monkeypatch):
    """s3://bucket/talks, and the profile `lab` that reaches it."""
    import boto3

    keys = [os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    profile = "[lab]\naws_access_key_id = {}\naws_secret_access_key = {}\n".format(*keys)
    (tmp_path / "credentials").write_text(profile)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    (client := boto3.client("s3")).create_bucket(Bucket="bucket")
    for file in inputs.glob("talks/*"):
        client.upload_file(str(file), "bucket", f"talks/{file.name}")


def exists(name):
    if "{name}" in name:
        return any(Path().glob(name.replace("{name}", "*")))
    found = Location.of(name)
    return bool(found.files() if found.is_folder() else found.exists() and found.read_bytes())


def run_command(command, cli, monkeypatch):
    program, *words = shlex.split(command)
    if program == "export":
        for word in words:
            monkeypatch.setenv(*word.split("=", 1))
        return
    arguments = [
        each for word in words for each in (sorted(Path().glob(word)) if "*" in word else [word])
    ]
    outputs = [name for option, name in pairwise(words) if option in OUTPUT_OPTIONS]
    for earlier in filter(Path.is_file, map(Path, outputs)):
        earlier.unlink()
    printed = cli(*arguments)
    assert printed.out or printed.err
    assert [name for name in outputs if not exists(name)] == []
    assert not re.search(r"(?i)rejected:? [1-9]", printed.err), printed.err


def run_python(code, variables):
    exec(compile(code, "the example", "exec"), variables)
    texts = [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]
    assert [text for text in texts if FILE_NAME.fullmatch(str(text)) and not exists(text)] == []


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))])
def test_a_pages_examples_run(page, inputs, cli, request, monkeypatch):
    import mlflow

    code = "".join(f"{code}\n" for _, code in examples(page))
    absent = ["corpus"] if MAKES_THE_CORPUS.search(code) else []
    shutil.copytree(inputs, ".", ignore=shutil.ignore_patterns(*absent), dirs_exist_ok=True)
    if "released" in code:
        for checkpoint in request.getfixturevalue("released").iterdir():
            Path(checkpoint.name).symlink_to(checkpoint)
    if "s3://" in code:
        request.getfixturevalue("bucket")
    for kind in (plugins.VISUAL_ENCODERS, plugins.AUDIO_ENCODERS, plugins.LOSSES):
        monkeypatch.setattr(kind, "_classes", {})
    request.addfinalizer(lambda: mlflow.set_tracking_uri(None))

    variables = {"__name__": "__main__"}
    for language, example in examples(page):
        try:
            if language == "sh":
                run_command(example, cli, monkeypatch)
            else:
                run_python(example, variables)
        except Exception as error:
            error.add_note(f"The example on {page}:\n{example}")
            raise
