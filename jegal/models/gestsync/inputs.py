"""What a GestSync network is shown: a body's points, their drawing, or masked crops."""

import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout, is_named
from jegal.models.encoders.base import normalised
from jegal.models.gestsync.masking import steady_mask
from jegal.models.packing import upload
from jegal.settings import SyncSettings

POINT_CHANNELS = 6
LIGHT_PICTURE = (45, 80)
_SLOW = 0.01  # shoulder widths a frame: speeds are linear below this, and logarithmic above
_SHOULDERS_IN_PICTURE = 4.5  # its height, in shoulder widths
_ARM = [(11, 13), (13, 15), (15, 17), (15, 19), (15, 21), (17, 19)]
_FINGERS = [(0 if joint % 4 == 1 else joint - 1, joint) for joint in range(1, 21)]
_TRUNK = [(11, 12), (11, 23), (12, 24), (23, 24), (7, 2), (2, 5), (5, 8)]


def shown_points(layout: Layout, settings: SyncSettings) -> list[int]:
    """Which keypoints the network sees. Of named ones, never the nose or the mouth."""
    if not is_named(layout):
        return list(range(len(layout)))
    last = len(layout) if settings.reads_hands else skeleton.POSE_POINTS
    return [*(range(1, 9) if settings.upper_head else ()), *range(11, last)]


def prepare(clip: Tensor, layout: Layout | None, settings: SyncSettings) -> Tensor:
    """Keypoints [T, K, 3] or crops [T, 270, 480, 3] as the network takes them."""
    if settings.input == "rgb":
        return _pictures(clip, settings)
    assert layout is not None
    points = normalised(clip, layout, follow=False)  # swaying is in time with speech too
    return points[:, shown_points(layout, settings)]


def describe_points(points: Tensor) -> Tensor:
    """[N, T, K, 3] → each point's place, direction, speed and presence, [N, T, K, 6]."""
    seen = points[..., 2:]
    return torch.cat([points[..., :2] * seen, signed_log(point_velocities(points)[0]), seen], 3)


def point_velocities(points: Tensor) -> tuple[Tensor, Tensor]:
    """[N, T, K, 3] → velocities [N, T, K, 2], and 1 where they were measured, [N, T, K, 1]."""
    padded = torch.cat([points[:, :1], points, points[:, -1:]], dim=1)
    before, after = padded[:, :-2], padded[:, 2:]
    measured = before[..., 2:] * after[..., 2:]  # a point that appears or vanishes has not moved
    return (after - before)[..., :2] / 2 * measured, measured


def signed_log(velocities: Tensor) -> Tensor:
    """[..., 2] → the same directions with logarithmic speeds, and then those speeds, [..., 3]."""
    speed = velocities.square().sum(-1, keepdim=True).sqrt()
    level = (speed / _SLOW).log1p()
    return torch.cat([velocities / (speed + 1e-9) * level, level], -1)


def draw_skeleton(points: Tensor, shown: list[int], size: tuple[int, int]) -> Tensor:
    """The `shown` points [T, K, 3] as lines on black, uint8 [T, H, W, 3]. A colour for each arm."""
    rows, columns = size
    hands = [[(a + h, b + h) for a, b in _FINGERS] for h in (33, 54)]
    colours = [_ARM + hands[0], [(a + 1, b + 1) for a, b in _ARM] + hands[1], _TRUNK]

    def constant(values: list) -> Tensor:
        return upload(torch.tensor(values, dtype=points.dtype), points.device)

    bones = constant(
        [
            (shown.index(a), shown.index(b), colour)
            for colour, pairs in enumerate(colours)
            for a, b in pairs
            if a in shown and b in shown
        ]
    ).long()
    start, end = points[:, bones[:, 0], None], points[:, bones[:, 1], None]
    along = torch.linspace(0, 1, rows // 2, device=points.device)[:, None]
    dots = start[..., :2].lerp(end[..., :2], along) * (rows / _SHOULDERS_IN_PICTURE)
    dots = dots + constant([columns / 2, rows / 2.5])
    # Ink is shared among the four nearest pixels, so that a small picture shows small moves.
    corners = dots.floor()[..., None, :] + constant([[0, 0], [0, 1], [1, 0], [1, 1]])
    inside = ((corners >= 0) & (corners < constant([columns, rows]))).all(-1)
    spacing = (dots[:, :, 1:2] - dots[:, :, :1]).norm(dim=3) * start[..., 2] * end[..., 2]
    ink = (1 - (corners - dots[..., None, :]).abs()).prod(-1) * inside * spacing[..., None]
    x, y = (corners.long() * inside[..., None]).unbind(-1)
    pixel = (y * columns + x) * 3 + bones[:, 2, None, None]
    canvas = points.new_zeros(len(points), rows * columns * 3)
    canvas = canvas.scatter_add_(1, pixel.flatten(1), ink.flatten(1)).view(-1, rows, columns, 3)
    planes = canvas.clamp(max=1).permute(0, 3, 1, 2)
    if reach := rows // 100:  # thicker lines in a large picture
        planes = F.max_pool2d(planes, 2 * reach + 1, 1, reach)
    else:  # in a small one, a sharp line's jitter would look like a stroke
        planes = F.avg_pool2d(planes, 3, 1, 1)
    return (planes.permute(0, 2, 3, 1) * 255).to(torch.uint8)


def _pictures(crops: Tensor, settings: SyncSettings) -> Tensor:
    pictures = torch.from_numpy(steady_mask(crops.cpu().numpy())) if settings.steady_mask else crops
    if settings.network == "paper":
        return pictures
    planes = pictures.permute(0, 3, 1, 2)
    return F.interpolate(planes, LIGHT_PICTURE, mode="bilinear", antialias=True).permute(0, 2, 3, 1)
