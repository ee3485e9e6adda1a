"""Finding and correcting a recording's audio offset."""

import logging
import math
from typing import Literal

import jegal
from jegal.cli.options import Json, Reading, Workspace, output_file, print_json, show
from jegal.errors import JegalError

log = logging.getLogger(__name__)


def sync(
    model: str,
    video: str,
    /,
    *,
    audio: str | None = None,
    reach: int = 50,
    out: str | None = None,
    reading: Reading = Reading(),
    precision: Literal["auto", "float32"] = "auto",
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Find how late a video's sound is, from the gestures alone.

    Parameters
    ----------
    model
        A folder, or an MLflow URI such as models:/gestsync@champion.
    video
        A video, or keypoints.
    audio
        A sound file, in place of the video's own sound.
    reach
        How many frames to search to each side, at 25 frames/s.
    out
        A corrected copy: .mp4, .mov, .mkv or .webm. No stream is encoded again.
    precision
        auto is bfloat16 where the hardware has it.
    """
    from jegal.backups import writing_output
    from jegal.media.retiming import CONTAINERS, check_copy, copy_with_sound_earlier
    from jegal.recordings.outputs import OutputGuard
    from jegal.recordings.sources import one_source
    from jegal.storage import Location

    target = output_file(out, CONTAINERS) if out else None
    if target and audio:
        raise JegalError("--out corrects a video's own sound, so it does not go with --audio")
    if target:
        OutputGuard("sync", [], [Location.of(video)]).check(target[0])
        if beside := one_source(video).audio:
            raise JegalError(
                f"--out corrects a video's own sound, but {beside.name} beside it is the sound "
                "that would be measured: move it away, or leave out --out"
            )
        with Location.of(video).local_copy() as source:
            check_copy(source, target[1])
    loaded = jegal.load(model, precision, workspace=workspace)
    offset = loaded.sync(video, audio, reach, **reading.options())
    if offset.searched_frames < reach:
        log.warning("The clip is short, so only ±%d frames were searched.", offset.searched_frames)
    written = None
    if target and offset.frames is not None:
        original = Location.of(video)
        with original.local_copy() as source, writing_output(target[0], original) as path:
            copy_with_sound_earlier(source, path, target[1], offset.frames)
        written = str(target[0])
    if json:
        print_json(
            {
                "model": loaded.name,
                "offset_frames": offset.frames,
                "offset_seconds": offset.seconds,
                "confidence": offset.confidence,
                "searched_frames": offset.searched_frames,
                "watched_frames": offset.watched_frames,
                "out": written,
            }
        )
    elif offset.frames is None:
        # Rounded down, so that it never reads as high as the threshold that it missed.
        show(f"Cannot tell (confidence {math.floor(100 * offset.confidence) / 100:.2f}).")
    else:
        side = "late" if offset.frames > 0 else "early" if offset.frames else "in time"
        show(
            f"Offset {offset.frames:+d} frames ({offset.seconds:+.2f} s): the sound is {side}. "
            f"Confidence {offset.confidence:.2f}."
        )
    if target:
        log.info(f"Wrote {written}." if written else "No copy was written.")
