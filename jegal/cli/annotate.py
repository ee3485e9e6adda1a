"""Finding gestures, without a model."""

import logging
from typing import Annotated, Any

from cyclopts import Parameter

from jegal.cli.options import Json, Reading, print_json, show
from jegal.errors import warn_rejected

log = logging.getLogger(__name__)


def annotate(
    *sources: str,
    out: tuple[str, ...] = (),
    add_to: str | None = None,
    labels: str | None = None,
    intervals: str | None = None,
    label_tier: str | None = None,
    label_value: tuple[str, ...] = (),
    words: str | None = None,
    tier: str | None = None,
    audio: str | None = None,
    language: str | None = None,
    start: float | None = None,
    end: float | None = None,
    asr: Annotated[str | None, Parameter(help="A Whisper model, for speech without text.")] = None,
    no_words: bool = False,
    reading: Reading = Reading(),
    json: Json = False,
) -> None:
    """Find every gesture, with its stroke, apex and hand. It needs no model, words or sound.

    Parameters
    ----------
    sources
        Videos, keypoints, folders or manifests.
    out
        An .eaf, .TextGrid, .csv, .json or .html file. May be repeated. Here and in the other
        files' names, {name} stands for each recording's name.
    add_to
        Your own ELAN file. The .eaf of --out is then a copy of it with tiers added.
    labels
        Your .eaf, .TextGrid or .csv labels for a few minutes, or a corrected file. They stand, and
        their convention is learned and applied to the rest.
    intervals
        Measure the intervals of this .eaf, .TextGrid or .csv file, instead of finding gestures.
    label_tier
        The tier of --labels or --intervals that holds the gestures.
    label_value
        Only labels with this text are gestures. May be repeated. [default: all but rests]
    words
        A transcript, in place of the one beside the recording.
    tier
        The transcript's tier that holds the words.
    audio
        A sound file, in place of the video's own sound.
    language
        The language spoken, if the transcript does not say.
    start
        Start at this many seconds.
    end
        End at this many seconds.
    no_words
        Read no transcript, which saves aligning one that has no word times.
    """
    from jegal.jobs.annotate import AnnotateOptions, annotate_all

    options = AnnotateOptions(
        sources=sources, out=out, add_to=add_to, labels=labels, intervals=intervals,
        label_tier=label_tier, label_value=label_value, words=words, tier=tier, audio=audio,
        language=language, start=start, end=end, asr=asr, no_words=no_words,
        reading=reading.options(),
    )  # fmt: skip
    result = annotate_all(options)
    document = result.document()
    if json:
        print_json(document)
    elif not out:
        show(*_lines(document["gestures"], named=len(result.annotations) > 1))
    if result.convention and not json:
        show(*_learning_lines(document["learning"]))
    if result.convention:
        log.log(
            logging.INFO if result.convention.model else logging.WARNING, result.convention.summary
        )
    warn_rejected(*result.rejected)
    counts = len(document["gestures"]), len(result.annotations), len(result.rejected)
    log.info("Gestures: %d, in %d recording(s). Rejected: %d.", *counts)


def _lines(gestures: list[dict[str, Any]], named: bool) -> list[str]:
    from jegal.transcripts.tiers import printable

    lines, video = [], None
    for row in gestures:
        if named and row["video"] != video:
            lines.append(video := row["video"])
        times = "{start:8.2f} to {end:7.2f} s  {person}  {hand:5}  apex at {apex:.2f}".format(**row)
        lines.append("  ".join(filter(None, [times, row["label"], row["words"]])))
    return list(map(printable, lines))


def _learning_lines(learning: dict[str, Any]) -> list[str]:
    from jegal.transcripts.tiers import printable

    lines = ["Taken as annotated:"]
    for each in learning["annotated"]:
        spans = ", ".join(f"{start:g} to {end:g} s" for start, end in each["spans"]) or "nothing"
        people = ", ".join(each["people"])
        lines.append(f"  {each['video']}: {spans}; {people}; {each['gestures']} gesture(s)")
    if learning["held_out"]:
        lines.append("On held-out labels   kappa  event F1  boundary error")
        for name, score in learning["held_out"].items():
            error = "-" if score["boundary_error"] is None else f"{score['boundary_error']:.2f} s"
            lines.append(f"  {name:18} {score['kappa']:5.2f} {score['event_f1']:9.2f} {error:>15}")
    return list(map(printable, lines))
