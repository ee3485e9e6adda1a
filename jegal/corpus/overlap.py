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
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jegal.background import concurrently
from jegal.corpus import format
from jegal.corpus.identity import WHOLE_FILE, content_of, file_fingerprint
from jegal.media.clock import to_frames

if TYPE_CHECKING:
    from jegal.corpus.reading import Corpus

_COLUMNS = ["source", "fingerprint", "start", "end"]


def training_marks(corpus: "Corpus", inherited: Iterable[str] = ()) -> list[str]:
    """The marks of the training split, with those that a model inherits from its first weights."""
    return sorted({*_marks(corpus, corpus.rows("train", _COLUMNS)), *inherited})


def mark(fingerprint: str, first: int, stop: int) -> str:
    return f"{fingerprint}@{first}-{stop}" if "/" in fingerprint else fingerprint


def without_overlap(corpus: "Corpus", rows: pa.Table, marks: Collection[str]) -> pa.Table:
    """The `rows` of the corpus's index that share no frame of any file with `marks`."""
    if not marks or not len(rows):
        return rows
    given, own = pa.array(marks, pa.string()), _fingerprints(corpus, rows)
    parts, contents = _cut(given, ".*/|@.*"), _cut(own, "/.*")
    overlaps = pc.or_(pc.is_in(contents, parts), pc.is_in(_cut(own, ".*/"), parts))

    # Only the marks of the other rows' files are looked at one by one.
    files = contents.filter(pc.invert(overlaps))
    # An older model's mark gives no times, but a corpus that holds the same part knows them.
    index = corpus.index.select(_COLUMNS)
    matching = index.filter(pc.is_in(_cut(index["fingerprint"], ".*/"), given))
    matching = matching.filter(pc.is_in(_cut(_fingerprints(corpus, matching), "/.*"), files))
    near = given.filter(pc.is_in(_cut(given, "[/@].*"), files))
    spans = defaultdict(list)
    for each in {*near.to_pylist(), *_marks(corpus, matching)}:
        fingerprint, _, span = each.partition("@")
        if span:
            spans[content_of(fingerprint)].append(tuple(map(int, span.split("-"))))

    kept = ~overlaps.to_numpy(zero_copy_only=False)
    shared = pc.is_in(contents, pa.array(list(spans), pa.string())).to_numpy(zero_copy_only=False)
    doubtful = np.flatnonzero(kept & shared)
    kept[doubtful] = [
        not any(begin < stop and first < end for begin, end in spans[content_of(fingerprint)])
        for fingerprint, first, stop in _tracks(corpus, rows.select(_COLUMNS).take(doubtful))
    ]
    return rows.filter(kept)


def _cut(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, "")


def _marks(corpus: "Corpus", rows: pa.Table) -> list[str]:
    spans: dict[str, tuple[int, int]] = {}
    for fingerprint, first, stop in _tracks(corpus, rows):
        begin, end = spans.get(fingerprint, (first, stop))
        spans[fingerprint] = min(begin, first), max(end, stop)
    return [mark(fingerprint, *span) for fingerprint, span in spans.items()]


def _tracks(corpus: "Corpus", rows: pa.Table) -> Iterator[tuple[str, int, int]]:
    """Each row's full fingerprint, first frame and stop."""
    frames = (map(to_frames, rows[end].to_pylist()) for end in ("start", "end"))
    return zip(_fingerprints(corpus, rows).to_pylist(), *frames, strict=True)


def _fingerprints(corpus: "Corpus", rows: pa.Table) -> pa.Array:
    stored = rows["fingerprint"].combine_chunks()
    if not (contents := _missing_contents(corpus, rows)):
        return stored
    pairs = zip(rows["source"].to_pylist(), stored.to_pylist(), strict=True)
    return pa.array(f"{contents[key]}/{part}" if key in contents else part for key, part in pairs)


def _missing_contents(corpus: "Corpus", rows: pa.Table) -> dict[str, str]:
    """`CONTENT` for each source of `rows` that an older jegal stored with `PART` alone."""
    short = rows["source"].filter(pc.invert(pc.match_substring(rows["fingerprint"], "/")))
    if not len(short) or not len(sources := corpus.partial_sources):
        return {}
    sources = sources.filter(pc.is_in(sources["source"], pc.unique(short)))
    paths = {}
    with format.reading(corpus.root / format.SOURCES):
        for key, place in zip(*sources.to_pydict().values(), strict=True):
            path, start, end, _, face = json.loads(place)
            if (start, end, face) != WHOLE_FILE:
                paths[key] = path
    files = sorted(set(paths.values()))
    read = dict(zip(files, concurrently(file_fingerprint, files), strict=True))
    # The path stands in for a file that has gone, so that its parts still match each other.
    return {
        key: read[path] or hashlib.sha256(path.encode()).hexdigest()[:16]
        for key, path in paths.items()
    }
