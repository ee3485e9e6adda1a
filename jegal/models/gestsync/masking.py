"""Holding the black bar over a face steady. As stored, its edge follows the jaw, and so speech."""

import numpy as np

_BLACK = 8  # a row's mean, allowing for compression
_BLOCK_ROWS, _BLENDED_ROWS = 16, 4  # a compressed edge leaves traces in its block, and just below


def steady_mask(crops: np.ndarray) -> np.ndarray:
    """A copy of masked `crops` [T, H, W, 3], black in every frame down to the bar's lowest edge."""
    dark = crops[:, :, ::8].mean((2, 3)) < _BLACK
    edges = dark.argmin(1)  # 0 in a frame that is all black, which says nothing
    steady = np.array(crops)
    steady[:, : -(-edges.max() // _BLOCK_ROWS) * _BLOCK_ROWS + _BLENDED_ROWS] = 0
    return steady
