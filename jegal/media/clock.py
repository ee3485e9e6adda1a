"""The clock that all media are decoded to. Frame `n` shows the moment `n / 25` seconds."""

FRAME_RATE = 25
SAMPLE_RATE = 16_000
SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE
MAX_SECONDS = 1e12  # a larger number in a file is no time, and its frame would overflow


def to_frames(seconds: float) -> int:
    return round(seconds * FRAME_RATE)
