"""A real local Ray that declares GPUs, whether or not this machine has any."""

import os

import pytest

from jegal.errors import JegalError
from jegal.pipelines.mapping import map_items
from jegal.platform.cluster import Placement, place_workers, ray_session
from jegal.platform.workspace import exclusively
from jegal.storage import Location


def visible_gpus():
    return lambda _: os.environ["CUDA_VISIBLE_DEVICES"]


@pytest.mark.slow
def test_gpus_are_used_by_default_one_to_a_worker(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 8, "GPU": 2}')
    with ray_session():
        assert place_workers(None, most=32) == Placement(workers=2, cpus=4, gpu=True)
        assert place_workers(1, most=32) == Placement(workers=1, cpus=8, gpu=True)
        with pytest.raises(JegalError, match="too many for this machine's 2 GPUs"):
            place_workers(3, most=32)
        seen = {gpu for _, gpu in map_items(visible_gpus, range(8), "Looking", gpu=True)}
    assert seen <= {"0", "1"}


def test_two_commands_cannot_write_one_folder(tmp_path):
    folder = Location.of(tmp_path)
    with (
        exclusively(folder),
        pytest.raises(JegalError, match="another jegal command"),
        exclusively(folder),
    ):
        pass
