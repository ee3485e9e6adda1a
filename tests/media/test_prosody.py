import numpy as np
import pytest
import torch

from jegal.media.clock import SAMPLE_RATE
from jegal.media.prosody import pitch_and_periodicity


@pytest.mark.parametrize("hz", [85, 120, 210, 350])
def test_a_voice_has_its_pitch_and_is_more_periodic_than_noise(hz):
    seconds = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    voice = sum(np.sin(2 * np.pi * hz * n * seconds) / n for n in range(1, 9))
    noise = np.random.default_rng(0).normal(size=SAMPLE_RATE)
    octaves, periodicity = pitch_and_periodicity(3000 * torch.tensor(np.stack([voice, noise])))
    assert octaves.shape == periodicity.shape == (2, 25)
    np.testing.assert_allclose(2 ** octaves[0, 1:-1], hz, rtol=0.03)
    assert periodicity[0, 1:-1].min() > periodicity[1].max()


def test_silence_has_no_periodicity():
    octaves, periodicity = pitch_and_periodicity(torch.zeros(1, 640, dtype=torch.int16))
    assert octaves.isfinite().all()
    assert not periodicity.any()
