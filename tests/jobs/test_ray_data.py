"""A real Ray of three nodes on this machine: a head that takes no work, a CPU and a GPU node."""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path

import pytest

from jegal.cluster.session import ray_session
from jegal.jobs import ray_data
from jegal.jobs.executor import Work, execute

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def nodes():
    """The ids of the CPU node and of the GPU node."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JEGAL_EXECUTOR", "ray")
        patch.setenv("CUDA_VISIBLE_DEVICES", "0")
        patch.setenv("RAY_enable_worker_prestart", "false")
        patch.setenv("RAY_OVERRIDE_RESOURCES", json.dumps({"CPU": 0, "GPU": 0, "memory": 2**40}))
        with ray_session():
            import ray
            from ray._private.node import Node
            from ray._private.parameter import RayParams

            patch.delenv("RAY_OVERRIDE_RESOURCES")
            # `ray start` adds no node to a head on loopback, so these are made as in Ray's tests.
            each = dict(
                gcs_address=ray.get_runtime_context().gcs_address,
                include_log_monitor=False,
                dashboard_agent_listen_port=None,
                **dict.fromkeys(["node_manager_port", "min_worker_port", "max_worker_port"], 0),
                object_store_memory=2**27,
                memory=2**33,
                num_cpus=1,
            )
            added = {}
            for name, gpus in (("cpu", 0), ("gpu", 1)):
                patch.setenv("TEST_NODE", name)
                added[name] = Node(RayParams(num_gpus=gpus, **each), shutdown_at_exit=False)
            try:
                yield [node.node_id for node in added.values()]
            finally:
                for node in added.values():
                    node.kill_all_processes(check_alive=False)


def handle(item):
    if item == "evicted":  # as Ray does when a node is short of memory
        os.kill(os.getppid(), signal.SIGKILL)
        signal.pause()
    if isinstance(item, Path):  # waits until both items have a worker
        item.touch()
        while len(list(item.parent.iterdir())) < 2:
            time.sleep(0.05)
    return os.environ["TEST_NODE"], os.environ["CUDA_VISIBLE_DEVICES"]


def run(items, **how):
    return dict(execute(Work("Testing", partial(partial, handle), items, **how)))


def test_a_cpu_stage_keeps_off_the_gpu_node_and_an_evicted_item_costs_itself(nodes, monkeypatch):
    monkeypatch.setattr(ray_data, "_MAX_BLOCKS", 3)
    monkeypatch.setattr(ray_data, "_TRIES", 1)
    results = run([*range(10), "evicted"])
    assert "lack of memory" in results.pop("evicted").reason
    assert results == dict.fromkeys(range(10), ("cpu", ""))


def test_tracking_takes_both_nodes_and_shares_the_gpu(nodes, tmp_path):
    results = run([tmp_path / "a", tmp_path / "b"], gpu=True, tracks=True)
    assert set(results.values()) == {("cpu", ""), ("gpu", "0")}


def test_a_sweeps_drivers_keep_off_the_head_however_large_it_is(nodes):
    import ray

    from jegal.jobs.sweep import driver_resources

    groups = [driver_resources().to_placement_group() for _ in range(4)]
    assert all(group.wait(240) for group in groups)
    tables = map(ray.util.placement_group_table, groups)
    assert {table["bundles_to_node_id"][0] for table in tables} <= set(nodes)
    for group in groups:
        ray.util.remove_placement_group(group)
