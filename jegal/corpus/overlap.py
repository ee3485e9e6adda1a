"""What a model was trained on, and which tracks of a corpus overlap it in time.

A model keeps one mark for each source of its training data:

    CONTENT                   a whole file
    CONTENT/PART@FIRST-STOP   those frames of a file
    PART                      a part of a file, in an older model: only that same part matches it

`CONTENT` and `PART` are the two halves of `identity.fingerprint`.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jegal.corpus import format
from jegal.corpus.identity import WHOLE_FILE, content_of, file_fingerprint
from jegal.media.clock import to_frames

if TYPE_CHECKING:
    from jegal.corpus.reading import Corpus


def training_marks(corpus: "Corpus", inherited: Iterable[str] = ()) -> list[str]:
    """The marks of the training split, with those that a model inherits from its first weights."""
    return sorted({*_marks(corpus, corpus.rows("train")), *inherited})


def mark(fingerprint: str, first: int, stop: int) -> str:
    return f"{fingerprint}@{first}-{stop}" if "/" in fingerprint else fingerprint


def without_overlap(corpus: "Corpus", rows: pa.Table, marks: Collection[str]) -> pa.Table:
    """The `rows` of the corpus's index that share no frame of any file with `marks`."""
    if not marks or not len(rows):
        return rows
    # An older model's mark gives no times, but a corpus that holds the same part knows them.
    parts = pc.replace_substring_regex(corpus.index["fingerprint"], ".*/", "")
    matching = corpus.index.filter(pc.is_in(parts, pa.array(marks, pa.string())))

    spans, seen = defaultdict(list), set()
    for each in {*marks, *_marks(corpus, matching)}:
        fingerprint, _, span = each.partition("@")
        seen.add(fingerprint.rpartition("/")[2])
        if span:
            spans[content_of(fingerprint)].append(tuple(map(int, span.split("-"))))

    def overlaps(fingerprint: str, first: int, stop: int) -> bool:
        content = content_of(fingerprint)
        return not seen.isdisjoint(fingerprint.split("/")) or any(
            begin < stop and first < end for begin, end in spans.get(content, ())
        )

    return rows.filter(np.array([not overlaps(*track) for track in _tracks(corpus, rows)]))


def _marks(corpus: "Corpus", rows: pa.Table) -> list[str]:
    spans: dict[str, tuple[int, int]] = {}
    for fingerprint, first, stop in _tracks(corpus, rows):
        begin, end = spans.get(fingerprint, (first, stop))
        spans[fingerprint] = min(begin, first), max(end, stop)
    return [mark(fingerprint, *span) for fingerprint, span in spans.items()]


def _tracks(corpus: "Corpus", rows: pa.Table) -> list[tuple[str, int, int]]:
    """Each row's full fingerprint, first frame and stop."""
    columns = rows.select(["source", "fingerprint", "start", "end"]).to_pydict().values()
    contents = _missing_contents(corpus, rows)
    return [
        (
            f"{contents[key]}/{stored}" if key in contents else stored,
            to_frames(start),
            to_frames(end),
        )
        for key, stored, start, end in zip(*columns, strict=True)
    ]


def _missing_contents(corpus: "Corpus", rows: pa.Table) -> dict[str, str]:
    """`CONTENT` for each source of `rows` that an older jegal stored with `PART` alone."""
    short = rows["source"].filter(pc.invert(pc.match_substring(rows["fingerprint"], "/")))
    sources = format.read_table(corpus.root / format.SOURCES).select(["source", "place"])
    sources = sources.filter(pc.is_in(sources["source"], pc.unique(short)))
    paths = {}
    for key, place in zip(*sources.to_pydict().values(), strict=True):
        path, start, end, _, face = json.loads(place)
        if (start, end, face) != WHOLE_FILE:
            paths[key] = path
    files = sorted(set(paths.values()))
    with ThreadPoolExecutor(16) as pool:  # on S3, each is a round trip
        read = dict(zip(files, pool.map(file_fingerprint, files), strict=True))
    # The path stands in for a file that has gone, so that its parts still match each other.
    return {
        key: read[path] or hashlib.sha256(path.encode()).hexdigest()[:16]
        for key, path in paths.items()
    }
