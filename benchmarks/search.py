"""Search over a million synthetic clips, against a NumPy scan of the same vectors in memory.

OMP_NUM_THREADS=1 python benchmarks/search.py [--clips N] [--width 512] [--vectors even crowded]

`even` vectors are spread evenly over the sphere, so there is no structure to exploit and the tenth
hit is hardly nearer than the thousandth. `crowded` ones lie in tight groups, the largest an eighth
of all, so a query has thousands of near copies to tell apart. Half of their queries lie apart from
all clips, as sentences do from gestures. No query is in the index.

The index is built in appends and read from disk. Both sides take one query at a time, in CPU time.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from jegal.search.format import ENTRY_SCHEMA, Contents, Entries
from jegal.search.reading import Filters, IndexReader
from jegal.search.writing import IndexedSource, IndexWriter
from jegal.storage import Location

TOP, QUERIES, GROUPS, SPEAKERS, CLIPS_PER_RECORDING = 10, 100, 2000, 10, 100
APPENDS = (0.7, 0.92, 0.99, 1.0)  # the share that is indexed after each
Draw = Callable[[int, bool], np.ndarray]  # so many vectors, and whether they are sentences


def unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def even(rng: np.random.Generator, width: int) -> Draw:
    return lambda count, _: unit(rng.standard_normal((count, width), np.float32))


def crowded(rng: np.random.Generator, width: int) -> Draw:
    rotation = np.linalg.qr(rng.standard_normal((width, width)))[0]
    axes = (np.arange(1, width + 1)[:, None] ** -0.5 * rotation).astype(np.float32)

    def spread(count: int) -> np.ndarray:
        return unit(rng.standard_normal((count, width), np.float32) @ axes)

    centres, modalities = spread(GROUPS), unit(rng.standard_normal((2, width)))
    sizes = 1 / np.arange(1, GROUPS + 1)

    def draw(count: int, sentences: bool) -> np.ndarray:
        groups = rng.choice(GROUPS, count, p=sizes / sizes.sum())
        return unit(centres[groups] + 0.3 * spread(count) + modalities[int(sentences)])

    return draw


def build(root: Location, vectors: np.ndarray) -> None:
    """A clip's start is its row, so that hits can be compared with the scan's."""
    writer, done = IndexWriter(root, "synthetic", "none"), 0
    nothing = Entries(ENTRY_SCHEMA.empty_table(), vectors[:0])
    for share in APPENDS:
        stop = round(share * len(vectors) / CLIPS_PER_RECORDING)
        for number in range(done, stop):
            rows = slice(number * CLIPS_PER_RECORDING, (number + 1) * CLIPS_PER_RECORDING)
            start = np.arange(rows.start, rows.stop, dtype=float)
            same = ([value] * len(start) for value in ("", "person 1", True, None))
            columns = [[0] * len(start), start, start + 3, start + 1, *same]
            names = dict.fromkeys(("key", "place", "video", "path"), str(number))
            clips = Entries(pa.table(columns, schema=ENTRY_SCHEMA), vectors[rows])
            recording = IndexedSource(**names, speaker=str(number % SPEAKERS))
            writer.add(recording, Contents({"clips": clips, "words": nothing}))
        writer.commit()
        done = stop


def scan(vectors: np.ndarray, query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cosines = vectors @ query
    return np.argpartition(cosines, -TOP)[-TOP:], cosines


def timed(work: Callable) -> tuple:
    began = time.process_time()
    return work(), time.process_time() - began


def compare(root: Location, vectors: np.ndarray, queries: np.ndarray) -> None:
    reader, opening = timed(lambda: IndexReader(root, "none"))
    _, first = timed(partial(reader.nearest, queries[0]))
    print(f"  opening it and a first query: {1000 * (opening + first):.0f} ms")
    spoken = np.flatnonzero(np.arange(len(vectors)) // CLIPS_PER_RECORDING % SPEAKERS == 0)
    rows = []
    for query in queries:
        (best, cosines), scanning = timed(partial(scan, vectors, query))
        row = [scanning]
        theirs = spoken[np.argpartition(cosines[spoken], -TOP)[-TOP:]]
        for truth, filters in ((best, Filters()), (theirs, Filters(speaker="0"))):
            hits, seconds = timed(partial(reader.nearest, query, "clips", TOP, filters))
            row += [seconds, np.isin(truth, [hit.start for hit in hits]).mean()]
        rows.append(row)
    scanning, searching, recall, filtering, filtered_recall = np.mean(rows, axis=0)
    halves = " and ".join(f"{half.mean():.3f}" for half in np.array_split(np.array(rows)[:, 2], 2))
    print(
        f"  scan {1000 * scanning:.1f} ms, index {1000 * searching:.1f} ms: "
        f"{scanning / searching:.1f}× as fast, recall@{TOP} {recall:.3f} (halves: {halves})\n"
        f"  one speaker in {SPEAKERS}: {1000 * filtering:.1f} ms, recall {filtered_recall:.3f}"
    )


def main() -> None:
    kinds = {"even": even, "crowded": crowded}
    parser = argparse.ArgumentParser()
    parser.add_argument("--clips", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--vectors", nargs="+", choices=kinds, default=list(kinds))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in options.vectors:
        draw = kinds[name](np.random.default_rng(options.seed), options.width)
        vectors = np.empty((options.clips, options.width), np.float32)
        for block in np.array_split(vectors, 100):
            block[:] = draw(len(block), False)
        queries = np.concatenate([draw(QUERIES // 2, False), draw(QUERIES // 2, True)])
        with tempfile.TemporaryDirectory() as folder:
            _, seconds = timed(partial(build, Location.of(folder), vectors))
            print(f"{len(vectors):,} {name} vectors, indexed in {seconds:.0f} s of CPU time")
            compare(Location.of(folder), vectors, queries)


if __name__ == "__main__":
    main()
