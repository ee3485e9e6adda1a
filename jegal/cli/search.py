"""Indexing gestures and finding them."""

import logging
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from jegal.cli.options import (
    Asr,
    Json,
    Model,
    Precision,
    Reading,
    Workspace,
    output_file,
    print_json,
    show,
)
from jegal.errors import JegalError, rejection, warn_rejected

if TYPE_CHECKING:
    from jegal.search.reading import Hit

log = logging.getLogger(__name__)


def index(
    model: Model,
    source: str,
    /,
    *,
    out: str,
    threshold: float | None = None,
    no_words: bool = False,
    no_keypoints: bool = False,
    reading: Reading = Reading(),
    asr: Asr = None,
    precision: Precision = "auto",
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Add recordings' clips and gestured words to a search index.

    Parameters
    ----------
    source
        A video, keypoints, a folder, a manifest or a corpus.
    out
        The index, a folder. What it has already is skipped.
    threshold
        The score from which a word counts as gestured. By default, as in jegal spot.
    no_words
        Index clips alone, and read or transcribe no speech.
    no_keypoints
        Save the space that keypoints take, about 80 MB an hour.
    """
    from jegal.api.search import add_to_index
    from jegal.registry.loading import pinned

    model = pinned(model)
    done = add_to_index(
        model,
        source,
        out,
        threshold=threshold,
        words=not no_words,
        keypoints=not no_keypoints,
        asr=asr,
        precision=precision,
        workspace=workspace,
        **reading.options(),
    )
    if done.rejected and not done.indexed and not done.skipped:
        raise JegalError(f"nothing could be indexed. {rejection(done.rejected[0])}")
    warn_rejected(*done.rejected)
    if json:
        print_json({"out": out, **asdict(done)})
    log.info(
        "Indexed %d (%d clips, %d gestured words), skipped %d, rejected %d: %s",
        *(done.indexed, done.clips, done.words, done.skipped, len(done.rejected), out),
    )
    log.info("Model %s, threshold %g.", model, done.threshold)


def search(
    model: str,
    index: str,
    text: Annotated[str | None, Parameter(name="--text")] = None,
    *,
    audio: str | None = None,
    video: str | None = None,
    start: float | None = None,
    end: float | None = None,
    find: Literal["clips", "words"] = "clips",
    top: int = 10,
    speaker: str | None = None,
    language: str | None = None,
    min_seconds: float = 0,
    max_seconds: float | None = None,
    keypoints: str | None = None,
    reading: Reading = Reading(),
    asr: Asr = None,
    precision: Precision = "auto",
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Find the gestures that go with a sentence, a speech clip or a gesture clip.

    Parameters
    ----------
    model
        The model that made the index.
    index
        A folder that jegal index wrote.
    text
        A sentence to search by. With --audio, the words that are spoken.
    audio
        A sound or video file, to search by its speech.
    video
        A video or keypoints, to search by its gestures.
    start
        Where the query starts in --audio or --video, in seconds.
    end
        Where it ends.
    find
        Clips, or single gestured words.
    top
        How many hits.
    speaker
        Only hits of this speaker, as the manifest names them.
    language
        Only hits in this language.
    min_seconds
        Only hits at least this long.
    max_seconds
        Only hits at most this long.
    keypoints
        An .npz file for the hits' keypoints, named 1, 2 and so on by rank.
    """
    if text is None and audio is None and video is None:
        raise JegalError("give a sentence to search by, or --audio or --video")
    target = output_file(keypoints, [".npz"], "--keypoints")[0] if keypoints else None
    import numpy as np

    from jegal.api.search import open_index
    from jegal.backups import writing_output

    opened = open_index(model, index, asr=asr, precision=precision, workspace=workspace)
    hits = opened.search(
        text,
        audio=audio,
        video=video,
        start=start,
        end=end,
        find=find,
        top=top,
        speaker=speaker,
        language=language,
        min_seconds=min_seconds,
        max_seconds=math.inf if max_seconds is None else max_seconds,
        **reading.options(),
    )
    if target:
        arrays = {str(rank): opened.keypoints(hit) for rank, hit in enumerate(hits, 1)}
        with writing_output(target) as path, path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
    if json:
        print_json({"hits": [hit.described() for hit in hits]})
    else:
        show(*map(_line, range(1, len(hits) + 1), hits))
    if not hits:
        log.warning("The index has no %s that pass the filters.", find)


def _line(rank: int, hit: "Hit") -> str:
    from jegal.transcripts.tiers import printable

    times = f"{hit.start:.2f} to {hit.end:.2f} s, stroke at {hit.stroke:.2f}"
    parts = [f"{rank:2}", f"{hit.score:.3f}", hit.video, times, hit.speaker or hit.person, hit.text]
    return printable("  ".join(parts).rstrip())
