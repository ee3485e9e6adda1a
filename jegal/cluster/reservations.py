"""Getting back the CPUs and GPUs of a trial that was stopped.

Its workers die with it, but their placement group stays reserved, and later trials would wait for
ever. Ray Train's own cleaner needs the dashboard, which a local Ray does not have.
"""

from jegal.cluster.ray_internals import is_actor_dead


def own_reservation() -> dict[str, str]:
    """The ids of the calling worker and of its placement group."""
    import ray

    context = ray.get_runtime_context()
    return {"group": context.get_placement_group_id(), "worker": context.get_actor_id()}


def release(reservation: dict[str, str]) -> bool:
    """Free the group, unless its worker is alive. Returns whether it is free."""
    import ray
    from ray.util.placement_group import PlacementGroup

    known = ray.util.placement_group_table().get(reservation["group"])
    if known is None or known["state"] == "REMOVED":
        return True
    if not is_actor_dead(reservation["worker"]):
        return False
    group = PlacementGroup(ray.PlacementGroupID.from_hex(reservation["group"]))
    ray.util.remove_placement_group(group)
    return True
