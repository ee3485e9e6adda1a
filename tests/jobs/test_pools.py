import random

from jegal.jobs.pools import Node, Pool, size_pool

GIB = 2**30


def test_a_small_card_among_many_cores_takes_few_workers_and_every_core_tracks():
    assert size_pool([Node(96, 1)], 1000, 15 * GIB, tracks=True) == Pool(96, 4, 4)
    assert size_pool([Node(96, 1)], 1000, 15 * GIB, tracks=False) == Pool(4, 4, 4)
    assert size_pool([Node(8, 1)], 1000, 80 * GIB, tracks=False) == Pool(8, 8, 8)


def test_few_items_are_spread_over_the_gpus():
    assert size_pool([Node(32, 4)], 4, 80 * GIB, tracks=True) == Pool(4, 4, 1)


def test_every_worker_has_a_place_and_no_gpu_is_overfilled():
    rng = random.Random(0)
    for _ in range(500):
        nodes = [Node(rng.randint(1, 96), rng.randint(0, 8)) for _ in range(rng.randrange(4))]
        nodes.append(Node(rng.randint(1, 96), rng.randint(1, 8)))
        most, free = rng.randint(1, 300), rng.randint(1, 80) * GIB
        pool = size_pool(nodes, most, free, tracks=True)
        assert pool.workers == min(most, sum(node.room for node in nodes))
        assert 1 <= pool.on_gpus <= sum(min(n.room, n.gpus * pool.per_gpu) for n in nodes)
        assert pool.per_gpu == 1 or pool.per_gpu * 3 * GIB < free
