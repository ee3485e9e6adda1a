"""The built-in visual encoders: a light one of keypoints or features, and a GestSync network."""

import torch
from torch import Tensor, nn

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout, is_named
from jegal.models.encoders.base import VisualEncoder
from jegal.models.gestsync.base import held
from jegal.models.gestsync.networks import sync_network
from jegal.models.packing import Packing, round_length
from jegal.models.transformer import Dropout
from jegal.settings import ModelSettings, SyncSettings

CONTEXT_FRAMES = 5
MAX_DEVIATIONS = 6.0  # a tracking glitch must not swamp a clip
# Of the largest deviation, the least that a place and a velocity are divided by. What hardly moves
# would otherwise have its jitter magnified, and that changes with the tracker and the frame rate.
_LEAST_PLACE, _LEAST_VELOCITY = 0.3, 1.0


class MotionEncoder(VisualEncoder):
    """Standardises each frame's values and velocities, then convolves them over time."""

    rescalable = True
    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        shape: tuple[int, ...],
        layout: Layout | None,
        settings: ModelSettings,
        version: int = 2,
    ) -> None:
        super().__init__(shape, layout, settings)
        self._version, width = version, self.width
        inputs = self._describe(torch.zeros(1, *shape), Packing.of([1]))[0].shape[1]
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("deviation", torch.ones(inputs))
        self.dropout = Dropout(settings.input_dropout)
        self.frame = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.context = None
        if not settings.shallow:
            self.context = nn.Sequential(nn.Linear(CONTEXT_FRAMES * width, width), nn.ReLU())

    def calibrate(self, rows: Tensor, clips: Packing) -> None:
        values, known = self._describe(rows, clips)
        count = known.sum(0).clamp(min=1)
        self.mean.copy_(values.sum(0) / count)
        deviation = (((values - self.mean) * known).square().sum(0) / count).sqrt()
        if self.layout:
            places, velocities, flags = deviation.split(len(deviation) // 5 * 2)
            places.clamp_(min=_LEAST_PLACE * places.max())
            velocities.clamp_(min=_LEAST_VELOCITY * velocities.max())
            flags.fill_(1)  # they stay in steps of 1, however rarely a point was missing
        self.deviation.copy_(deviation.where(deviation > 1e-6, 1.0))

    def forward(self, rows: Tensor, clips: Packing) -> Tensor:
        values, known = self._describe(rows, clips)
        standard = ((values - self.mean) / self.deviation).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        if self._version > 1:
            standard = standard * known  # what is missing gets the training mean
        rows = self.frame(self.dropout(standard))
        if self.context is None:
            return rows
        return self.context(clips.neighbours(rows, CONTEXT_FRAMES).flatten(1))

    def _describe(self, rows: Tensor, clips: Packing) -> tuple[Tensor, Tensor]:
        """Places, velocities and seen flags [total, F], and 1 for each value that is known."""
        previous = torch.arange(len(rows), device=rows.device) - (clips.position > 0).long()
        if not self.layout:
            values = torch.cat([rows, rows - rows.index_select(0, previous)], dim=1)
            return values, torch.ones_like(values)
        if is_named(self.layout):
            rows = _arms_and_hands(rows)
        places, seen = rows[..., :2], rows[..., 2:]
        # Over two frames the jitter is half as large. Version 1 takes it over one.
        later, steps = rows, 1
        if self._version > 1:
            later, steps = clips.neighbours(rows, 3)[:, 2], 2
        earlier = rows.index_select(0, previous)
        # A point that appears or vanishes has not moved.
        steady = later[..., 2:] * earlier[..., 2:]
        velocities = (later - earlier)[..., :2] * steady / steps
        known = (seen.expand_as(places), steady.expand_as(places), torch.ones_like(seen))
        return _side_by_side(places, velocities, seen), _side_by_side(*known)


def _arms_and_hands(points: Tensor) -> Tensor:
    """The upper body, then each hand from its own wrist, apart from where the arm holds it."""
    parts = [points[:, skeleton.UPPER_BODY]]
    if points.shape[1] == skeleton.POINTS:
        for hand in (points[:, skeleton.LEFT_HAND], points[:, skeleton.RIGHT_HAND]):
            seen = hand[..., 2:] * hand[:, :1, 2:]
            parts.append(torch.cat([(hand[..., :2] - hand[:, :1, :2]) * seen, seen], dim=2))
    return torch.cat(parts, dim=1)


def _side_by_side(*parts: Tensor) -> Tensor:
    return torch.cat([part.flatten(1) for part in parts], dim=1)


class GestSyncEncoder(VisualEncoder):
    """The gesture branch of a pretrained GestSync network, frozen or fine-tuned."""

    def __init__(
        self,
        shape: tuple[int, ...],
        layout: Layout | None,
        settings: ModelSettings,
        sync: SyncSettings,
    ) -> None:
        super().__init__(shape, layout, settings)
        self.network = sync_network(sync, layout).eval()
        self.width = self.network.feature_width
        # A batch takes one call, except where fewer frames already take a gigabyte or more.
        self._frames_at_once = 2**18 if sync.input == "keypoint_vector" else 2**12
        unused: tuple[str, ...] = ("audio", "similarity", "video_output")
        if sync.network == "paper":
            self._frames_at_once, unused = 2**8, ("audio", "similarity")
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(settings.tune_backbone and not name.startswith(unused))

    def train(self, mode: bool = True) -> "GestSyncEncoder":
        return super().train(False)  # its batch statistics stay those that it was pretrained with

    def prepare(self, clip: Tensor) -> Tensor:
        return self.network.prepare(clip)

    def forward(self, rows: Tensor, clips: Packing) -> Tensor:
        clips = clips.widened(round_length(clips.mask.shape[1]))
        frames = torch.arange(clips.mask.shape[1], device=rows.device)
        size = max(1, self._frames_at_once // len(frames))
        groups = zip(clips.pad(rows).split(size), clips.counts.split(size), strict=True)
        features = [self.network.features(held(g, counts), frames, counts) for g, counts in groups]
        return clips.unpad(torch.cat(features))


class StoredFeatures(VisualEncoder):
    """The features of a frozen GestSync network, which already describe motion, as they are."""

    def __init__(
        self, shape: tuple[int, ...], layout: Layout | None, settings: ModelSettings
    ) -> None:
        super().__init__(shape, layout, settings)
        self.width = shape[0]

    def prepare(self, clip: Tensor) -> Tensor:
        return clip  # stored as float16, which halves what is copied to a GPU

    def forward(self, rows: Tensor, clips: Packing) -> Tensor:
        return rows.float()
