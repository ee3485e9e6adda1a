"""Ctrl-C is one line, which promises to carry on only where that is true."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial

import psutil
import pyarrow.parquet as pq
import pytest

from jegal.registry.client import Registry
from jegal.storage import Location
from tests.servers import running, wait_for
from tests.small import JEGAL

RESUMES = "jegal: interrupted; the same command carries on from here\n"
AS_IN_A_TERMINAL = partial(signal.signal, signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def terminal():
    """A shell's background job ignores Ctrl-C, and the tests may be one."""
    before = AS_IN_A_TERMINAL()
    yield
    signal.signal(signal.SIGINT, before)


def press(*_, **__):
    signal.raise_signal(signal.SIGINT)


def press_in_an_import(*_):
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None


def press_in_a_destructor(*_):
    type("Garbage", (), {"__del__": press})()
    time.sleep(30)


@pytest.mark.parametrize("moment", [press, press_in_an_import, press_in_a_destructor])
@pytest.mark.parametrize(
    ("command", "line"),
    [("train corpus", RESUMES), ("embed model video --out a.npz", "jegal: interrupted\n")],
)
def test_wherever_it_lands(cli, monkeypatch, moment, command, line):
    monkeypatch.setattr(Location, "of", moment)
    assert cli(*command.split(), status=130).err == line


@pytest.mark.slow
def test_a_half_made_registry_is_not_left_behind(monkeypatch, tmp_path):
    monkeypatch.setattr("mlflow.store.db.utils._upgrade_db", press)  # after the first tables
    with pytest.raises(KeyboardInterrupt):
        Registry(Location.of(tmp_path))
    assert [file.name for file in tmp_path.iterdir() if file.stat().st_size] == []


@pytest.mark.slow
@pytest.mark.parametrize(("executor", "processes"), [("cores", 1), ("ray", 4)])
def test_preprocessing_keeps_what_is_done_and_leaves_no_process(
    manifest, tmp_path, monkeypatch, executor, processes
):
    monkeypatch.setenv("JEGAL_EXECUTOR", executor)
    out, log = tmp_path / "corpus", tmp_path / "log"
    command = [JEGAL, "preprocess", manifest, "--out", out]
    with running(command, log, start_new_session=True, stdin=subprocess.DEVNULL) as process:
        family = set()

        def done():
            assert process.poll() is None, log.read_text()
            family.update(psutil.Process(process.pid).children(recursive=True))
            return list(out.glob("tracks/*.parquet"))

        kept = wait_for(done, "the first recording", pause=0.02)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert process.wait() == 130

    def alive(member):
        with suppress(psutil.NoSuchProcess):
            return member.is_running() and member.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(alive, family)), "its processes to end", seconds=20)
    assert log.read_text().endswith(RESUMES)
    assert "Traceback" not in log.read_text()
    assert len(family) >= processes
    assert all(len(pq.read_table(file)) for file in kept)
