"""Finding and correcting recordings' audio offsets."""

import logging
import math
from typing import TYPE_CHECKING, Literal

import jegal
from jegal.cli.options import Json, Precision, Reading, Workspace, print_json, show
from jegal.errors import JegalError, warn_rejected

if TYPE_CHECKING:
    from jegal.sync.results import Offset, Offsets

log = logging.getLogger(__name__)


def sync(
    model: str,
    /,
    *sources: str,
    out: tuple[str, ...] = (),
    offset: int | None = None,
    audio: str | None = None,
    reach: int = 50,
    evidence: Literal["all", "gestures"] = "all",
    reading: Reading = Reading(),
    precision: Precision = "auto",
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Find how late a video's sound is, and correct it.

    Parameters
    ----------
    model
        released, a folder, hf://OWNER/NAME, or an MLflow URI such as models:/gestsync@champion.
        --offset needs none.
    sources
        Videos, keypoints, folders or manifests.
    out
        A .csv report, or a corrected .mp4, .mov, .mkv or .webm copy, in which {name} stands for
        each recording's name. No stream is encoded again. May be repeated.
    offset
        Correct the copy by this many frames of 1/25 s, and search for nothing. It is positive if
        the sound is late.
    audio
        A sound file, in place of the video's own sound.
    reach
        How many frames to search to each side, at 25 frames/s.
    evidence
        all also reads the jaw, wherever a face shows. gestures asks the model alone.
    """
    if offset is None:
        found = jegal.find_offsets(
            model, sources, out, audio=audio, reach_frames=reach, evidence=evidence,
            precision=precision, workspace=workspace, **reading.options(),
        )  # fmt: skip
    elif audio:
        raise JegalError("--offset corrects a video's own sound, so it does not go with --audio")
    else:
        found = jegal.apply_offset(_without_model(model, sources), offset, out)
    if json:
        print_json(found.document())
    else:
        show(*_lines(found))
    warn_rejected(*found.rejected)
    first = found.recordings[0].offset
    if found.one_file and offset is None and first.searched_frames < reach:
        log.warning("The clip is short, so only ±%d frames were searched.", first.searched_frames)
    if not all(name.lower().endswith(".csv") for name in out):
        _check_copies(found)


def _without_model(first: str, rest: tuple[str, ...]) -> tuple[str, ...]:
    """With --offset the model may be left out, and then `first` is a source too."""
    from jegal.recordings.sidecars import RECORDING_SUFFIXES, suffix
    from jegal.storage import Location

    if rest and first.startswith(("models:/", "runs:/", "hf://")):
        return rest
    place = Location.of(first)
    is_recording = suffix(place) in RECORDING_SUFFIXES or place.exists()
    if not rest or (is_recording and not (place / "model.json").exists()):
        return first, *rest
    log.info("%s is taken for the model, which --offset does not use.", first)
    return rest


def _check_copies(found: "Offsets") -> None:
    """A script must be able to tell from the exit status that a copy is missing."""
    missing = [each for each in found.recordings if not each.out]
    written = len(found.recordings) - len(missing)
    if found.one_file and missing:
        guess = missing[0].offset.best_guess_frames
        advice = "one offset cannot correct it" if missing[0].offset.drifts else None
        cause = missing[0].copy_error or advice or f"--offset {guess} applies the best guess"
        raise JegalError(f"no copy was written: {cause}")
    if lacking := len(missing) + len(found.rejected):
        raise JegalError(f"{lacking} of {lacking + written} recordings got no corrected copy")
    log.info("Wrote %s.", found.recordings[0].out if written == 1 else f"{written} copies")


def _lines(found: "Offsets") -> list[str]:
    from jegal.transcripts.tiers import printable

    lines = []
    for each in found.recordings:
        named = "" if found.one_file else f"{each.video}: "
        failed = f" No copy: {each.copy_error}." if each.copy_error and named else ""
        lines.append(printable(named + _sentence(each.offset) + failed))
    return lines


def _sentence(offset: "Offset") -> str:
    span = "range {:+d} to {:+d}".format(*offset.range_frames)
    if offset.frames is not None:
        side = "late" if offset.frames > 0 else "early" if offset.frames else "in time"
        found = f"Offset {offset.frames:+d} frames ({offset.seconds:+.2f} s): the sound is {side}."
        if offset.evidence == "given":
            return found
        return f"{found} Confidence {offset.confidence:.2f}, {span}, from the {offset.evidence}."
    # Rounded down, so that it never reads as high as the threshold that it missed.
    confidence = math.floor(100 * offset.confidence) / 100
    verdict = "No one offset" if offset.drifts else f"Cannot tell (confidence {confidence:.2f})"
    guess = f"Best guess {offset.best_guess_frames:+d} frames, {span}, from the {offset.evidence}."
    return f"{verdict}: {offset.reason}. {guess}"
