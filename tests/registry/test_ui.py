"""`jegal ui`, in a real browser."""

import csv
import json
import re
import signal
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from jegal.jobs.curves import send_curves
from jegal.registry.client import Registry
from jegal.registry.score_tables import description_of
from jegal.registry.upgrading import unlinked_versions, upgrade
from jegal.storage import Location
from tests.reviewing import browser as browser
from tests.servers import running, wait_for

pytestmark = pytest.mark.slow

# Made-up curves, whose second epoch is the one kept.
HISTORY = [
    {"epoch": 1, "loss": 3.0, "validation_score": 10.5, "kept": 1},
    {"epoch": 2, "loss": 2.0, "validation_score": 42.5, "kept": 1},
    {"epoch": 3, "loss": 1.5, "validation_score": 30.5, "kept": 0},
]
PATIENT = {"timeout": 240_000}


@pytest.fixture
def registry(tmp_path):
    return Registry(Location.of(tmp_path / "my workspace"))


def trained(registry, name, tags):
    run_id = registry.start_run(name, {}, tags)
    send_curves(HISTORY, registry, run_id, set())
    registry.set_status(run_id, "FINISHED")
    return run_id


def test_from_the_command_to_the_champions_scores_its_loss_and_its_sweep(
    registry, model_folder, corpus, cli, browser, tmp_path
):
    workspace = registry.database.parent
    sweep = {"mlflow.parentRunId": registry.start_run("my-sweep", {}, {})}
    _, best = (trained(registry, name, sweep) for name in ("trial-worse", "trial-best"))
    registry.set_champion(registry.register(model_folder, best, "jegal", "A card.", {}))
    scoring = ("evaluate", "models:/jegal@champion", corpus.root, "--workspace", workspace)
    scores = json.loads(cli(*scoring, "--json").out)["metrics"]

    command = [sys.executable, "-m", "jegal", "ui", "--no-browser", "--workspace", workspace]
    with running(command, log := tmp_path / "ui.log") as server:
        said = lambda: re.search(r"^(http\S+)\n", log.read_text(), re.M)  # noqa: E731
        wait_for(lambda: said() or server.poll() is not None, "the address")
        assert said(), log.read_text()
        address = said()[1]
        listening = [c for c in psutil.Process(server.pid).net_connections() if not c.raddr]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        again = ("ui", "--port", urlsplit(address).port, "--workspace", workspace)
        assert "choose another --port" in cli(*again, status=2).err

        context, outside = browser.new_context(viewport={"width": 1900, "height": 1000}), []
        context.set_default_timeout(PATIENT["timeout"])
        elsewhere = re.compile(rf"^\w+://(?!{re.escape(urlsplit(address).netloc)}/)")
        context.route(elsewhere, lambda route: (outside.append(route.request.url), route.abort()))
        page = context.new_page()

        def see(locator, name=None):
            expect(locator.first).to_be_visible(**PATIENT)
            if name:
                page.screenshot(path=tmp_path / f"{name}.png")

        origin = address.partition("/jegal?")[0]
        for path in ("/", "/jegal?token=guessed", "/ajax-api/2.0/mlflow/registered-models/search"):
            assert page.request.get(origin + path).status == 403
        page.goto(address)
        see(page.get_by_role("link", name="Model registry"))
        page.get_by_role("cell").filter(has_text="champion").get_by_role("link").click()
        see(table := page.locator("pre").filter(has_text="test_spotting"), "version")
        title, *rows = (line.split() for line in table.inner_text().strip().splitlines())
        (row,) = (row for row in rows if row[0] == "test_spotting")
        assert (title[1], title[-2:]) == ("Score", ["Swapped", "Chance"])
        names = ("spotting", "spotting_swapped", "spotting_chance")
        assert [row[1], *row[-2:]] == [f"{scores[name]:.1f}" for name in names]
        all_scores = page.get_by_role("link", name="All scores").get_attribute("href")

        page.get_by_role("link", name="trial-best").click()
        page.get_by_role("tab", name="Model metrics").click()
        charts = page.get_by_test_id("experiment-view-compare-runs-card")
        loss = charts.filter(has=page.get_by_role("heading", name="loss", exact=True))
        expect(loss.locator(".scatterlayer .point")).to_have_count(len(HISTORY), **PATIENT)
        expect(loss).to_be_in_viewport(**PATIENT)

        page.get_by_role("link", name="Models", exact=True).click()
        see(page.get_by_role("link", name="jegal").filter(has_text="v1"))
        see(page.get_by_role("columnheader", name=re.compile("^test_")), "models")

        page.get_by_role("link", name="Runs", exact=True).first.click()
        see(page.get_by_role("link", name="my-sweep"), "runs")
        page.get_by_role("link", name="my-sweep").first.click()
        see(page.get_by_role("link", name="trial-worse"))
        see(page.get_by_role("link", name="trial-best"), "sweep")

        page.evaluate("link => location.hash = link", all_scores)
        see(page.frame_locator("iframe").get_by_text("Spotting"), "scores")
        assert page.request.get(f"{origin}/ajax-api/3.0/mlflow/assistant/config").status == 404
        context.close()
        assert outside == []
        server.send_signal(signal.SIGINT)
        assert server.wait(240) == 0

    logged = registry.metrics(best)
    assert logged["test_spotting"] == scores["spotting"]
    assert len(logged) < 20


def test_a_version_of_release_0_2_gets_tables_and_loses_no_score(registry, model_folder):
    run_id, client = trained(registry, "run", {}), registry.client
    version = registry.register(model_folder, run_id, "jegal", "A card.", {"test_spotting": "9.0"})
    (model,) = client.search_logged_models([client.get_run(run_id).info.experiment_id])
    client.delete_logged_model_tag(model.model_id, "mlflow.modelVersions")
    earlier = {"spotting": 9.0, "spotting_chance": 3.0, "speaker_6_text": 20.0}
    registry.log_metrics(run_id, {f"test/{k}": v for k, v in earlier.items()} | {"mine/own": 1})

    assert [found for _, found in unlinked_versions(registry)] == [version]
    upgrade(registry, registry.database)
    assert unlinked_versions(registry) == []
    description = description_of(registry, version)
    assert re.search(r"^A card.*test_spotting +9.0 +3.0", description, re.S)
    assert [name for name in registry.metrics(run_id) if "/" in name] == ["mine/own"]
    assert {
        point.key: point.value for point in client.get_logged_model(model.model_id).metrics
    } == {
        "validation_score": 42.5,
        "test_spotting": 9,
        "test_spotting_chance": 3,
    }
    assert [p.step for p in client.get_metric_history(run_id, "validation_score")] == [1, 2, 3]
    assert client.get_metric_history(run_id, "test/speaker_6_text")[0].value == 20
    with Path(client.download_artifacts(run_id, "test.earlier.csv")).open() as file:
        assert {row["metric"]: float(row["value"]) for row in csv.DictReader(file)} == earlier


def test_a_server_is_opened_and_not_started(cli, monkeypatch):
    opened = []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:secret@127.0.0.1:1/")
    monkeypatch.setattr("jegal.registry.client.check_reachable", lambda _: None)
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert cli("ui").out.split() == opened == ["http://127.0.0.1:1/#/models"]


def test_an_empty_workspace_is_named(cli):
    assert "no model is registered" in cli("ui", status=2).err


def test_training_ends_by_naming_the_command(cli, monkeypatch):
    monkeypatch.setattr("jegal.train", lambda *_, **__: None, raising=False)
    monkeypatch.setattr("jegal.cli.training.print_scores", lambda *_: None)
    said = cli("train", "corpus", "--workspace", "my runs").err
    assert said.endswith("jegal ui --workspace 'my runs'\n")
