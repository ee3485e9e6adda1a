"""Which words are gestured."""

import logging
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from jegal.cli.options import Asr, Json, Model, Precision, Reading, Workspace, print_json, show
from jegal.errors import warn_rejected

log = logging.getLogger(__name__)


def spot(
    model: Model,
    /,
    *videos: str,
    out: tuple[str, ...] = (),
    word: tuple[str, ...] = (),
    words: str | None = None,
    tier: str | None = None,
    transcribe: bool = False,
    audio: str | None = None,
    language: str | None = None,
    start: float | None = None,
    end: float | None = None,
    person: int | None = None,
    threshold: float | None = None,
    beats: bool = False,
    labels: str | None = None,
    label_tier: str | None = None,
    label_value: tuple[str, ...] = (),
    add_to: str | None = None,
    clips: str | None = None,
    reading: Reading = Reading(),
    asr: Asr = None,
    precision: Precision = "auto",
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Find which words are gestured, and when.

    Parameters
    ----------
    videos
        Videos, keypoints, folders or manifests.
    out
        An .eaf, .TextGrid, .csv, .json, .png or .html file. May be repeated. Here and in --labels
        and --add-to, {name} stands for each recording's name.
    word
        Score only this word or phrase, in any inflection. May be repeated.
    words
        A transcript, in place of the one beside the video.
    tier
        The transcript's tier that holds the words.
    transcribe
        Ignore the transcript beside the video, such as an ELAN file that holds only gestures.
    audio
        A sound file, in place of the video's own sound.
    language
        The language spoken, if the transcript does not say. It also chooses among subtitles.
    start
        Skip the words before this many seconds.
    end
        Skip the words after this many seconds.
    person
        Who speaks, if you know. People count from 1 as they appear, and then from the left.
    threshold
        The score from which a word is gestured, even for a model that cannot tell.
        [default: the model's own]
    beats
        Use each word's sound beside its text, so that a beat on a stressed word counts too.
    labels
        Fit the threshold to the gestures that you marked in this .eaf, .TextGrid or .csv file.
    label_tier
        The tier of --labels that holds them.
    label_value
        Only labels with this text are gestures. May be repeated. [default: all but rests]
    add_to
        Your own ELAN file. The .eaf of --out is then a copy of it with tiers added.
    clips
        A folder for one clip of each gestured word, or of each mention of --word.
    """
    from jegal.jobs.serialised import SerialisedModel
    from jegal.jobs.spot import SpotOptions, plan, run
    from jegal.registry.loading import fetched
    from jegal.workspace import workspace_at

    request = SpotOptions(
        model=model, videos=videos, out=out, word=word, words=words, tier=tier, audio=audio,
        language=language, start=start, end=end, person=person, threshold=threshold, labels=labels,
        label_tier=label_tier, add_to=add_to, clips=clips, transcribe=transcribe, beats=beats,
        label_value=label_value, reading=reading.options(),
    )  # fmt: skip
    recordings = plan(request)
    with fetched(model, workspace_at(workspace)) as stored:
        open_model = partial(SerialisedModel(stored.folder).open, precision, asr)
        document = run(open_model, replace(request, model=stored.name), recordings, warn_rejected)
    if json:
        print_json(document)
    elif not out and document["words"]:
        show(*_lines(document["words"], named=len(recordings) > 1))
    _summarise(document)


def _lines(words: list[dict[str, Any]], named: bool) -> list[str]:
    from jegal.transcripts.tiers import printable

    lines, video = [], None
    for word in words:
        if named and word["video"] != video:
            lines.append(video := word["video"])
        detail = word["reason"] or f"{word['score']:5.2f}"
        if word["stroke"] is not None:
            detail += f"  {word['gesture_start']:.2f} to {word['gesture_end']:.2f} s"
        lines.append(
            f"{word['start']:8.2f}  {word['text']:16} {word['person'] or 'unknown':9} "
            f"{word['verdict']:13} {detail}"
        )
    return list(map(printable, lines))


def _summarise(document: dict[str, Any]) -> None:
    counts = Counter(word["verdict"] for word in document["words"])
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
    log.info("Words: %s.", verdicts or "none found")
    log.info("Model %s, threshold %g.", document["model"], document["threshold"])
    if document["rejected"]:
        log.warning("Recordings rejected: %d.", len(document["rejected"]))
    if fit := document.get("fit"):
        _summarise_fit(fit)
    for doubt in document["doubts"]:
        log.warning("The scores cannot be believed: %s. --labels tests them on yours.", doubt)


def _summarise_fit(fit: dict[str, Any]) -> None:
    log.info("--threshold %g fits the %d labels best.", fit["threshold"], fit["labels"])
    for name, key in (("On those labels", "fitted"), ("Cross-validated", "held_out")):
        figures = (
            f"{title} {fit[key][measure]:.1f}% (chance {fit[f'{key}_chance'][measure]:.1f}%)"
            for title, measure in (("precision", "precision"), ("recall", "recall"), ("F1", "f1"))
        )
        log.info("%s: %s.", name, ", ".join(figures))
    if not fit["beats_chance"]:
        log.warning("That is not clearly better than chance, so this threshold is not used.")
