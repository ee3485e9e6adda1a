import pytest

from jegal.tracking import tracker as tracking
from tests.tracking.puppets import ColourNetworks


@pytest.fixture
def networks(monkeypatch):
    """Makes every `PersonTracker` follow puppets, and counts its calls."""
    stand_in = ColourNetworks(hands=True)
    monkeypatch.setattr(tracking, "Networks", lambda hands: stand_in)
    return stand_in


@pytest.fixture
def tracker(networks):
    return tracking.PersonTracker()
