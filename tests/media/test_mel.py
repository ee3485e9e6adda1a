import numpy as np
import pytest
import torch

from jegal.media.audio import read_audio
from jegal.media.mel import log_mel


def test_matches_the_released_program(shared):
    samples = torch.from_numpy(read_audio(shared / "data/cropped/sample2.wav"))
    expected = np.load(shared / "released/expected.npz")["sample2_mel"]
    np.testing.assert_allclose(log_mel(samples), expected, atol=1e-4)


@pytest.mark.parametrize("samples", [0, 159, 160, 256, 257, 640, 16_001])
def test_silence_of_any_length_gives_a_finite_column_for_each_hop(samples):
    mel = log_mel(torch.zeros(samples, dtype=torch.int16))
    assert (mel.shape, mel.dtype) == ((samples // 160, 80), torch.float32)
    assert mel.isfinite().all()


def test_a_tone_lands_in_its_band_and_scales_as_a_magnitude():
    tone = 1000 * torch.sin(2 * torch.pi * 1000 * torch.arange(3200) / 16_000)
    quiet, loud = log_mel(tone)[10], log_mel(2 * tone)[10]
    assert quiet.argmax() == 26  # 1 kHz is 15 of the 45.2 mels up to 8 kHz
    assert (loud - quiet)[26].item() == pytest.approx(np.log(2), abs=1e-5)


def test_autocast_changes_nothing():
    samples = 3000 * torch.randn(3200, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        mel = log_mel(samples)
    assert torch.equal(mel, log_mel(samples))
