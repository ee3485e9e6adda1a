"""No container can be built in a test, so these hold the files to each other and to the code."""

import json
import re
import subprocess

import pytest

from infra.image_root import Image
from infra.stack import ROOT
from jegal.cluster.manifests import template
from jegal.privacy import NO_TELEMETRY
from tests.cluster.kubernetes.api import find, rendered
from tests.servers import tool

DOCKERFILE = (ROOT / "infra/Dockerfile").read_text()


def test_the_image_turns_off_the_same_telemetry_as_the_code():
    assert NO_TELEMETRY.items() <= dict(re.findall(r"\b([A-Z_]+)=(\S*)", DOCKERFILE)).items()


def test_the_image_gets_the_files_that_the_templates_link_to():
    wanted = set((ROOT / ".dockerignore").read_text().splitlines())
    links = list((ROOT / "jegal/cluster/templates").iterdir())
    assert links
    assert {f"!{link.resolve().relative_to(ROOT)}" for link in links} <= wanted


def test_the_check_of_the_image_knows_every_instruction_of_the_dockerfile(tmp_path):
    image = Image(tmp_path, DOCKERFILE)
    assert (image.user, image.folder) == ("1000:1000", "/home/jegal")
    assert "/site-packages/nvidia/cudnn/lib" in image.environment["LD_LIBRARY_PATH"]


def test_the_manifests_state_the_pinned_ray():
    stated = template("ray-cluster")["spec"]["rayVersion"]
    assert f"ray=={stated}" in (ROOT / "constraints.txt").read_text().split()


@pytest.mark.slow
def test_the_compose_file_validates_and_opens_only_loopback(tmp_path):
    def validate(values):
        (tmp_path / "env").write_bytes(values)
        files = ["-f", ROOT / "infra/compose.yaml", "--env-file", tmp_path / "env"]
        command = [tool("docker-compose"), *files, "config", "--format=json"]
        return subprocess.run(command, env={"HOME": tmp_path}, capture_output=True, text=True)

    assert "run make compose" in validate(b"").stderr
    done = validate(subprocess.check_output([ROOT / "infra/secrets.sh"]))
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    assert list(find(services, "host_ip")) == ["127.0.0.1"] * len(list(find(services, "published")))
    assert len(list(find(services, "build"))) == 1  # two builds of one tag would race
    assert set(find(services, "image")) == set(find(rendered("cpu"), "image"))
