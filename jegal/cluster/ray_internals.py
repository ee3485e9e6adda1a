"""Every use of Ray's private interface, each with what it protects. It is why Ray is pinned."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch


def without_usage_server() -> AbstractContextManager[object]:
    """Around `ray.init`, for privacy.

    Even with no dashboard and with usage statistics off, Ray starts a server for the statistics,
    which asks the cloud providers' metadata addresses.
    """
    return patch("ray._private.services.start_api_server", return_value=(None, None))


def without_train_sigint_handler() -> AbstractContextManager[object]:
    """Ray Train would take over Ctrl-C, and exit with status 0 as if the run had finished."""
    trainer = "ray.train.v2.api.data_parallel_trainer.DataParallelTrainer"
    return patch(f"{trainer}._register_sigint_handler")


def without_placement_cleaner(trainer: Any) -> Any:
    """A trainer class for a Ray that has no dashboard.

    Ray Train's cleaner asks the dashboard whether its run has ended. Without one it never learns
    that, so each trial that a sweep stops would leave a process behind, and memory would run out.
    """

    class Trainer(trainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()
            return [c for c in callbacks if type(c).__name__ != "PlacementGroupCleanerCallback"]

    return Trainer


def map_on_unequal_actors(
    dataset: Any, actor: type, resources: Iterator[dict[str, Any]], **options: Any
) -> Any:
    """`flat_map`, where each new actor also asks for the next of `resources`.

    Only so can actors with and without a GPU take from one queue. Ray 2.64 is to drop the option.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args_fn` is deprecated")
        return dataset.flat_map(actor, ray_remote_args_fn=lambda: next(resources), **options)


def is_actor_dead(actor_id: str) -> bool:
    """A sweep would deadlock without this, and the public `ray.util.state` needs the dashboard."""
    import ray

    return bool(ray._private.state.actors(actor_id)["State"] == "DEAD")
