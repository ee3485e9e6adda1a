"""Making a corpus and looking into it."""

from dataclasses import asdict
from typing import Any

import jegal
from jegal.cli.options import Asr, Choices, Json, Reading, Workspace, output_file, print_json, show
from jegal.errors import JegalError, rejection


def preprocess(
    source: str,
    /,
    *,
    out: str,
    reading: Reading = Reading(),
    asr: Asr = None,
    choices: Choices = Choices(),
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Turn recordings into a corpus. A rerun does only what is new or changed.

    Parameters
    ----------
    source
        A video, a folder or a manifest, local or s3://.
    out
        The corpus's folder.
    """
    from jegal.jobs.preprocess import NothingUsable

    given: dict[str, Any] = {**choices.keywords(), **reading.options()}
    try:
        result = jegal.preprocess(source, out, asr=asr, workspace=workspace, **given)
    except NothingUsable as error:
        if json:
            print_json(asdict(error.result))
        raise
    if json:
        print_json(asdict(result))


def inspect(
    corpus: str, /, *, out: str | None = None, pictures: int = 200, json: Json = False
) -> None:
    """Show what a corpus holds and what was rejected.

    Parameters
    ----------
    corpus
        A folder that `jegal preprocess` wrote.
    out
        An .html report that lists every track, the doubtful ones first.
    pictures
        How many of the report's tracks get a picture, with faces hidden.
    """
    from jegal.backups import write_output
    from jegal.corpus.reading import Corpus
    from jegal.corpus.summary import list_tracks, summarise_corpus
    from jegal.recordings.outputs import OutputGuard

    if pictures < 0:
        raise JegalError(f"--pictures must be 0 or more, not {pictures}")
    target = output_file(out, [".html"])[0] if out else None
    if target:
        OutputGuard("inspect", []).check(target)
    opened = Corpus(corpus)
    summary = summarise_corpus(opened)
    if target:
        from jegal.corpus.page import corpus_page

        write_output(target, corpus_page(opened, summary, pictures).encode())
    if json:
        print_json(summary | {"tracks": list_tracks(opened)})
    else:
        _show_summary(summary)


def convert(corpus: str, /, *, out: str, json: Json = False) -> None:
    """Copy a corpus into the current format, without the sources that are no longer listed.

    Parameters
    ----------
    corpus
        A folder that `jegal preprocess` wrote. It is left as it is.
    out
        A new folder, local or s3://.
    """
    result = jegal.convert(corpus, out)
    if json:
        print_json(asdict(result))
    else:
        show(f"Copied {result.tracks} track(s) to {result.corpus}.")


def _show_summary(summary: dict[str, Any]) -> None:
    from rich import box
    from rich.table import Table

    from jegal.corpus.splits import explain_splits
    from jegal.corpus.summary import describe_speakers

    table = Table("Split", "Minutes", "Tracks", "Words", "Speakers", "Recordings", box=box.SIMPLE)
    for split, totals in summary["splits"].items():
        counts = totals["tracks"], totals["words"], describe_speakers(totals), totals["recordings"]
        table.add_row(split, f"{60 * totals['hours']:.1f}", *map(str, counts))
    show(
        f"{'Synthetic corpus' if summary['synthetic'] else 'Corpus'} {summary['identity']}.",
        explain_splits(summary["split_by"], summary["straddling_speakers"]),
        f"Languages: {', '.join(summary['languages']) or 'not known'}.",
        table,
        *(f"Dropped {seconds:.1f} s: {why}" for why, seconds in summary["dropped_seconds"].items()),
        *(f"Rejected {rejection(row)}" for row in summary["rejected"]),
    )
