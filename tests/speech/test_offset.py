import numpy as np
import pytest

from jegal.speech.offset import likeliest_offset


def letters(rng, count):
    return list(zip(rng.integers(0, 26, count).tolist(), np.arange(count) / 12, strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_the_offset_is_found_although_a_tenth_of_the_letters_are_misheard(seed):
    rng = np.random.default_rng(seed)
    written, offset = letters(rng, 3000), rng.uniform(-100, 100)
    heard = [
        (letter if rng.random() > 0.1 else 99, time + offset + rng.normal(0, 0.3))
        for letter, time in written[1500:1620]
    ]
    assert likeliest_offset(heard, written) == pytest.approx(offset, abs=0.3)
    assert likeliest_offset(letters(rng, 120), written) is None


def test_a_passage_that_is_written_twice_gives_no_offset():
    heard = letters(np.random.default_rng(0), 60)
    assert likeliest_offset(heard, heard + [(letter, time + 30) for letter, time in heard]) is None
