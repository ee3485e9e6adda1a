"""Choosing a GestSync network by its settings."""

from jegal.keypoints.layouts import Layout
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.light import LightSync
from jegal.models.gestsync.paper import KeypointSync, PictureSync
from jegal.models.gestsync.rhythm import RhythmSync
from jegal.settings import SYNC_SHAPE, SyncSettings

RELEASED = SyncSettings(
    network="paper", input="rgb", width=512, upper_head=False, steady_mask=False
)
_SHAPE = SYNC_SHAPE - {"hands", "upper_head"}


def sync_network(settings: SyncSettings, layout: Layout | None) -> SyncNetwork:
    if settings.reads_rhythm:
        assert layout is not None
        return RhythmSync(settings, layout)
    if settings.network != "paper":
        return LightSync(settings, layout)
    kind = KeypointSync if settings.input == "keypoint_vector" else PictureSync
    return kind(settings, layout)


def has_released_shape(settings: SyncSettings) -> bool:
    """Such a network has a fast frozen form, `VisualFeatures`."""
    return settings.model_dump(include=_SHAPE) == RELEASED.model_dump(include=_SHAPE)
