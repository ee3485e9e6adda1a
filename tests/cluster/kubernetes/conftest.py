import pytest

from infra.stack import ROOT
from tests.cluster.kubernetes.api import api_server, as_the_operator
from tests.servers import wait_for
from tests.small import jegal


@pytest.fixture(scope="package")
def bare_api(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("api")) as api:
        yield api


@pytest.fixture(scope="package")
def said_without_kuberay(bare_api):
    """What `jegal submit` says while the server still lacks KubeRay's schemas."""
    environment = {"KUBECONFIG": bare_api.kubeconfig("admin")}
    return jegal("submit", "train", "s3://jegal/corpus", status=2, env=environment).stderr


@pytest.fixture(scope="package")
def api(bare_api, said_without_kuberay, shared):
    """With KubeRay's schemas, and the namespace `jegal` set up as the manual says."""
    bare_api.kubectl("apply", "--server-side", "-f", shared / "kuberay-crds")
    wait_for(lambda: bare_api.run("kubectl", "get", "rayjobs,rayclusters").returncode == 0, "them")
    bare_api.kubectl("apply", "--validate=strict", "-k", ROOT / "k8s/overlays/cpu")
    done = bare_api.run(ROOT / "k8s/secrets.sh", "jegal", "--s3")
    assert done.returncode == 0, done.stderr
    as_the_operator(bare_api, "jegal")
    return bare_api
