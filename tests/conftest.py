import json
import os
import signal
import uuid
from pathlib import Path

import pytest

from jegal.privacy import turn_off_telemetry

collect_ignore = ["gpu"]  # `make gpu` runs these
turn_off_telemetry()  # for the tests that import a library themselves
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test-key",
    AWS_SECRET_ACCESS_KEY="test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    DOCKER_HOST=f"unix://{os.devnull}",  # `mlflow server` would reach for this host's Docker
    JEGAL_RELEASED_URL="no-address",  # no test may download the authors' weights
)
for name in (
    "RAY_ADDRESS",
    "MLFLOW_TRACKING_URI",
    "JEGAL_WORKSPACE",
    "JEGAL_EXECUTOR",
    "AWS_ENDPOINT_URL_S3",
):
    os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Keeps the records of the tests' outputs out of the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real recordings and reference outputs."""
    folder = Path(os.environ.get("JEGAL_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        reason = f"no test data in {folder}; set JEGAL_TEST_DATA"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)
    return folder.resolve()


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    from tests.small import write_text_encoder

    return write_text_encoder(tmp_path_factory.mktemp("text-encoder"))


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Twelve synthetic recordings of three speakers, one for each split."""
    from jegal.recordings.synthetic import write_demo_sources

    speakers = {"train": 1, "validation": 1, "test": 1}
    return write_demo_sources(tmp_path_factory.mktemp("synthetic"), speakers=speakers)


@pytest.fixture(scope="session")
def corpus(manifest, tmp_path_factory):
    from tests.small import ingest

    return ingest(manifest, tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def model_folder(corpus, text_encoder, tmp_path_factory):
    """An untrained model of keypoints."""
    from jegal.training.build import build_model
    from tests.small import tiny_settings

    folder = tmp_path_factory.mktemp("model")
    settings = tiny_settings(text_encoder, "preprocess.asr=openai/whisper-tiny")
    origin = {"corpus": corpus.identity(), "split_by": corpus.split_by, "synthetic": True}
    build_model(folder, corpus, settings, None, None, origin)
    return folder


@pytest.fixture(scope="session")
def sync_model_folder(corpus, tmp_path_factory):
    """A GestSync model that has learned the beats of synthetic speakers."""
    from jegal.models.folder import WEIGHTS, save_weights
    from jegal.training.build import build_sync_model
    from tests.syncing import Speakers, pretrained, sync_settings

    folder = tmp_path_factory.mktemp("gestsync")
    build_sync_model(folder, corpus, sync_settings(), None, {})
    network = pretrained(Speakers(range(24), 500), "training.epochs=3")
    save_weights(folder / WEIGHTS, network.state_dict())
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The workspace, the result and the log of one real `jegal demo`."""
    from tests import small

    folder = tmp_path_factory.mktemp("demo")
    done = small.jegal("demo", "--json", cwd=folder)
    return folder / "jegal-workspace", json.loads(done.stdout), done.stderr


@pytest.fixture(scope="session")
def demo_model(request):
    """The folder of the demo's model. JEGAL_DEMO_MODEL names one that is already trained."""
    if trained := os.environ.get("JEGAL_DEMO_MODEL"):
        return Path(trained)
    (folder,) = request.getfixturevalue("demo")[0].glob("runs/*/model")
    return folder


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    from tests.servers import seaweed

    with seaweed(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture
def proxy(s3_endpoint, monkeypatch):
    """A proxy before a real S3 server, through which this test's requests go."""
    from infra.s3_proxy import s3_proxy

    with s3_proxy(s3_endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


@pytest.fixture
def s3(proxy):
    """An empty folder on that server."""
    from jegal.storage import Location
    from tests.servers import BUCKET

    return Location.of(f"s3://{BUCKET}/{uuid.uuid4().hex}")


@pytest.fixture
def quick_retries(monkeypatch):
    """This process makes as many attempts at a request as ever, but does not pause."""
    from jegal.storage import connection

    monkeypatch.setattr(connection, "PAUSES", [0] * len(connection.PAUSES))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch, request):
    """Run a command in this process, in a scratch folder; returns its output and its errors."""
    from jegal.cli import main

    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("slow"):  # a child process takes seconds to start
        monkeypatch.setenv("JEGAL_EXECUTOR", "process")

    def run(*arguments, status=0):
        capsys.readouterr()
        returned = main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert returned == status, output.err
        return output

    return run
