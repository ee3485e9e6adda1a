import ctypes
import logging
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from jegal import plugins
from jegal.cluster import machine
from jegal.errors import JegalError, StorageError
from jegal.jobs import executor
from jegal.jobs.executor import Executor, Work, choose, execute, execute_all
from jegal.jobs.isolation import Child, Failure, pack
from jegal.jobs.pools import Pool
from jegal.outages import is_under_way

pytestmark = pytest.mark.slow


def handle(item):
    if item == "crash":
        ctypes.string_at(0)
    if item == "hang":
        time.sleep(600)
    if item == "memory":
        os.kill(os.getpid(), signal.SIGKILL)  # as Linux does when memory runs out
    if item == "bad":
        raise JegalError("a true reason")
    if item == "outage":
        raise StorageError("S3 cannot be reached")
    if item == "wrapped outage":
        raise JegalError("a.mp4 is damaged") from StorageError("S3 cannot be reached")
    if item == "unreadable page":
        with tempfile.TemporaryFile() as file:
            file.truncate(mmap.PAGESIZE)
            mapped = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
            return mapped[0]
    if item == "gpu":
        return os.environ["CUDA_VISIBLE_DEVICES"]
    if item == "too large" and os.environ["CUDA_VISIBLE_DEVICES"]:
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    if item == "note":
        logging.getLogger("jegal.test").warning("%s is 100%% no transcript", "talk.csv")
    if item == "patient":
        return is_under_way()
    if item == "threads":
        return os.environ["OMP_NUM_THREADS"]
    if item == "plugin":
        return plugins.LOSSES["mine"].answer
    if isinstance(item, Path):
        item.touch()
    return os.getpid()


def make_worker():
    return handle


def no_worker():
    raise JegalError("the model is damaged")


def work(items, **how):
    return Work("Testing", make_worker, items, **{"seconds": [1] * len(items)} | how)


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    monkeypatch.setattr(machine, "available_memory_bytes", lambda: 2**36)
    monkeypatch.setattr(machine, "visible_gpus", lambda: 0)


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("jegal.test"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("jegal.test"), "propagate", False)
    return caplog


@pytest.fixture(params=["cores", "ray"])
def either_place(request, monkeypatch):
    """Ray's own limit on a stage without progress is shorter than an item's."""
    monkeypatch.setenv("JEGAL_EXECUTOR", request.param)
    if request.param == "ray":
        from ray.data import DataContext

        monkeypatch.setattr(DataContext.get_current(), "execution_no_progress_timeout_s", 1)


def test_a_crash_a_hang_or_a_kill_costs_one_item_and_a_warning_comes_once(
    either_place, warnings, monkeypatch
):
    monkeypatch.setattr(executor, "_TIMEOUT_SECONDS", 0)
    items = ["hang", "note", "crash", "note", "memory", "bad", "fine"]
    limit = 4 if os.environ["JEGAL_EXECUTOR"] == "ray" else 1  # beyond Ray's own
    results = dict(execute(work(items, seconds=[limit / 20] + [40] * 6)))
    assert {item: r.reason for item, r in results.items() if isinstance(r, Failure)} == {
        "hang": f"its worker was stopped after {limit} s without an answer",
        "crash": "its worker crashed (Segmentation fault)",
        "memory": "its worker was killed, most likely for lack of memory",
        "bad": "a true reason",
    }
    assert results["fine"] != os.getpid()
    assert warnings.messages.count("talk.csv is 100% no transcript") == 1


def test_two_light_items_are_isolated_too():
    results = dict(execute(work(["crash", "fine"], light=True)))
    assert (type(results["crash"]), type(results["fine"])) == (Failure, int)


def test_work_that_a_crash_cannot_cost_more_runs_in_this_process():
    assert dict(execute(work(["fine"]))) == {"fine": os.getpid()}
    assert execute_all(work(["a", "b"], light=True)) == [os.getpid()] * 2
    with pytest.raises(JegalError, match=r"^BAD: a true reason$"):
        execute_all(work(["a", "bad"], light=True), name=str.upper)


def test_results_come_in_order_and_the_threads_are_divided(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(machine, "usable_cores", lambda: 6)
    process, threads = execute_all(work(["fine", "threads"], seconds=[1, 9], gpu=True))
    assert (type(process), threads) == (int, "3")


def test_the_stages_of_a_job_share_their_children():
    with Executor() as executor:
        first, second = ({pid for _, pid in executor.map(work("abcd"))} for _ in range(2))
    assert first == second
    assert len(first) == 2
    assert not any(map(psutil.pid_exists, first))


def test_a_class_that_the_user_registered_reaches_the_workers(monkeypatch):
    monkeypatch.setattr(plugins.LOSSES, "_classes", {})
    plugins.register_loss("mine")(type("Mine", (), {"answer": 42}))
    assert dict(execute(work(["plugin", "fine"], light=True)))["plugin"] == 42


def test_a_child_that_starts_during_an_outage_would_wait_for_it():
    assert not is_under_way()
    assert dict(execute(work(["patient", "fine"], light=True)))["patient"] is True


def test_a_storage_fault_or_a_worker_that_cannot_be_made_ends_the_job():
    for item in ("outage", "wrapped outage"):
        with pytest.raises(StorageError, match=r"^S3 cannot be reached$"):
            list(execute(work([item, "hang"])))
    with pytest.raises(StorageError, match="could not be read from its disk"):
        list(execute(work(["unreadable page", "hang"])))
    with pytest.raises(JegalError, match="the model is damaged"):
        list(execute(Work("Testing", no_worker, "ab")))


def test_only_as_many_children_as_fit_see_the_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(machine, "visible_gpus", lambda: 1)
    monkeypatch.setattr(machine, "free_gpu_bytes", lambda: 2**32)
    assert execute_all(work(["gpu"] * 2, gpu=True, tracks=True)) == ["0", ""]
    assert execute_all(work(["gpu"] * 2)) == ["", ""]


def test_an_item_that_fills_the_gpu_is_done_on_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    notes = []
    with closing(Child(notes.append, gpu=True)) as child:
        run = partial(child.run, pack(make_worker), timeout_seconds=600)
        results = [pickle.loads(run(pickle.dumps(item))) for item in ("gpu", "too large", "gpu")]
    assert (results[0], type(results[1]), results[2]) == ("0", int, "")
    assert len(notes) == 1


def test_progress_is_shown_while_nothing_finishes(monkeypatch):
    ticked = threading.Event()
    monkeypatch.setattr(executor, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(executor, "progress_bar", lambda *_: Mock(update=lambda _: ticked.set()))
    assert dict(execute(Work("Waiting", lambda: ticked.wait, [60]))) == {60: True}


def test_workers_do_not_run_ahead_of_a_slow_reader(tmp_path):
    results = execute(work([tmp_path / str(number) for number in range(100)]))
    _, child = next(results)
    time.sleep(0.2)
    assert len(list(tmp_path.iterdir())) <= 3
    results.close()
    assert not psutil.pid_exists(child)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_its_parent(ending):
    code = f"from {__name__} import *\nfor _ in execute(work(['a', 'hang'])): print(flush=True)"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        parent.send_signal(ending)
    assert children
    alive = psutil.wait_procs(children, 5)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_the_choice_follows_the_work_and_the_machine(monkeypatch):
    def on(name, value):
        monkeypatch.setattr(machine, name, partial(int, value))

    on("usable_cores", 16)
    on("free_gpu_bytes", 15 * 2**30)
    videos, archive = work(range(40), gpu=True, tracks=True), work(range(40), seconds=[3600] * 40)
    assert choose(videos) == ("cores", Pool(16))
    assert choose(work(range(3))) == ("cores", Pool(3))
    assert choose(work(range(40), light=True)) == ("cores", Pool(1))
    assert choose(work(range(40), seconds=None)) == ("cores", Pool(2))
    assert choose(archive) == ("ray", Pool(16))
    on("visible_gpus", 1)
    assert choose(videos) == ("cores", Pool(16, on_gpus=4, per_gpu=4))
    assert choose(work(range(40), gpu=True)) == ("cores", Pool(4, on_gpus=4, per_gpu=4))
    on("visible_gpus", 4)
    assert choose(videos) == ("ray", Pool(16, on_gpus=16, per_gpu=4))
    on("available_memory_bytes", 4 * 2**30)
    assert choose(work(range(40))) == ("cores", Pool(2))
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")  # never joined
    assert choose(work(range(2), light=True))[0] == "ray"


def test_an_unknown_choice_is_refused(monkeypatch):
    monkeypatch.setenv("JEGAL_EXECUTOR", "threads")
    with pytest.raises(JegalError, match="JEGAL_EXECUTOR must be process, cores or ray"):
        list(execute(work("ab")))
