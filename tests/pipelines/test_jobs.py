"""`ray job submit` against a head that the test starts."""

import json
import subprocess
import tempfile

import pytest

from jegal import load
from tests.servers import BIN, answers, free_ports, ray_environment, running, wait_for
from tests.small import ROOT, tiny_options

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def submit(tmp_path_factory):
    home = tmp_path_factory.mktemp("head")
    environment = ray_environment(home) | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    port, dashboard, agent = free_ports(3)
    with tempfile.TemporaryDirectory(prefix="ray") as scratch:  # sockets need a short path
        command = [
            *(BIN / "ray", "start", "--head", "--block", "--num-cpus=2", f"--temp-dir={scratch}"),
            *("--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1", f"--port={port}"),
            *(f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={agent}"),
        ]
        with running(command, home / "head.log", env=environment):
            wait_for(lambda: answers("127.0.0.1", dashboard) and answers("127.0.0.1", agent), "Ray")

            def submit(workflow, *arguments):
                job = [
                    "job",
                    "submit",
                    f"--address=http://127.0.0.1:{dashboard}",
                    "--working-dir=.",
                ]
                entry = ["python", f"workflows/{workflow}.py", *map(str, arguments)]
                command = [BIN / "ray", *job, "--", *entry]
                done = subprocess.run(
                    command, cwd=ROOT, env=environment, capture_output=True, text=True
                )
                return done.returncode, done.stdout + done.stderr

            yield submit


def document(status, output):
    assert status == 0, output
    return json.loads(next(line for line in output.splitlines() if line.startswith('{"')))


def test_preprocess_then_train_with_two_workers_then_evaluate(
    submit, manifest, text_encoder, tmp_path, cli
):
    corpus, workspace = tmp_path / "corpus", ["--workspace", tmp_path / "workspace"]
    assert document(*submit("preprocess", manifest, "--out", corpus, "--json"))["processed"] == 12
    options = tiny_options(text_encoder, "training.workers=2")
    status, output = submit("train", corpus, *options, *workspace, "--json")
    model = document(status, output)["model"]
    assert "on 2 worker(s)" in output
    assert load(model, workspace=workspace[1]).embed(text="so big").content.shape == (2, 32)

    on_ray = document(*submit("evaluate", model, corpus, *workspace, "--json"))["metrics"]
    here = json.loads(cli("evaluate", model, corpus, *workspace, "--json").out)["metrics"]
    assert on_ray == pytest.approx(here, abs=3)  # other threads round bfloat16 otherwise


def test_a_relative_path_for_results_is_refused(submit, corpus):
    status, output = submit("train", corpus.root)
    assert status != 0
    assert "give --workspace as an absolute path" in output
