"""Held-out folds of the real corpora, and running the ordinary commands on them."""

import hashlib
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from jegal.corpus import format
from jegal.corpus.reading import Corpus


def jegal(*arguments: object) -> dict:
    command = [sys.executable, "-m", "jegal", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def scrambled(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: hashlib.sha256(name.encode()).digest())


def resplit(corpus: Corpus, folder: Path, split_of: Callable[[dict], str]) -> Corpus:
    """The same tracks under other splits, as a manifest's `split` column would give them."""
    root = Path(corpus.root.path)
    if not folder.exists():
        shutil.copytree(root, folder, ignore=shutil.ignore_patterns("tracks"))
        (folder / "tracks").symlink_to(root / "tracks")
        splits = pa.array(map(split_of, corpus.index.to_pylist()))
        index = corpus.index.set_column(corpus.index.column_names.index("split"), "split", splits)
        format.write_table(
            corpus.root / str(folder / format.INDEX),
            index.replace_schema_metadata({"split_by": "manifest"}),
        )
    return Corpus(folder)


def development_recordings(talks: Corpus) -> set[str]:
    """Every third recording of each host: the only ones that settings were ever chosen on."""
    rows = talks.index.select(["speaker", "recording"]).to_pylist()
    return {
        recording
        for host in {row["speaker"] for row in rows}
        for recording in scrambled(r["recording"] for r in rows if r["speaker"] == host)[::3]
    }


def host_folds(talks: Corpus, folder: Path) -> Iterator[tuple[str, Corpus]]:
    """Each host as the test split. The others' development recordings are the validation split."""
    development = development_recordings(talks)
    for host in sorted(set(talks.index["speaker"].to_pylist())):

        def split_of(row: dict, host: str = host) -> str:
            held_back = "validation" if row["recording"] in development else "train"
            return "test" if row["speaker"] == host else held_back

        yield host, resplit(talks, folder / host, split_of)
