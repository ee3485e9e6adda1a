"""What a corpus holds and what was left out of it."""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jegal.corpus.format import SPLITS
from jegal.corpus.reading import Corpus
from jegal.corpus.splits import straddling_speakers


def summarise_corpus(corpus: Corpus) -> dict[str, Any]:
    sources = corpus.sources()
    dropped = [
        {"video": source["video"], **part} for source in sources for part in source["dropped"]
    ]
    is_named = corpus.index["speaker"].null_count < len(corpus.index)
    lost: Counter[str] = Counter()
    for part in dropped:
        lost[part["reason"]] += part["end"] - part["start"]
    return {
        "corpus": str(corpus.root),
        "identity": corpus.identity(),
        "synthetic": corpus.synthetic,
        "settings": corpus.settings.model_dump(),
        "split_by": corpus.split_by,
        "straddling_speakers": straddling_speakers(corpus.index) if is_named else None,
        "splits": {split: _totals(corpus.rows(split), is_named) for split in (*SPLITS, "all")},
        "languages": sorted(pc.drop_null(pc.unique(corpus.index["language"])).to_pylist()),
        "rejected": [{"video": s["video"], "reason": s["reason"]} for s in sources if s["reason"]],
        "dropped": dropped,
        "dropped_seconds": dict(lost.most_common()),
    }


def list_tracks(corpus: Corpus) -> list[dict[str, Any]]:
    columns = ["video", "start", "end", "speaker", "recording", "language", "split", "words"]
    return corpus.index.select(columns).to_pylist()


def describe_speakers(totals: dict[str, Any]) -> str:
    if totals["speakers"] is None:
        return "not named"
    unnamed = totals["tracks_without_speaker"]
    return f"{totals['speakers']}" + (f", and {unnamed} unnamed track(s)" if unnamed else "")


def _totals(rows: pa.Table, any_is_named: bool) -> dict[str, float | None]:
    """Speakers who are not named cannot be counted, so their number is None and never 0."""
    speakers = pc.count_distinct(rows["speaker"]).as_py()
    return {
        "hours": (pc.sum(pc.subtract(rows["end"], rows["start"])).as_py() or 0) / 3600,
        "tracks": len(rows),
        "words": pc.sum(pc.list_value_length(rows["words"])).as_py() or 0,
        "speakers": speakers or (0 if any_is_named and not len(rows) else None),
        "tracks_without_speaker": rows["speaker"].null_count,
        "recordings": pc.count_distinct(rows["recording"]).as_py(),
    }
