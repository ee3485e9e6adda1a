"""A real local Ray that declares GPUs, whether or not this machine has any."""

import ctypes
import os
import time

import psutil
import pytest

from jegal.cluster.nodes import Placement, place_workers, planned_nodes
from jegal.cluster.session import ray_session
from jegal.errors import JegalError
from jegal.jobs.executor import Work, execute
from jegal.storage import Location
from jegal.workspace import check_lasting, exclusively


def visible_gpus():
    return lambda _: os.environ["CUDA_VISIBLE_DEVICES"]


@pytest.mark.slow
def test_a_cluster_of_gpu_nodes_trains_on_them_and_runs_cpu_stages_without_them(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 8, "GPU": 2}')
    monkeypatch.setenv("JEGAL_EXECUTOR", "ray")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    with ray_session():
        assert place_workers(None, most=32) == Placement(workers=2, cpus=4, gpu=True)
        assert place_workers(1, most=32) == Placement(workers=1, cpus=8, gpu=True)
        with pytest.raises(JegalError, match="too many for this machine's 2 GPUs"):
            place_workers(3, most=32)
        assert dict(execute(Work("Looking", visible_gpus, ["item"]))) == {"item": ""}


@pytest.mark.slow
def test_a_worker_that_hangs_as_it_exits_does_not_outlive_the_session():
    class Stuck:
        def start(self):
            libc = ctypes.CDLL(None)
            libc.on_exit(libc.pause, None)  # after Python and Ray have ended
            return os.getpid()

    with ray_session():
        import ray

        actor = ray.remote(Stuck).remote()
        worker = psutil.Process(ray.get(actor.start.remote()))
        actor.__ray_terminate__.remote()
        time.sleep(2)
    left = psutil.wait_procs([worker], 5)[1]
    for process in left:
        process.kill()
    assert not left


def test_a_cluster_scaled_to_zero_is_planned_by_what_it_can_grow_to(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")  # never joined
    monkeypatch.setenv("JEGAL_CPU_NODES", "16x8")
    monkeypatch.setenv("JEGAL_GPU_NODES", "2x12x2")
    assert place_workers(None, most=32) == Placement(workers=4, cpus=6, gpu=True)
    assert [(node.cpus, node.gpus) for node in planned_nodes()] == [(8, 0)] * 16 + [(12, 2)] * 2
    with pytest.raises(JegalError, match="too many for this job's 4 GPUs"):
        place_workers(5, most=32)

    monkeypatch.setenv("JEGAL_GPU_NODES", "0x12x2")
    assert place_workers(None, most=32) == Placement(workers=4, cpus=8, gpu=False)
    monkeypatch.setenv("JEGAL_CPU_NODES", "128")
    with pytest.raises(JegalError, match="JEGAL_CPU_NODES must be NODESxCPUS"):
        planned_nodes()


def test_results_must_outlast_a_pod_and_a_jobs_copy_of_its_folder(monkeypatch):
    with pytest.raises(JegalError, match="give --out as an absolute path"):
        check_lasting(Location.of("/ray/runtime_resources/working_dir_files/a/out"), "--out")
    monkeypatch.setenv("JEGAL_VOLUMES", "/cache:/data")
    check_lasting(Location.of("/data/out"), "--out")
    check_lasting(Location.of("s3://jegal/out"), "--out")
    with pytest.raises(JegalError, match="would be lost"):
        check_lasting(Location.of("/database/out"), "--out")
    monkeypatch.setenv("JEGAL_VOLUMES", "")  # a pod with no volume
    with pytest.raises(JegalError, match=r"as an s3:// address$"):
        check_lasting(Location.of("/cache/out"), "--out")


def test_two_commands_cannot_write_one_folder(tmp_path):
    folder = Location.of(tmp_path)
    with (
        exclusively(folder),
        pytest.raises(JegalError, match="another jegal command"),
        exclusively(folder),
    ):
        pass
