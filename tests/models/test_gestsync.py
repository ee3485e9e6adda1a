"""The network and its fast form, on generated weights and frames."""

import itertools
import weakref

import numpy as np
import pytest
import torch
from torch import nn

from jegal.errors import JegalError
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.gestsync.frozen_tokens import FrameTokens
from jegal.models.gestsync.rgb import FRAME_SHAPE, GestSync
from tests.stand_ins import relative_error

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def generated(*shape):
    """Weights under which the frames, every bias and every norm show in the result."""
    torch.manual_seed(0)
    network = GestSync(*shape).eval().requires_grad_(False)
    for module in network.modules():
        if isinstance(module, nn.Conv3d):
            nn.init.kaiming_normal_(module.weight)
        if isinstance(module, nn.BatchNorm3d | nn.LayerNorm):
            module.weight.uniform_(0.8, 1.2)
            module.bias.normal_(0, 0.1)
        if isinstance(module, nn.BatchNorm3d):
            module.weight[::7] *= -1
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.5, 1.5)
        if isinstance(module, nn.MultiheadAttention):
            module.in_proj_bias.normal_(0, 0.1)
    return network


@pytest.fixture(scope="module")
def network():
    """A quarter as wide as the released one, with two layers."""
    return generated(128, 2)


@pytest.fixture(scope="module")
def fast(network):
    return VisualFeatures(network, CPU, torch.float32)


def clip(bars, seed=0):
    """A frame of noise, each of its own brightness, below each height of black bar."""
    random = np.random.default_rng(seed)
    frames = random.integers(0, 256, (len(bars), *FRAME_SHAPE), dtype=np.uint8)
    for frame, bar in zip(frames, bars, strict=True):
        frame >>= int(random.integers(3))
        frame[:bar] = 0
    return frames


def whole_network(network, frames, centre):
    window = frames[np.arange(centre - 12, centre + 13).clip(0, len(frames) - 1)]
    return network.embed_video(torch.from_numpy(window)[None])[0]


def plain_tokens(network, frames):
    pixels = torch.from_numpy(frames).permute(3, 0, 1, 2)[None] / 255
    return network.video_convolutions(pixels)[0].flatten(1).T


def test_a_training_step_reaches_every_layer_of_both_branches():
    torch.manual_seed(0)
    network = GestSync(128, 2)
    video = network.embed_video(torch.from_numpy(clip([110] * 25))[None])
    audio = network.embed_audio(torch.randn(2, 100, 80))
    assert (video.shape, audio.shape) == ((1, 256), (2, 256))
    (network.similarity_scale * torch.cosine_similarity(video, audio)).sum().backward()
    weights = {name: value for name, value in network.named_parameters() if "bias" not in name}
    assert [name for name, value in weights.items() if not value.grad.any()] == []


@pytest.mark.parametrize(
    ("length", "centres"), [(1, [0]), (3, [2]), (24, [23]), (25, [12]), (50, [0, 11, 36, 49])]
)
def test_features_are_those_of_the_whole_network_on_each_window(network, fast, length, centres):
    frames = clip(np.random.default_rng(length).integers(90, 200, length), seed=length)
    features = fast(frames)
    assert (features.shape, features.dtype) == ((length, 256), np.float32)
    for centre in centres:
        assert relative_error(features[centre], whole_network(network, frames, centre)) < 1e-5


@pytest.mark.parametrize("bar", [0, 12, 13, 36, 37, *range(102, 114), 258, 259, 264, 265, 270])
def test_a_bar_of_any_height_is_skipped_exactly(network, bar):
    frames = clip([270, bar + 40, bar, bar + 1, 270], seed=bar)
    tokens = FrameTokens(network, CPU, torch.float32)(torch.from_numpy(frames))
    assert relative_error(tokens, plain_tokens(network, frames)) < 1e-5


@pytest.mark.parametrize(("row", "column"), [(0, 0), (57, 468), (264, 468), (269, 479)])
def test_one_lit_pixel_is_not_taken_for_black(network, row, column):
    frames = clip([270] * 5)
    frames[4, row, column, 2] = 255
    tokens = FrameTokens(network, CPU, torch.float32)(torch.from_numpy(frames))
    assert relative_error(tokens, plain_tokens(network, frames)) < 1e-5


def test_the_gpus_arithmetic_gives_the_same_features_on_a_cpu(network, fast, monkeypatch):
    frames = clip([0, 110, 120])
    wanted = fast(frames)
    monkeypatch.setattr(FrameTokens, "_in_cached_steps", FrameTokens._whole_frames)
    monkeypatch.setattr("jegal.models.gestsync.frozen_windows._has_onednn", lambda dtype: False)
    assert relative_error(VisualFeatures(network, CPU, torch.float32)(frames), wanted) < 1e-5


def test_at_full_size_bfloat16_stays_within_a_hundredth():
    network, frames = generated(), clip([110] * 4)
    exact, features = (
        VisualFeatures(network, CPU, dtype)(frames) for dtype in (torch.float32, torch.bfloat16)
    )
    assert features.dtype == np.float32
    assert 1e-5 < relative_error(features, exact) < 1e-2


@needs_gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_a_gpu_agrees_with_the_cpu(dtype, tolerance):
    network, frames = generated(), clip(range(270))
    fast = VisualFeatures(network, CPU, torch.float32)
    on_gpu = VisualFeatures(network, torch.device("cuda"), dtype)
    assert relative_error(on_gpu(frames), fast(frames)) < tolerance
    assert relative_error(np.concatenate(list(on_gpu.stream(frames))), on_gpu(frames)) < 1e-6


@pytest.mark.parametrize("length", [1, 24, 27])
def test_a_stream_gives_the_same_values_even_from_one_reused_array(fast, length):
    frames = clip(range(200, 200 + length))

    def decode():
        reused = np.empty(FRAME_SHAPE, np.uint8)
        for frame in frames:
            reused[:] = frame
            yield reused

    assert np.array_equal(np.concatenate(list(fast.stream(decode()))), fast(frames))


def test_an_endless_stream_keeps_up_and_lets_go_of_its_frames(fast):
    seen = []

    def camera():
        while True:
            frame = np.zeros(FRAME_SHAPE, np.uint8)
            seen.append(weakref.ref(frame))
            yield frame

    done = 0
    for features in itertools.islice(fast.stream(camera()), 3):
        done += len(features)
        assert len(seen) - done == 12  # half a window
        assert sum(frame() is not None for frame in seen) <= 1
    assert done == 60


def test_an_empty_stream_gives_nothing(fast):
    assert list(fast.stream([])) == []


def test_read_only_and_reversed_views_are_accepted_and_left_alone(fast):
    frames = clip([200, 210])
    view = frames[..., ::-1]
    view.flags.writeable = False
    assert np.array_equal(fast(view), fast(view.copy()))
    assert np.array_equal(frames, clip([200, 210]))


def test_the_callers_precision_is_neither_used_nor_changed(fast):
    frames = clip([200])
    wanted = fast(frames)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", torch.bfloat16):
            for features in fast.stream(frames):
                assert np.array_equal(features, wanted)
                assert torch.is_autocast_enabled("cpu")
                assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_it_is_a_frozen_copy_of_a_network_in_training():
    network, frames = GestSync(128, 2).train(), clip([200])
    fast = VisualFeatures(network, CPU, torch.float32)
    before = fast(frames)
    for tensor in network.state_dict().values():
        tensor.zero_()
    assert np.array_equal(fast(frames), before)


@pytest.mark.parametrize(
    ("frames", "named"),
    [
        (np.zeros((2, 270, 480, 3), np.float32), "float32"),
        (np.zeros((2, 3, 270, 480), np.uint8), r"\[2, 3, 270, 480\]"),
        (np.zeros((270, 480, 3), np.uint8), r"not uint8 \[270, 480, 3\]"),
        (np.zeros((0, 270, 480, 3), np.uint8), r"\[0, 270, 480, 3\]"),
        ([1, 2], "a list"),
    ],
)
def test_wrong_frames_are_named(fast, frames, named):
    with pytest.raises(JegalError, match=named):
        fast(frames)


def test_a_wrong_frame_in_a_stream_is_named(fast):
    with pytest.raises(JegalError, match=r"not uint8 \[480, 3\]"):
        list(fast.stream([*clip([0]), np.zeros((480, 3), np.uint8)]))
