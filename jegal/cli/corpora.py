"""Making a corpus and looking into it."""

import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from jegal.cli.options import Asr, Choices, Json, Reading, Workspace, output_file, print_json, show
from jegal.errors import JegalError

if TYPE_CHECKING:
    from jegal.corpus.reading import Corpus
    from jegal.jobs.preprocess import Preprocessed

log = logging.getLogger(__name__)
_LISTED_REJECTIONS = 20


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
    settings = choices.resolve(asr=asr)
    from jegal.corpus.reading import Corpus
    from jegal.jobs.preprocess import preprocess
    from jegal.storage import Location
    from jegal.workspace import workspace_at

    if settings.model.backbone and settings.preprocess.crops:
        from jegal.jobs.features import preprocess_with_features

        result = preprocess_with_features(
            source, Location.of(out), settings, workspace_at(workspace), **reading.options()
        )
    else:
        result = preprocess(source, Location.of(out), settings.preprocess, **reading.options())
    corpus = Corpus(out)
    if json:
        print_json(asdict(result) | {"corpus": str(corpus.root), "split_by": corpus.split_by})
    report(result, corpus)


def report(result: "Preprocessed", corpus: "Corpus") -> None:
    """Say what was done. With nothing usable, that is an error of one line."""
    from jegal.corpus.splits import explain_splits, straddling_speakers

    if not result.processed and not result.skipped:
        first, more = result.rejected[0], len(result.rejected) - 1
        others = f" (and {more} more, which `jegal inspect` lists)" if more else ""
        raise JegalError(f"nothing could be used. {rejection(first)}{others}")
    for row in result.rejected[:_LISTED_REJECTIONS]:
        log.warning("Rejected %s", rejection(row))
    counts = result.processed, result.skipped, len(result.rejected)
    rule = explain_splits(corpus.split_by, straddling_speakers(corpus.index))
    log.info("Processed %d, skipped %d as already done, rejected %d. %s", *counts, rule)


def rejection(row: dict[str, str]) -> str:
    return f"{row['video']}: {row['reason'].removeprefix(row['video'].split('/')[-1] + ': ')}"


def inspect(corpus: str, /, *, out: str | None = None, json: Json = False) -> None:
    """Show what a corpus holds and what was rejected.

    Parameters
    ----------
    corpus
        A folder that `jegal preprocess` wrote.
    out
        An .html report, with contact sheets.
    """
    from jegal.backups import write_output
    from jegal.corpus.reading import Corpus
    from jegal.corpus.summary import list_tracks, summarise_corpus
    from jegal.recordings.outputs import OutputGuard

    target = output_file(out, [".html"])[0] if out else None
    if target:
        OutputGuard("inspect", []).check(target)
    opened = Corpus(corpus)
    summary = summarise_corpus(opened)
    if target:
        from jegal.corpus.page import corpus_page

        write_output(target, corpus_page(opened, summary).encode())
    if json:
        print_json(summary | {"tracks": list_tracks(opened)})
    else:
        _show_summary(summary)


def _show_summary(summary: dict[str, Any]) -> None:
    from rich import box
    from rich.table import Table

    from jegal.corpus.splits import explain_splits

    table = Table("Split", "Minutes", "Tracks", "Words", "Speakers", "Recordings", box=box.SIMPLE)
    for split, totals in summary["splits"].items():
        counts = (totals[name] for name in ("tracks", "words", "speakers", "recordings"))
        table.add_row(split, f"{60 * totals['hours']:.1f}", *map(str, counts))
    show(
        f"{'Synthetic corpus' if summary['synthetic'] else 'Corpus'} {summary['identity']}.",
        explain_splits(summary["split_by"], summary["straddling_speakers"]),
        f"Languages: {', '.join(summary['languages']) or 'not known'}.",
        table,
        *(f"Dropped {seconds:.1f} s: {why}" for why, seconds in summary["dropped_seconds"].items()),
        *(f"Rejected {rejection(row)}" for row in summary["rejected"]),
    )
