"""Getting back the CPUs and GPUs of a trial that was stopped.

Its workers die with it, but their placement group stays reserved, and later trials would wait for
ever. Ray Train's own cleaner depends on the dashboard, and does not free it on a local cluster.
"""


def own_reservation() -> dict[str, str]:
    """Called in a worker."""
    import ray

    context = ray.get_runtime_context()
    return {"group": context.get_placement_group_id(), "worker": context.get_actor_id()}


def release(reservation: dict[str, str]) -> bool:
    """False while its worker lives: Ray Train would only reserve again."""
    import ray
    from ray.util.placement_group import PlacementGroup

    known = ray.util.placement_group_table().get(reservation["group"])
    if known is None or known["state"] == "REMOVED":
        return True
    if ray._private.state.actors(reservation["worker"])["State"] != "DEAD":
        return False
    group = PlacementGroup(ray.PlacementGroupID.from_hex(reservation["group"]))
    ray.util.remove_placement_group(group)
    return True
