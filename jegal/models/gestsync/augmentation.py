"""Mirroring and moving GestSync's training clips: drawn on the host, and applied on the device."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout, is_named
from jegal.models.gestsync.inputs import shown_points
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.settings import SyncSettings

_HEADLESS_SHARE = 0.2  # of training clips, as faces are often hidden


class Augmentation(NamedTuple):
    """For N clips of K points, or of pictures with K columns."""

    order: Tensor  # [N, K], where each point or column is taken from
    moves: Tensor  # [N, 2, 3], an affine map with its shift in shoulder widths
    kept: Tensor  # [N, K], 0 for a point that is hidden


def draw_augmentation(
    prepared: Tensor, layout: Layout | None, settings: SyncSettings, rngs: list[np.random.Generator]
) -> Augmentation:
    """For `prepared` clips [N, T, ...], each with its own generator."""
    pictures, count = settings.input == "rgb", prepared.shape[-2]
    order = np.tile(np.arange(count), (len(rngs), 1))
    moves, kept = np.empty((len(rngs), 2, 3), np.float32), np.ones(order.shape, np.float32)
    other_side, head = order[0, ::-1].copy(), None
    if not pictures and layout and is_named(layout):
        shown = np.array(shown_points(layout, settings))
        other_side = shown.searchsorted(_other_side(len(layout))[shown])
        head = np.isin(shown, np.r_[skeleton.HEAD])
    for clip, rng in enumerate(rngs):
        mirrored = settings.mirror and rng.random() < 0.5
        moves[clip] = _random_move(settings, rng)
        if mirrored and (pictures or head is not None):
            order[clip] = other_side
            moves[clip, :, 0] *= 1 if pictures else -1
        if head is not None and rng.random() < _HEADLESS_SHARE:
            kept[clip, head] = 0
    return Augmentation(*map(torch.from_numpy, (order, moves, kept)))


def augment(prepared: Tensor, augmentation: Augmentation, settings: SyncSettings) -> Tensor:
    """Points [N, T, K, 3] or uint8 pictures [N, T, H, K, 3], on any device."""
    order, moves, kept = augmentation
    if settings.mirror:
        sources = order.view(len(order), *[1] * (prepared.ndim - 3), -1, 1)
        prepared = prepared.gather(-2, sources.expand_as(prepared))
    if settings.input != "rgb":
        x, y, seen = prepared.split(1, dim=3)
        along_x, along_y, shift = moves[:, None, None].unbind(4)
        return torch.cat([x * along_x + y * along_y + shift, seen], 3) * kept[:, None, :, None]
    if settings.shift or settings.rotation_degrees or settings.scaling:
        return torch.stack(list(map(_warped, prepared, moves)))
    return prepared


def _warped(pictures: Tensor, move: Tensor) -> Tensor:
    """One clip at a time, as it is four times as large in floats."""
    aspect, move = FRAME_SHAPE[1] / FRAME_SHAPE[0], move.clone()
    # Into the grid's units, where both sides run from -1 to 1 and shoulders span about 1.
    move[0, 1:] /= aspect
    move[1, 0] *= aspect
    planes = pictures.permute(0, 3, 1, 2)
    grid = F.affine_grid(move[None], [1, *planes.shape[1:]], align_corners=False)
    warped = F.grid_sample(planes.flatten(0, 1)[None].float(), grid, align_corners=False)
    return warped.round_().byte().view(planes.shape).permute(0, 2, 3, 1)


def _other_side(count: int) -> np.ndarray:
    pose = [0, 4, 5, 6, 1, 2, 3, *(point + (1 if point % 2 else -1) for point in range(7, 33))]
    return np.array([*pose, *range(54, count), *range(33, min(54, count))])


def _random_move(settings: SyncSettings, rng: np.random.Generator) -> np.ndarray:
    angle = math.radians(settings.rotation_degrees) * rng.uniform(-1, 1)
    scale = 1 + settings.scaling * rng.uniform(-1, 1)
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    x, y = settings.shift * rng.uniform(-1, 1, 2)
    return np.array([[cos, -sin, x], [sin, cos, y]])
