import shutil

import pytest

from jegal.cluster.pod_logs import LogCopier, kept_logs
from jegal.outages import is_under_way
from jegal.storage import Location


@pytest.fixture
def pod(tmp_path):
    logs = tmp_path / "ray/session_2030/logs"
    (logs / "train").mkdir(parents=True)
    (tmp_path / "ray/session_latest").symlink_to(logs.parent)
    copier = LogCopier(tmp_path / "ray", Location.of(tmp_path / "kept"))
    return logs, tmp_path / "kept/session_2030/logs", copier


def test_logs_are_copied_once_and_nothing_else_is(pod, tmp_path):
    logs, _, copier = pod
    for name in ("worker.err", "train/run.log", "../spilled-objects", "../../job.log"):
        (logs / name).write_text(name)
    (logs / "empty.out").touch()
    copier.copy()
    kept = tmp_path / "kept"
    assert {str(file.relative_to(kept)) for file in kept.rglob("*") if file.is_file()} == {
        "job.log",
        "session_2030/logs/worker.err",
        "session_2030/logs/train/run.log",
    }
    shutil.rmtree(kept)
    copier.copy(final=True)
    assert not kept.exists()


def test_a_growing_log_costs_bytes_in_proportion_and_is_whole_at_the_end(pod):
    logs, kept, copier = pod
    sizes = set()
    with (logs / "raylet.out").open("ab", buffering=0) as file:
        for _ in range(100):
            file.write(bytes(2**18))
            copier.copy()
            sizes.add((kept / "raylet.out").stat().st_size)
        file.write(b"the cause")
    assert sum(sizes) < 6 * 100 * 2**18  # copying it each time would take 50 times its size
    copier.copy(final=True)
    assert (kept / "raylet.out").read_bytes() == (logs / "raylet.out").read_bytes()


def test_a_failed_copy_is_made_in_the_next_round(pod, tmp_path):
    logs, kept, copier = pod
    (logs / "worker.err").write_text("the cause")
    (tmp_path / "kept").write_text("in the way")
    copier.copy()
    (tmp_path / "kept").unlink()
    copier.copy()
    assert (kept / "worker.err").read_text() == "the cause"


def test_only_a_pod_keeps_its_logs_and_waits_for_a_server_from_the_start(monkeypatch):
    assert (kept_logs(), is_under_way()) == (None, False)
    monkeypatch.setenv("JEGAL_WORKSPACE", "s3://b/workspace")
    monkeypatch.setenv("JEGAL_JOB", "train-1")
    assert (str(kept_logs()), is_under_way()) == ("s3://b/workspace/logs/train-1", True)
