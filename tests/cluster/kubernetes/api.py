"""A real kube-apiserver. No controller, scheduler or kubelet runs: the tests play their parts."""

import json
import os
import re
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import urllib3
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from infra.stack import PATH, ROOT
from tests.servers import free_ports, running, tool, wait_for

USERS = {"admin": "system:masters", "researcher": "jegal-researchers", "stranger": "others"}
CORE = "/api/v1/namespaces/jegal"
JOBS = {
    "RayJob": "/apis/ray.io/v1/namespaces/jegal/rayjobs",
    "Job": "/apis/batch/v1/namespaces/jegal/jobs",
}


@cache
def _rendered(folder):
    return subprocess.check_output([tool("kubectl"), "kustomize", folder], text=True)


def rendered(overlay):
    """The objects of an overlay in k8s/overlays, or of any folder."""
    return list(yaml.safe_load_all(_rendered(ROOT / "k8s/overlays" / overlay)))


def only(objects, kind, name=None):
    (found,) = (o for o in objects if o["kind"] == kind and name in (None, o["metadata"]["name"]))
    return found


def find(node, key):
    """Every value of `key`, at any depth."""
    if isinstance(node, dict):
        yield from [node[key]] if key in node else []
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from find(child, key)


def pod_templates(node):
    """Every pod template, at any depth."""
    templates = [*find(node, "template"), *find(node, "submitterPodTemplate")]
    return [template for template in templates if "containers" in template["spec"]]


def as_the_kubelet_expands(text, environment):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: environment.get(m[1], m[0]) if m[1] else "$", text)


def as_the_operator(api, namespace):
    path = f"/apis/ray.io/v1/namespaces/{namespace}/rayclusters/jegal/status"
    api.request("PATCH", path, {"status": {"state": "ready"}})


class Api:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.certificate = folder / "certs/apiserver.crt"
        self._http = urllib3.PoolManager(ca_certs=self.certificate, retries=False)

    def kubeconfig(self, user, port=None, token=None):
        server = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "certificate-authority": str(self.certificate),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token or f"{user}-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        (file := self.folder / f"{user}-{port}.yaml").write_text(yaml.safe_dump(config))
        return str(file)

    def run(self, *command, user="admin", objects=None):
        environment = {"KUBECONFIG": self.kubeconfig(user), "PATH": PATH, "HOME": str(self.folder)}
        return subprocess.run(
            list(map(str, command)),
            input=objects and yaml.safe_dump_all(objects),
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )

    def kubectl(self, *arguments, **options):
        """Warnings count as errors, so that a pod template which breaks the policy fails."""
        done = self.run("kubectl", "--warnings-as-errors", *arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def request(self, method, path, body=None, ok=True):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": "Bearer admin-token", "Content-Type": f"application/{kind}"}
        address = f"https://127.0.0.1:{self.port}{path}"
        response = self._http.request(method, address, headers=headers, json=body)
        assert not ok or response.status < 300, response.data
        return json.loads(response.data) if ok else response

    def is_ready(self):
        with suppress(urllib3.exceptions.HTTPError):
            return self.request("GET", "/readyz", ok=False).status == 200
        return False


@contextmanager
def api_server(folder: Path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (folder / "sa.key").write_bytes(key)
    lines = (f"{user}-token,{user},{user},{group}\n" for user, group in USERS.items())
    (folder / "tokens.csv").write_text("".join(lines))
    port, *others = free_ports(3)
    store, peer = (f"http://127.0.0.1:{other}" for other in others)
    etcd = [
        *(tool("etcd"), "--data-dir=etcd", f"--listen-peer-urls={peer}"),
        *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
    ]
    server = [
        *(tool("kube-apiserver"), f"--etcd-servers={store}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--cert-dir=certs"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
        *("--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key"),
        f"--service-account-issuer=https://127.0.0.1:{port}",
    ]
    with (
        running(etcd, folder / "etcd.log", cwd=folder),
        running(server, folder / "api.log", cwd=folder),
    ):
        api = Api(folder, port)
        wait_for(lambda: api.certificate.exists() and api.is_ready(), "the API server")
        yield api
