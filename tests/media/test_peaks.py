import numpy as np
import pytest
from scipy.signal import find_peaks

from jegal.media.peaks import prominent_peaks


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_peaks_are_scipys(dtype):
    rng, found = np.random.default_rng(0), 0
    for length in [*range(6), *rng.integers(6, 200, 200)]:
        smooth = rng.normal(size=length).cumsum()
        for values in (smooth.astype(dtype), smooth.round().astype(dtype)):  # with ties and flats
            for prominence in (1e-9, 1, 2.5):
                wanted = find_peaks(values, prominence=prominence)[0].tolist()
                assert prominent_peaks(values, prominence).tolist() == wanted
                found += len(wanted)
    assert found > 1000
