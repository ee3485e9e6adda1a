import struct

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc

from jegal.media.video import read_frames
from tests.media.recordings import flat, write

BT709, BT601, BT2020 = 1, 6, 9  # FFmpeg's numbers for the matrices
RED_AND_BLUE_WEIGHTS = {BT601: (0.299, 0.114), BT709: (0.2126, 0.0722), BT2020: (0.2627, 0.0593)}
TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
COLOURS = np.array([(200, 140, 110), (40, 60, 190), (60, 180, 70), (20, 20, 20), (128, 128, 128)])


@pytest.mark.parametrize("x_sign", [1, -1])
@pytest.mark.parametrize("y_sign", [1, -1])
@pytest.mark.parametrize("swapped", [False, True])
def test_every_display_matrix_is_obeyed(tmp_path, x_sign, y_sign, swapped):
    stored = flat(0)
    stored[:16, :8] = 255
    path = write(tmp_path / "a.mp4", [(0, stored)])
    matrix = np.diag([x_sign, y_sign])[:: -1 if swapped else 1]
    (a, b), (c, d) = matrix << 16
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    shown = next(read_frames(path))
    assert shown.shape[:2] == ((64, 48) if swapped else (48, 64))
    # The file format defines the matrix as a product with (x, y). Both are from the middle here.
    patch = np.argwhere(shown[..., 0] > 128).mean(axis=0) + 0.5 - np.divide(shown.shape[:2], 2)
    np.testing.assert_allclose(patch[::-1], np.array([4 - 32, 8 - 24]) @ matrix, atol=0.5)


def shown_colours(path, signals, matrix, full_range=False, **tags):
    """Store RGB `signals` [N, 3], from 0 to 1, as 10-bit stripes, and read them back."""
    red, blue = RED_AND_BLUE_WEIGHTS[matrix]
    luma = signals @ [red, 1 - red - blue, blue]
    chroma = (signals[:, [2, 0]].T - luma) / (2 - 2 * np.array([[blue], [red]]))
    low, luma_span, chroma_span = (0, 1023, 1023) if full_range else (64, 876, 896)
    values = np.vstack([low + luma_span * luma, 512 + chroma_span * chroma]).round()
    frame = av.VideoFrame(64, 16 * len(signals), "yuv444p10le")
    for plane, rows in zip(frame.planes, values, strict=True):
        plane.update(rows.astype("<u2").repeat(16 * plane.line_size // 2).tobytes())
    with av.open(str(path), "w") as file:
        stream = file.add_stream("ffv1", 25, width=64, height=frame.height, pix_fmt="yuv444p10le")
        for name, value in {"colorspace": matrix, "color_range": 1 + full_range, **tags}.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        file.mux([*stream.encode(frame), *stream.encode()])
    return next(read_frames(path))[8::16, 32]


@pytest.mark.parametrize("matrix", [BT601, BT709, BT2020])
@pytest.mark.parametrize("full_range", [False, True])
def test_the_colour_matrix_and_range_are_obeyed(tmp_path, matrix, full_range):
    shown = shown_colours(tmp_path / "a.mkv", COLOURS / 255, matrix, full_range)
    np.testing.assert_allclose(shown, COLOURS, atol=2)


def pq(light):
    power = (203 * light / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(light):
    scene = (203 * light / 1000) ** (1 / 1.2)
    upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(min=0.1)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


@pytest.mark.parametrize(
    ("transfer", "encode"),
    [
        (ColorTrc.SMPTE2084, pq),
        (ColorTrc.ARIB_STD_B67, hlg),
        (ColorTrc.BT2020_10, lambda light: light ** (1 / 2.4)),
    ],
)
def test_hdr_and_wide_gamut_look_like_the_ordinary_picture(tmp_path, transfer, encode):
    signals = encode((COLOURS / 255) ** 2.4 @ np.transpose(TO_BT2020))
    tags = {"color_trc": transfer, "color_primaries": ColorPrimaries.BT2020}
    shown = shown_colours(tmp_path / "a.mkv", signals, BT2020, **tags)
    np.testing.assert_allclose(shown, COLOURS, atol=4)


def test_highlights_are_compressed_and_not_clipped(tmp_path):
    signals = pq(np.array([[1], [1.5], [4]]).repeat(3, axis=1))
    shown = shown_colours(tmp_path / "a.mkv", signals, BT2020, color_trc=ColorTrc.SMPTE2084)
    assert 235 < shown[0, 0] < shown[1, 0] < shown[2, 0]
