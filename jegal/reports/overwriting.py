"""A result must not take the place of a file that it was made from."""

from collections.abc import Iterable
from pathlib import Path

from jegal.errors import JegalError
from jegal.ingest.companions import stem, suffix
from jegal.ingest.source import Source
from jegal.storage import Location
from jegal.words.transcripts import TRANSCRIPT_SUFFIXES


def is_among(out: Location, files: Iterable[Location | None]) -> bool:
    """Also under another name, through a link."""
    return any(
        file and Path(file.address).resolve() == Path(out.address).resolve() for file in files
    )


def protect_transcripts(out: Location, sources: Iterable[Source], command: str) -> None:
    """Refuse a transcript's name, and one that a later command would take for a transcript."""
    for source in sources:
        main = source.keypoints or source.features or source.video
        beside = main and stem(main) == stem(out) and is_among(out.parent, [main.parent])
        if is_among(out, [source.transcript]) or (beside and suffix(out) in TRANSCRIPT_SUFFIXES):
            raise JegalError(
                f"{out.name} is the name of a transcript of {source.name}: call it "
                f"{stem(out)}.{command}{Path(out.name).suffix}"
            )
