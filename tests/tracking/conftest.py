import pytest

from jegal.tracking.tracker import PersonTracker
from tests.tracking.puppets import ColourNetworks


@pytest.fixture
def networks(monkeypatch):
    """Makes every `PersonTracker` follow puppets, and counts its calls."""
    stand_in = ColourNetworks(hands=True)
    monkeypatch.setattr("jegal.tracking.tracker.Networks", lambda hands: stand_in)
    return stand_in


@pytest.fixture
def tracker(networks):
    return PersonTracker(crops=True)
