"""Making networks without disturbing the caller's random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def own_random_state(seed: int = 0) -> Iterator[None]:
    """Seed torch's CPU generator, from which first weights are drawn, and restore it afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
