"""Who speaks when."""

import logging
from typing import Literal

from jegal.cli.options import Json, Reading, Workspace, print_json, show

log = logging.getLogger(__name__)


def speaker(
    model: str,
    video: str,
    /,
    *,
    out: tuple[str, ...] = (),
    audio: str | None = None,
    confidence: float | None = None,
    show_faces: bool = False,
    reading: Reading = Reading(),
    precision: Literal["auto", "float32"] = "auto",
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Tell who speaks when, from gestures and sound alone.

    Parameters
    ----------
    model
        A folder, or an MLflow URI such as models:/jegal@champion.
    video
        A video, or everyone's keypoints.
    out
        An .rttm, .json, .eaf or .mp4 file. May be repeated.
    audio
        A sound file, in place of the video's own sound.
    confidence
        The chance from which a person is named; below it the speaker is unknown. [default: 0.7]
    show_faces
        Leave faces unmasked in an .mp4.
    precision
        auto is bfloat16 where the hardware has it.
    """
    from jegal.api.tools import who_speaks
    from jegal.diarisation.turns import DEFAULT_CONFIDENCE
    from jegal.diarisation.writing import turns_document
    from jegal.storage import Location

    speaking = who_speaks(
        model,
        video,
        audio,
        out=out,
        confidence=DEFAULT_CONFIDENCE if confidence is None else confidence,
        show_faces=show_faces,
        precision=precision,
        workspace=workspace,
        **reading.options(),
    )
    if json:
        print_json(turns_document(speaking, Location.of(video).name))
    elif not out:
        show(*(f"{t.start:8.2f} to {t.end:8.2f} s  {t.speaker}" for t in speaking.turns))
    for file in out:
        log.info("Wrote %s", file)


COMMANDS = (speaker,)
