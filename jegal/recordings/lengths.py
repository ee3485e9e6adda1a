"""Refuse motion, sound and words whose lengths differ: a rate or a file must be wrong."""

from collections.abc import Sequence

from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE
from jegal.transcripts.word import Word

_COMMON_RATES = (10, 12, 12.5, 15, 20, 23.976, 24, 29.97, 30, 48, 50, 59.94, 60, 90, 100, 120)
_ROUNDING_FRAMES = 3  # by which the ends of a sound and of its own video may differ
SLACK_FRAMES = 2 * FRAME_RATE  # a sound may be out of step by this, which `sync` then finds
_SLACK_SHARE = 0.05
_MAX_LATE_WORDS_SHARE = 0.2


def agree(frames: int, heard: int, slack: int) -> bool:
    return abs(frames - heard) <= max(slack, _SLACK_SHARE * max(frames, heard))


def check_sound(name: str, frames: int, heard: int, slack: int) -> None:
    """`heard` is the length of the sound, in frames."""
    if not agree(frames, heard, slack):
        raise JegalError(
            f"{name} lasts {frames / FRAME_RATE:.1f} s and its sound {heard / FRAME_RATE:.1f} s: "
            "give the sound of this recording, or cut both to the same stretch"
        )


def check_rate(name: str, frames: int, heard: int, slack: int) -> None:
    """Refuse an array with no stated rate if its length at 25 frames/s does not fit its sound."""
    rate = frames / heard * FRAME_RATE
    common = min(_COMMON_RATES, key=lambda each: abs(each - rate))
    explained = abs(frames / common * FRAME_RATE - heard) <= _ROUNDING_FRAMES
    apart = abs(frames - heard)
    if apart <= slack and not (explained and apart > 2 * _ROUNDING_FRAMES):
        return
    both = (
        f"{name} has {frames} frames, which last {frames / FRAME_RATE:.1f} s at {FRAME_RATE} "
        f"frames/s, but its sound lasts {heard / FRAME_RATE:.1f} s"
    )
    if explained:
        raise JegalError(f"{both}: its rate is likely {common:g}, so give --fps {common:g}")
    raise JegalError(
        f"{both}: give the sound of this recording or, if it is that, the rate with --fps "
        f"(about {rate:.1f})"
    )


def check_words(name: str, frames: int | None, words: Sequence[Word]) -> None:
    if not frames:
        return
    late = sum(word.start * FRAME_RATE > frames + SLACK_FRAMES for word in words)
    if late > _MAX_LATE_WORDS_SHARE * len(words):
        raise JegalError(
            f"{name} lasts {frames / FRAME_RATE:.1f} s, but its words go on to "
            f"{max(word.end for word in words):.1f} s: give the transcript of this recording, and "
            "for keypoints their rate with --fps"
        )
