"""`jegal inspect --out report.html`: one page that needs no other file and no connection."""

import base64
from collections import Counter
from typing import Any

import pyarrow.compute as pc
from jinja2 import Environment, PackageLoader
from tqdm import tqdm

from jegal.background import concurrently
from jegal.corpus.contact_sheets import ContactSheets, clothes_colours
from jegal.corpus.doubts import DOUBTFUL, TrackFacts, grouped, rank
from jegal.corpus.reading import Corpus, layout_of
from jegal.corpus.splits import explain_splits
from jegal.corpus.summary import describe_speakers
from jegal.corpus.track_data import TrackReader
from jegal.keypoints.layouts import is_named

MAX_MEASURED = 20_000  # tracks whose keypoints are read
_REFERENCES = 2  # a recording's longest tracks, with whose clothes a pictured one is compared
_ROWS_PER_SECTION = 500

_Rows = dict[TrackFacts, dict[str, Any]]  # each track's row of the index


def corpus_page(corpus: Corpus, summary: dict[str, Any], pictures: int) -> str:
    """Every track, the most doubtful first. Only the first `pictures` cost any decoding."""
    rows = _index_rows(corpus)
    by_recording = grouped(rank(list(rows)), lambda track: track.group)
    measured = [track for group in by_recording for track in group][:MAX_MEASURED]
    _measure(corpus, measured, rows)
    _add_pictures(corpus, rank(list(rows))[:pictures], rows)
    tracks = [
        rows[track] | {"rank": place, "doubts": track.doubts, "doubtful": track.score >= DOUBTFUL}
        for place, track in enumerate(rank(list(rows)), start=1)
    ]
    pictured = [track for track in tracks if "sheet" in track]
    for track in pictured:
        words = corpus.index["words"][track["index"]].values
        track["text"] = " ".join(words.field("text").to_pylist())
    templates = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template("page.html").render(
        summary,
        rule=explain_splits(summary["split_by"], summary["straddling_speakers"]),
        describe_speakers=describe_speakers,
        doubtful=sum(track["doubtful"] for track in tracks),
        pictured=pictured,
        kinds=Counter(track["kind"] for track in pictured),
        others=[track for track in tracks if "sheet" not in track],
        section=_ROWS_PER_SECTION,
        unmeasured=len(rows) - len(measured),
    )


def _index_rows(corpus: Corpus) -> _Rows:
    counts = pc.list_value_length(corpus.index["words"]).to_pylist()
    rows = corpus.index.drop_columns(["words", "labels"]).to_pylist()
    parts = Counter(row["source"] for row in rows)
    parts.update({source["source"]: len(source["dropped"]) for source in corpus.sources()})
    with_words = {row["source"] for row, count in zip(rows, counts, strict=True) if count}
    return {
        TrackFacts(
            source=row["source"],
            recording=row["recording"],
            speaker=row["speaker"],
            seconds=row["end"] - row["start"],
            words=count if row["source"] in with_words else None,
            is_cut_short=parts[row["source"]] > 1,
        ): row | {"index": index}
        for index, (row, count) in enumerate(zip(rows, counts, strict=True))
    }


def _measure(corpus: Corpus, tracks: list[TrackFacts], rows: _Rows) -> None:
    named, reader, listed = _named_shapes(corpus, rows), TrackReader(corpus.root), corpus.tracks()

    def measure(track: TrackFacts) -> None:
        if tuple(rows[track]["motion_shape"]) in named:
            stored = listed[rows[track]["index"]]
            track.measure(reader.visual(stored, range(stored.frames)))

    concurrently(measure, tracks, 1 if corpus.root.is_local else 32)


def _named_shapes(corpus: Corpus, rows: _Rows) -> set[tuple[int, ...]]:
    shapes = {tuple(row["motion_shape"]) for row in rows.values()}
    return {s for s in shapes if (layout := layout_of(corpus.root, s)) and is_named(layout)}


def _add_pictures(corpus: Corpus, chosen: list[TrackFacts], rows: _Rows) -> None:
    groups, pictured = {track.group for track in chosen}, set(chosen)
    references = {
        track
        for group in grouped([t for t in rows if t.group in groups], lambda track: track.group)
        for track in sorted(group, key=lambda track: -track.seconds)[:_REFERENCES]
    }
    sheets = ContactSheets(corpus)
    wanted = [track for track in rows if track in pictured or track in references]  # by source
    for track in tqdm(wanted, "Pictures", leave=False, disable=None):
        if stills := sheets.stills(rows[track]):
            track.clothes = clothes_colours(stills) if track.size else None
            if track in pictured:
                sheet = base64.b64encode(sheets.jpeg(stills)).decode()
                rows[track] |= {"sheet": sheet, "kind": stills.kind}
