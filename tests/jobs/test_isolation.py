import ctypes
import os
import time

from jegal.errors import JegalError
from jegal.jobs.isolation import Failure, Isolated


def work(item):
    if item == "crash":
        ctypes.string_at(0)
    if item == "hang":
        time.sleep(600)
    if item == "bad":
        raise JegalError("a true reason")
    return os.getpid()


def make_worker():
    return work


def test_a_crash_or_a_hang_costs_one_item():
    isolated = Isolated(make_worker)
    first = isolated("fine", 60)
    assert isolated("bad", 60) == Failure("a true reason")
    assert isolated("fine", 60) == first != os.getpid()
    assert isolated("crash", 60) == Failure("its worker crashed (Segmentation fault)")
    assert isolated("fine", 60) != first
    assert "stopped after 1 s" in isolated("hang", 1).reason
    assert isinstance(isolated("fine", 60), int)
    isolated.close()
