"""From video in S3 to a scored version, by the manifests' own commands, on the local stack."""

import json
import shutil
import subprocess
from collections import namedtuple

import boto3
import mlflow
import psutil
import pytest
import urllib3
from playwright.sync_api import Error, expect, sync_playwright

from infra.stack import HOST
from tests.cluster.kubernetes.stack import LocalCluster
from tests.servers import need, tool, wait_for
from tests.small import read_manifest, tiny_options

pytestmark = pytest.mark.slow

TALKS = {"corden_3440.mp4": 6.0, "seth_3770.mp4": 6.0, "oliver_173.mp4": 6.4, "seth_929.mp4": 6.9}
EPOCHS = 24
SCORED = "test_spotting"
Logs = namedtuple("Logs", "preprocess train first_history")


@pytest.fixture(scope="module")
def cluster(api, tmp_path_factory):
    cluster = LocalCluster(api, tmp_path_factory.mktemp("stack"))
    cluster.start()
    try:
        started = [psutil.Process(pid) for pid, _ in read(cluster.folder / "processes.json")]
        family = [each for root in started for each in (root, *root.children(recursive=True))]
        yield cluster
    finally:
        cluster.stack.stop()
    wait_for(lambda: not any(map(is_alive, family)), "the stack's processes to end", 30)


@pytest.fixture(scope="module")
def registry(cluster):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cluster.stack.environment.items():
            if name.startswith(("AWS_", "MLFLOW_")):
                patch.setenv(name, value)
        yield mlflow.MlflowClient(cluster.mlflow, cluster.mlflow)


@pytest.fixture(scope="module")
def s3(registry):
    return boto3.Session().client("s3")


@pytest.fixture(scope="module")
def trained(cluster, s3, shared, text_encoder):
    """The logs of preprocessing, and of a training job whose first try loses its driver."""
    for row in read_manifest(shared / "data/talks/manifest.csv"):
        if seconds := TALKS.get(name := row["video"].rpartition("/")[2]):
            s3.upload_file(row["video"], "jegal", f"videos/{name}")
            words = evenly_timed(row["text"].split(), seconds)
            s3.put_object(Bucket="jegal", Key=f"videos/{name[:-4]}.json", Body=words)

    job = cluster.submit_ray_job("preprocess", "--json")
    with cluster.worker_once_asked_for(job):
        preprocessed = cluster.result(job)
    longer = (f"training.epochs={EPOCHS}", f"training.plateaus={EPOCHS}")
    options = [*tiny_options(text_encoder, "training.workers=2", *longer), "--json"]
    first = cluster.submit_ray_job("train", *options)
    with cluster.worker_once_asked_for(first):
        wait_for(
            lambda: len(history(s3)) >= 4 or cluster.has_ended(first), "checkpoints", pause=0.3
        )
        cluster.ray(f"jobs/{first}/stop", "POST")
        cluster.result(first, "STOPPED")
        cut_short = history(s3)
        retried = cluster.result(cluster.submit_ray_job("train", *options))
    return Logs(preprocessed, retried, cut_short)


@pytest.fixture(scope="module")
def evaluated(cluster, registry, trained):
    assert SCORED not in registry.get_model_version("jegal", "1").tags
    return document(cluster.run_job("Job", "--json").stdout)


def read(file):
    return json.loads(file.read_text())


def stored(s3, ending):
    keys = [item["Key"] for item in s3.list_objects_v2(Bucket="jegal")["Contents"]]
    wanted = (key for key in keys if key.endswith(ending))
    return {key: s3.get_object(Bucket="jegal", Key=key)["Body"].read() for key in wanted}


def history(s3):
    return json.loads(next(iter(stored(s3, "history.json").values()), "[]"))


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def evenly_timed(words, seconds):
    """Made-up times, so that no speech model is needed."""
    each = seconds / len(words)
    timed = [{"word": w, "start": n * each, "end": (n + 1) * each} for n, w in enumerate(words)]
    return json.dumps({"language": "en", "segments": [{"words": timed}]})


def document(log):
    return json.loads(next(line for line in log.splitlines() if line.startswith('{"')))


def test_video_in_s3_becomes_scores_on_the_registered_version(registry, trained, evaluated):
    assert document(trained.preprocess)["processed"] == len(TALKS)
    assert "on 2 worker(s)" in trained.train
    assert document(trained.train)["model"] == evaluated["model"] == "models:/jegal/1"
    version = registry.get_model_version_by_alias("jegal", "champion")
    assert version.tags[SCORED] == f"{evaluated['metrics']['spotting']:.1f}"


def test_the_retried_job_resumed_its_run(registry, s3, trained):
    (run,) = registry.search_runs([registry.get_experiment_by_name("jegal").experiment_id])
    assert run.info.status == "FINISHED"
    steps = sorted(point.step for point in registry.get_metric_history(run.info.run_id, "loss"))
    assert steps == list(range(1, EPOCHS + 1))
    assert len(trained.first_history) < EPOCHS
    assert history(s3)[0] == trained.first_history[0]  # done again, it would take another time


def test_the_cron_job_scores_what_is_new_past_a_bad_version(cluster, registry, evaluated):
    good = registry.get_model_version("jegal", "1")
    registry.create_registered_model("more")
    model_id = good.source.removeprefix("models:/")
    registry.create_model_version("more", good.source, good.run_id, model_id=model_id)
    empty = f"{registry.get_run(good.run_id).info.artifact_uri}/nothing"
    registry.create_model_version("more", empty, good.run_id)  # the newest, so it comes first
    result = json.loads(cluster.run_job("CronJob", "--json", status=2).stdout)
    assert (result["scored"], list(result["failed"])) == (["models:/more/1"], ["models:/more/2"])
    assert registry.get_model_version("more", "1").tags[SCORED] == good.tags[SCORED]


def test_the_registry_page_shows_the_version_and_wants_a_login(cluster, evaluated):
    need(chromium := shutil.which("chromium"), "Chromium")
    address = f"{cluster.mlflow}/#/models/jegal/versions/1"
    login = {"username": "admin", "password": cluster.stack.secrets["MLFLOW_AUTH_ADMIN_PASSWORD"]}
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags.append(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        with pytest.raises(Error, match="ERR_INVALID_AUTH_CREDENTIALS"):
            browser.new_page().goto(address)
        page = browser.new_page(http_credentials=login, viewport={"width": 1400, "height": 1600})
        page.goto(address)
        expect(page.get_by_text("champion")).to_be_visible(timeout=60_000)
        expect(page.get_by_text("Gestures can reveal what is said")).to_be_visible()
        score = f"{evaluated['metrics']['spotting']:.1f}"
        row = page.get_by_role("row", name=f"{SCORED} {score}")
        row.scroll_into_view_if_needed()  # the table shows five tags at a time
        expect(row).to_be_in_viewport()
        page.screenshot(path=cluster.folder / "registry.png", animations="disabled")


def test_every_server_refuses_a_caller_without_a_login(cluster):
    known = cluster.stack.environment
    for address in (
        f"{cluster.mlflow}/api/2.0/mlflow/registered-models/search",
        f"{known['RAY_API_SERVER_ADDRESS']}/api/jobs/",
        f"{known['AWS_ENDPOINT_URL']}/jegal",
    ):
        assert urllib3.request("GET", address).status in (401, 403)
    assert urllib3.request("GET", f"{cluster.mlflow}/health").status == 200  # the probes
    assert urllib3.request("GET", f"{known['AWS_ENDPOINT_URL']}/healthz").status == 200


def test_ray_job_submit_refuses_results_that_would_be_lost(cluster):
    entrypoint = "python workflows/preprocess.py s3://jegal/videos --out corpus"
    log = cluster.result(cluster.submit(entrypoint, "--working-dir=."), "FAILED")
    assert "give --out as an s3:// address" in log


def test_a_mistake_stops_its_ray_job_so_that_kuberay_does_not_retry_it(cluster):
    job = cluster.submit_ray_job("train", "--misspelt")
    lines = cluster.result(job, "STOPPED").splitlines()
    assert any(line.startswith("jegal: ") and "--misspelt" in line for line in lines)


def test_no_secret_is_in_a_log_in_rays_records_or_in_mlflow(cluster, s3, evaluated):
    stack = cluster.stack
    database = [f"--host={HOST}", f"--port={stack.ports['postgres']}", "-Umlflow", "postgres"]
    password = {"PGPASSWORD": stack.secrets["PGPASSWORD"]}
    texts = {"MLflow": subprocess.check_output([tool("pg_dump"), *database], env=password)}
    texts["Ray"] = json.dumps(cluster.ray("jobs/")).encode()
    logs = [*stack.folder.glob("*.log"), *stack.ray_folder.glob("session_latest/logs/**/*.*")]
    texts |= {file: file.read_bytes() for file in logs if file.is_file()}
    texts |= stored(s3, "")
    assert b"corpus.location" in texts["MLflow"]
    # An access key's id is a name, which S3's log gives.
    names = ("MLFLOW_TRACKING_USERNAME", "AWS_ACCESS_KEY_ID")
    secrets = {k: v.encode() for k, v in stack.secrets.items() if k not in names}
    assert not [(k, place) for k, v in secrets.items() for place in texts if v in texts[place]]
