"""Who speaks when."""

import logging
from typing import Literal

from jegal.cli.options import Json, Model, Precision, Reading, Workspace, print_json, show
from jegal.errors import warn_rejected

log = logging.getLogger(__name__)


def speaker(
    model: Model,
    /,
    *videos: str,
    out: tuple[str, ...] = (),
    audio: str | None = None,
    evidence: Literal["all", "gestures"] = "all",
    confidence: float | None = None,
    show_faces: bool = False,
    reading: Reading = Reading(),
    precision: Precision = "auto",
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Tell who speaks when, from jaws, gestures and the sound.

    Parameters
    ----------
    videos
        Videos, everyone's keypoints, folders or manifests.
    out
        An .rttm, .json, .eaf or .mp4 file. May be repeated. In its name, {name} stands for each
        recording's name.
    audio
        A sound file, in place of the video's own sound.
    evidence
        gestures reads neither the jaw nor any point of the head.
    confidence
        The chance from which a person is named; below it the speaker is unknown. [default: 0.6]
    show_faces
        Leave faces unmasked in an .mp4.
    """
    from jegal.diarisation.results import DEFAULT_CONFIDENCE
    from jegal.jobs.serialised import SerialisedModel
    from jegal.jobs.speaker import SpeakerOptions, plan, run
    from jegal.registry.loading import fetched
    from jegal.transcripts.tiers import printable
    from jegal.workspace import workspace_at

    options = SpeakerOptions(
        sources=videos, out=out, audio=audio, evidence=evidence, show_faces=show_faces,
        confidence=DEFAULT_CONFIDENCE if confidence is None else confidence, precision=precision,
        reading=reading.options(),
    )  # fmt: skip
    planned = plan(options)
    with fetched(model, workspace_at(workspace)) as stored:
        done = run(SerialisedModel(stored.folder), options, planned)
    if json:
        print_json(done.document())
    elif not out:
        for recording, speaking in done.recordings:
            lines = [
                f"{t.start:8.2f} to {t.end:8.2f} s  {t.speaker:9} {t.evidence or ''}".rstrip()
                for t in speaking.turns
            ]
            show(*(lines if done.one_file else [printable(recording.source.name), *lines]))
    for file in out:
        log.info("Wrote %s", file)
    warn_rejected(*done.rejected)
