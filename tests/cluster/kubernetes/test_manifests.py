import copy
import shlex
import shutil
from base64 import b64decode
from urllib.parse import urlsplit

import pytest
import yaml

from infra.stack import ROOT
from jegal.cli.commands import app
from jegal.cluster.manifests import Size, containers, job_manifest
from jegal.cluster.nodes import GPU_LABEL
from tests.cluster.kubernetes.api import CORE, find, only, pod_templates, rendered

pytestmark = pytest.mark.slow

OVERLAYS = ["cpu", "gpu"]


def everything(overlay):
    return rendered(overlay) + rendered(f"{overlay}-jobs")


@pytest.fixture(scope="module", params=OVERLAYS)
def site(request, api, tmp_path_factory):
    """An overlay and its jobs, applied with a site's own namespace and image."""
    namespace, folder = f"site-{request.param}", tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "k8s", folder / "k8s")
    file = folder / f"k8s/overlays/{request.param}/kustomization.yaml"
    image = {"name": "jegal", "newName": "images.example/jegal", "newTag": "7"}
    chosen = {"namespace": namespace, "images": [image]}
    if request.param == "cpu":
        chosen["components"] = ["../../components/s3", "../../components/shared-cache"]
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | chosen))
    objects = rendered(file.parent) + rendered(f"{file.parent}-jobs")
    api.kubectl("apply", "--validate=strict", "-f", "-", objects=objects)
    inside = ["--s3"] if request.param == "cpu" else []
    assert api.run(ROOT / "k8s/secrets.sh", namespace, *inside).returncode == 0
    return namespace, objects


def test_no_overlay_goes_untested():
    folders = {folder.name for folder in (ROOT / "k8s/overlays").iterdir()}
    assert folders == {name + ending for name in OVERLAYS for ending in ("", "-jobs")}


def test_jobs_follow_their_overlays_namespace_and_image(site):
    namespace, objects = site
    assert {o["metadata"].get("namespace") for o in objects} == {namespace, None}
    assert {image for image in find(objects, "image") if "jegal" in image} == {
        "images.example/jegal:7"
    }
    jobs = [o for o in objects if o["kind"] in ("RayJob", "Job")]
    names = {job["metadata"]["name"] for job in jobs if job["metadata"]["namespace"] == namespace}
    assert names == {"preprocess", "pretrain", "train", "sweep", "evaluate"}
    assert all(job["spec"]["activeDeadlineSeconds"] and job["spec"]["backoffLimit"] for job in jobs)


def test_every_pod_is_admitted_at_the_restricted_level(api, site):
    """The server checks only pods, so each template is made into one, as its controller would."""
    namespace, objects = site
    autoscaler = only(objects, "RayCluster")["spec"]["autoscalerOptions"]
    claims = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict"
    templates = pod_templates(objects)
    assert len(templates) >= 23
    for template in copy.deepcopy(templates):
        pod = template | {"apiVersion": "v1", "kind": "Pod"}
        pod["metadata"]["name"] = "pod"
        pod["spec"].setdefault("volumes", claims)
        if pod["spec"]["serviceAccountName"] == "jegal-head":
            added = {key: autoscaler[key] for key in ("securityContext", "resources")}
            pod["spec"]["containers"].append({"name": "autoscaler", "image": "jegal"} | added)
        admitted = api.request("POST", path, pod)
        assert all(c["resources"]["limits"]["memory"] for c in containers(admitted))
        assert admitted["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"]

    del pod["spec"]["securityContext"]
    refusal = api.request("POST", path, pod, ok=False)
    assert refusal.status == 403
    assert b"restricted" in refusal.data


def test_a_misspelt_field_would_be_refused(api):
    job = only(rendered("cpu-jobs"), "RayJob", "train")
    job["spec"]["rayClusterSpec"]["authOption"] = {}
    done = api.run("kubectl", "apply", "--validate=strict", "-f", "-", objects=[job])
    assert "unknown field" in done.stderr


def test_everything_that_is_named_exists(api, site):
    namespace, objects = site

    def stored(plural):
        items = api.request("GET", f"/api/v1/namespaces/{namespace}/{plural}")["items"]
        return {item["metadata"]["name"]: item for item in items}

    secrets, services = stored("secrets"), stored("services")
    absent = {(r["name"], r.get("optional")) for r in find(objects, "secretRef")}
    absent = {reference for reference in absent if reference[0] not in secrets}
    assert absent == ({("jegal-s3", True)} if namespace == "site-gpu" else set())  # a role will do
    assert all(r["key"] in secrets[r["name"]]["data"] for r in find(objects, "secretKeyRef"))
    assert all("auth_token" in secrets[name]["data"] for name in find(objects, "secretName"))
    assert {r["name"] for r in find(objects, "configMapRef")} <= stored("configmaps").keys()
    assert set(find(objects, "claimName")) == stored("persistentvolumeclaims").keys()
    caches = [volumes[0] for volumes in find(objects, "volumes")]
    assert all(cache == caches[0] for cache in caches)
    for spec in (t["spec"] for t in pod_templates(objects) if "volumes" in t["spec"]):
        mounted = {mount["name"] for mounts in find(spec, "volumeMounts") for mount in mounts}
        assert mounted == {volume["name"] for volume in spec["volumes"]}
    assert set(find(objects, "serviceName")) <= services.keys()
    accounts = set(find(objects, "serviceAccountName"))
    for subjects in find(objects, "subjects"):
        accounts |= {s["name"] for s in subjects if s["kind"] == "ServiceAccount"}
    assert accounts == stored("serviceaccounts").keys()
    roles = {o["metadata"]["name"] for o in objects if o["kind"] == "Role"}
    assert {role["name"] for role in find(objects, "roleRef")} == roles

    settings = [*only(objects, "ConfigMap")["data"].values(), *find(objects, "value")]
    addresses = [urlsplit(s) for s in settings if s.startswith(("http:", "postgresql"))]
    assert {address.hostname for address in addresses} == services.keys()
    for address in addresses:
        spec = services[address.hostname]["spec"]
        (pod,) = (t for t in pod_templates(objects) if t["metadata"]["labels"] == spec["selector"])
        assert {address.port} == set(find(spec, "targetPort")) == set(find(pod, "containerPort"))


def test_secrets_are_made_once_and_never_shown(api):
    before = api.request("GET", f"{CORE}/secrets")["items"]
    done = api.run(ROOT / "k8s/secrets.sh", "jegal", "--s3")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert api.request("GET", f"{CORE}/secrets")["items"] == before
    values = {b64decode(value) for secret in before for value in secret["data"].values()}
    assert len({value for value in values if len(value) >= 40}) == 7


def test_the_submitters_role_can_do_its_job_and_no_more(api):
    def allowed(account):
        user = f"system:serviceaccount:jegal:{account}"
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
        review["spec"] = {"namespace": "jegal"}
        answer = api.kubectl(
            "create", f"--as={user}", "--validate=false", "-oyaml", "-f-", objects=[review]
        )
        return {
            (resource, verb, *rule.get("resourceNames", []))
            for rule in yaml.safe_load(answer)["status"]["resourceRules"]
            for resource in rule["resources"]
            for verb in rule["verbs"]
        }

    everyone = allowed("nobody")
    verbs = ("create", "get", "list", "watch", "delete")
    assert allowed("jegal-submitter") - everyone == {
        *((kind, verb) for kind in ("rayjobs", "jobs") for verb in verbs),
        *(("rayclusters", "get", "jegal"), ("pods/log", "get")),
        *(("pods", "list"), ("events", "list")),
        *(("configmaps", "get", "jegal"), ("serviceaccounts", "get")),
        *(("persistentvolumeclaims", "list"), ("resourcequotas", "list")),
    }
    assert allowed("jegal") == allowed("jegal-head") == everyone


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_nothing_is_exposed_and_no_secret_is_written_down(overlay):
    objects = everything(overlay)
    assert not {o["kind"] for o in objects} & {"Secret", "Ingress", "ClusterRoleBinding"}
    assert all("type" not in o["spec"] for o in objects if o["kind"] == "Service")
    assert set(find(objects, "serviceType")) == {"ClusterIP"}
    assert [options["mode"] for options in find(objects, "authOptions")] == ["token"] * 5
    assert not list(find(objects, "runtimeEnvYAML"))


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_no_job_needs_a_shared_volume(overlay):
    assert not list(find(everything(overlay), "claimName"))


def test_only_the_standing_cluster_is_recreated_since_kuberay_refuses_that_for_a_job():
    assert [o["kind"] for o in everything("gpu") if any(find(o, "upgradeStrategy"))] == [
        "RayCluster"
    ]


def test_the_network_policies_let_through_only_what_is_needed():
    policies = [o["spec"] for o in rendered("cpu") if o["kind"] == "NetworkPolicy"]
    ports = {"compute": 6379, "mlflow": 5000, "postgres": 5432, "s3": 8333}

    def selects(selector, role):
        labels = {"jegal/role": role}
        return selector.get("matchLabels", {}).items() <= labels.items() and all(
            labels.get(rule["key"]) in rule["values"]
            for rule in selector.get("matchExpressions", [])
        )

    def passes(role, direction, side, peer, port):
        own = [policy for policy in policies if selects(policy["podSelector"], role)]
        assert any(direction.title() in policy["policyTypes"] for policy in own)
        return any(
            (
                side not in rule
                or any(selects(p["podSelector"], peer) for p in rule[side] if "podSelector" in p)
            )
            and ("ports" not in rule or port in find(rule, "port"))
            for policy in own
            for rule in policy.get(direction, [])
        )

    assert {
        (source, target)
        for source in [*ports, "stranger"]
        for target, port in ports.items()
        if passes(source, "egress", "to", target, port)
        and passes(target, "ingress", "from", source, port)
    } == {
        *(("compute", target) for target in ("compute", "mlflow", "s3")),
        *(("mlflow", target) for target in ("postgres", "s3")),
    }
    roles = {t["metadata"]["labels"]["jegal/role"] for t in pod_templates(everything("cpu"))}
    assert roles == ports.keys()


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_submit_makes_the_same_ray_jobs_as_the_overlay(overlay):
    """Which also shows that the nodes stated to the head are those of its groups."""
    cluster = only(rendered(overlay), "RayCluster")
    for shipped in (o for o in rendered(f"{overlay}-jobs") if o["kind"] == "RayJob"):
        arguments = shlex.split(shipped["spec"]["entrypoint"])[4:]
        made = job_manifest(arguments, "RayJob", cluster, Size())["spec"]
        for group in made["rayClusterSpec"]["workerGroupSpecs"]:
            assert group.pop("replicas") == 0
        assert made == shipped["spec"]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_rays_autoscaler_sees_the_nodes_that_a_job_plans_for(overlay):
    from ray.autoscaler._private.kuberay import autoscaling_config

    cluster = only(rendered(overlay), "RayCluster")
    types = autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)
    head, cpu, gpu = types["available_node_types"].values()
    assert not any(head["resources"].values())
    assert list(find(cluster, "value")) == [
        "{}x{CPU}".format(cpu["max_workers"], **cpu["resources"]),
        "{}x{CPU}x{GPU}".format(gpu["max_workers"], **gpu["resources"]),
    ]
    assert (cpu["labels"], gpu["labels"]) == ({}, {GPU_LABEL: "true"})


def test_the_evaluation_job_can_be_applied_as_it_stands(api):
    file = ROOT / "k8s/jobs/evaluate.yaml"
    api.kubectl("apply", "-njegal", "--dry-run=server", "-f", file, user="researcher")
    chosen = ("-k", ROOT / "k8s/overlays/cpu-jobs", "-l", "jegal/job=sweep", "-oname")
    assert api.kubectl("apply", "--dry-run=server", *chosen, user="researcher").split() == [
        "rayjob.ray.io/sweep"
    ]


def test_every_jobs_command_is_one_that_jegal_takes():
    objects = everything("gpu")
    commands = [*find(objects, "args"), *(shlex.split(e)[4:] for e in find(objects, "entrypoint"))]
    assert len(commands) == 6
    for command in commands:
        app.parse_args(command, print_error=False, exit_on_error=False)
