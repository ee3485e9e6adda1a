"""Showing a decoded picture as a player does: in ordinary colours, turned and mirrored."""

from functools import cache

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

_HDR = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)  # HLG and PQ
_WHITE_NITS = 203  # white paper in HDR, by ITU-R BT.2408
_KNEE = 0.75  # of white. Brighter light is compressed into what is left, instead of clipped.
_GAMMA = 2.4  # of an ordinary screen, by BT.1886
_LEVELS = 2**16
_STRIP_ROWS = 16  # converted at once, so that the floats stay in the processor's cache
_BT2020_TO_BT709 = np.array(  # from BT.2087
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


class Display:
    """Use one for all pictures of a stream, as setting it up costs more than using it."""

    def __init__(self) -> None:
        self._converter = VideoReformatter()

    def rgb(self, picture: av.VideoFrame, width: int) -> np.ndarray:
        """uint8 RGB [H, W, 3], stretched to `width` before it is turned."""
        wide_gamut = picture.color_primaries == ColorPrimaries.BT2020
        needs_mapping = wide_gamut or picture.color_trc in _HDR
        form = "rgb48le" if needs_mapping else "rgb24"
        rgb = self._converter.reformat(picture, width, picture.height, form, threads=1).to_ndarray()
        if needs_mapping:
            rgb = _to_bt709(rgb, picture.color_trc, wide_gamut)
        return np.ascontiguousarray(_oriented(rgb, picture))


def _oriented(rgb: np.ndarray, picture: av.VideoFrame) -> np.ndarray:
    """Apply the display matrix, which moves (x, y) to (ax + cy, bx + dy)."""
    # `picture.side_data` would make a reference cycle, and keep every picture in memory for long.
    matrix = SideDataContainer(picture).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return rgb
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        rgb, a, d = rgb.swapaxes(0, 1), c, b
    return rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def _to_bt709(rgb: np.ndarray, transfer: int, wide_gamut: bool) -> np.ndarray:
    """Turn uint16 RGB into the uint8 RGB that looks the same on an ordinary screen."""
    to_light, (to_level, brightest) = _light_table(transfer), _level_table(transfer in _HDR)
    gamut = _BT2020_TO_BT709 if wide_gamut else np.eye(3, dtype=np.float32)
    shown = np.empty(rgb.shape, np.uint8)
    for row in range(0, len(rgb), _STRIP_ROWS):
        rows = slice(row, row + _STRIP_ROWS)
        light = to_light.take(rgb[rows]) @ (gamut.T / brightest)
        shown[rows] = to_level.take((np.sqrt(light.clip(0, 1)) * (_LEVELS - 1)).astype(np.uint16))
    return shown


@cache
def _light_table(transfer: int) -> np.ndarray:
    """The light of each 16-bit value, where white is 1. The HDR curves are those of BT.2100."""
    signal = np.linspace(0, 1, _LEVELS)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        ratio = (power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)
        light = 10_000 * ratio ** (1 / 0.1593017578125) / _WHITE_NITS
    elif transfer == ColorTrc.ARIB_STD_B67:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        # For a screen of 1,000 nits. Its gamma is applied to each colour alone, as in zscale.
        light = 1000 * np.where(signal <= 0.5, signal**2 / 3, upper) ** 1.2 / _WHITE_NITS
    else:
        light = signal**_GAMMA
    return light.astype(np.float32)


@cache
def _level_table(is_hdr: bool) -> tuple[np.ndarray, float]:
    """The 8-bit level by the square root of light, which resolves shadows, and its top light."""
    brightest = 10_000 / _WHITE_NITS if is_hdr else 1.0
    light = brightest * np.linspace(0, 1, _LEVELS) ** 2
    if is_hdr:
        excess = (light - _KNEE).clip(min=0)
        light = light - excess + excess / (1 + excess / (1 - _KNEE))
    return (255 * light ** (1 / _GAMMA)).round().astype(np.uint8), brightest
