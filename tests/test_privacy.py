import json
import logging
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from jegal.privacy import private_environment
from tests.small import ROOT, read_manifest, write_manifest


def test_a_block_sets_what_the_user_has_not_and_then_puts_everything_back(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    before, logger = dict(os.environ), logging.getLogger("a.library")
    with pytest.raises(KeyError), private_environment({"ADDED": "1"}, silenced=[logger.name]):
        assert os.environ["ORT_DISABLE_TELEMETRY"] == os.environ["ADDED"] == "1"
        assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "false"
        assert not logger.isEnabledFor(logging.ERROR)
        os.environ["PATH"] += ":/added/by/a/library"
        raise KeyError
    assert (dict(os.environ), logger.level) == (before, logging.NOTSET)


def test_telemetry_stays_off_until_the_last_of_two_overlapping_blocks_ends(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with ExitStack() as second:
        with private_environment():
            second.enter_context(private_environment())
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    assert "ORT_DISABLE_TELEMETRY" not in os.environ


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "executor"), [("use_a_model", ""), ("use_ray", "ray")])
def test_calling_jegal_changes_nothing_else_in_the_process(
    scenario, executor, model_folder, manifest, tmp_path
):
    row = read_manifest(manifest)[0]
    inputs = model_folder, write_manifest(tmp_path / "one.csv", [row]), row["keypoints"]
    # MLflow turns its telemetry off by itself under CI and pytest, and this process's libraries
    # have set variables that a fresh one lacks.
    kept = ("PATH", "HOME", "TMPDIR", "HF_HOME", "OMP_NUM_THREADS", "AWS_EC2_METADATA_DISABLED")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    subprocess.run(
        [sys.executable, "-m", "tests.process_state", scenario, *inputs],
        cwd=tmp_path,
        env=environment | {"PYTHONPATH": str(ROOT), "JEGAL_EXECUTOR": executor},
        check=True,
    )
    changed = json.loads((tmp_path / "changed.json").read_text())
    assert len(changed) >= 2
    assert not {step: names for step, names in changed.items() if names}
