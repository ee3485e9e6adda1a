"""The light gesture backbone: keypoints, or a user's own features, to one vector a frame."""

import numpy as np
import torch
from torch import Tensor, nn

from jegal.keypoints import skeleton
from jegal.models.packing import Packing
from jegal.models.transformer import Dropout
from jegal.settings import ModelSettings

CONTEXT_FRAMES = 5
MAX_DEVIATIONS = 6.0  # a tracking glitch must not swamp a clip


def describe_motion(motion: np.ndarray) -> np.ndarray:
    """Keypoints [T, K, 3] or features [T, D] → places, velocities and what was seen, [T, F]."""
    motion = motion.astype(np.float32)
    if motion.ndim == 2:
        return np.concatenate([motion, _velocity(motion)], axis=1)
    points, seen = _body_centred(motion[..., :2], motion[..., 2] >= skeleton.VISIBLE)
    points = points * seen[..., None]
    # A point that appears or vanishes has not moved.
    steady = seen & np.concatenate([seen[:1], seen[:-1]])
    parts = (points, _velocity(points) * steady[..., None], seen)
    return np.concatenate([part.reshape(len(motion), -1) for part in parts], 1, dtype=np.float32)


def _velocity(values: np.ndarray) -> np.ndarray:
    return np.diff(values, axis=0, prepend=values[:1])


def _body_centred(points: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove where the person stands and how large they appear."""
    if points.shape[1] not in (skeleton.POSE_POINTS, skeleton.POINTS):
        known = points[seen] if seen.any() else np.zeros((1, 2), np.float32)
        centre = known.mean(0)
        return (points - centre) / ((known - centre).std() or 1.0), seen
    shoulders = points[:, skeleton.SHOULDERS]
    widths = np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1)
    # Turning narrows the shoulders, so take them near their widest.
    scale = float(np.quantile(widths, 0.9)) or 1.0
    parts = [(skeleton.UPPER_BODY, shoulders.mean(1, keepdims=True))]
    if points.shape[1] == skeleton.POINTS:
        # A hand's shape is taken from its own wrist, apart from where the arm holds it.
        hands = (skeleton.LEFT_HAND, skeleton.RIGHT_HAND)
        parts += [(hand, points[:, hand][:, :1]) for hand in hands]
    centred = np.concatenate([points[:, part] - origin for part, origin in parts], axis=1)
    return centred / scale, np.concatenate([seen[:, part] for part, _ in parts], axis=1)


class MotionEncoder(nn.Module):
    """Standardises `describe_motion`, then convolves it over time without crossing clips."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, motion_shape: tuple[int, ...], settings: ModelSettings) -> None:
        super().__init__()
        width = settings.width
        inputs = describe_motion(np.zeros((1, *motion_shape))).shape[1]
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("deviation", torch.ones(inputs))
        self.dropout = Dropout(settings.input_dropout)
        self.frame = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.context = None
        if not settings.shallow:
            self.context = nn.Sequential(nn.Linear(CONTEXT_FRAMES * width, width), nn.ReLU())

    def calibrate(self, described: Tensor) -> None:
        """Take the inputs' units from a sample [total, F] of the training data."""
        deviation = described.std(0)
        self.mean.copy_(described.mean(0))
        self.deviation.copy_(deviation.where(deviation > 1e-6, 1.0))

    def forward(self, described: Tensor, frames: Packing) -> Tensor:
        """[total, F] → [total, width]."""
        standard = ((described - self.mean) / self.deviation).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        rows = self.frame(self.dropout(standard))
        if self.context is None:
            return rows
        steps = torch.arange(CONTEXT_FRAMES, device=rows.device) - CONTEXT_FRAMES // 2
        before = frames.position[:, None]
        after = frames.counts[frames.owner][:, None] - 1 - before
        here = torch.arange(len(rows), device=rows.device)[:, None]
        neighbours = here + steps.clamp(-before, after)
        return self.context(rows.index_select(0, neighbours.flatten()).view(len(rows), -1))
