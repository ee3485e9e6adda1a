"""The recordings that a command was given, and the files that are named after each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from jegal.errors import JegalError
from jegal.recordings.outputs import OutputFormats, OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.recordings.source import Source, distinct_names, main_file
from jegal.recordings.sources import list_sources
from jegal.storage import Location
from jegal.transcripts.elan import read_own
from jegal.workspace import check_lasting

NAME = "{name}"  # in a path, stands for each recording's name


def list_typed(paths: Iterable[str], language: str | None) -> list[Source]:
    """A file is known by the path that was typed, as two folders may hold one name."""
    return [
        replace(source, name=path) if main_file(source) == Location.of(path) else source
        for path in paths
        for source in list_sources(path, language)
    ]


def with_given(source: Source, words: str | None, audio: str | None, **others: Any) -> Source:
    """`source` with the files and the other fields that a command's options give."""
    given: dict[str, Any] = others | {
        "transcript": Location.of(words) if words else None,
        "candidates": () if words else None,
        "audio": Location.of(audio) if audio else None,
    }
    return replace(source, **{key: value for key, value in given.items() if value is not None})


def by_name(sources: Sequence[Source]) -> dict[str, Source]:
    """The sources by distinct names, which are safe to use in a file name."""
    named = zip(distinct_names(sources), sources, strict=True)
    return {name: replace(source, short_name=name) for name, source in named}


def file_of(pattern: str, name: str) -> Location:
    return Location.of(pattern.replace(NAME, name))


def check_patterns(recordings: int, patterns: Mapping[str, str | None]) -> None:
    """With several recordings, an option that names one file for each must contain {name}."""
    for option, path in patterns.items():
        if recordings > 1 and path and NAME not in path:
            raise JegalError(f"with several recordings, put {NAME} in the name of {option}")


def check_outputs(
    outs: Sequence[str],
    add_to: str | None,
    named: Mapping[str, Source],
    inputs: OutputGuard,
    formats: OutputFormats,
) -> None:
    """Check every output before the work starts."""
    if add_to and not any(out.lower().endswith(".eaf") for out in outs):
        raise JegalError("--add-to needs an --out that ends in .eaf, for the copy")
    for out in outs:
        for name, source in islice(named.items(), None if NAME in out else 1):
            check_lasting(target := file_of(out, name), "--out")
            formats.check(target, 1 if NAME in out else len(named))
            if add_to and suffix(target) == ".eaf":
                read_own(file_of(add_to, name), target, source.media)
            inputs.check(target)


def own_and_shared(outs: Sequence[str], recordings: int) -> tuple[list[str], list[str]]:
    """The outputs that hold one recording, and those that hold all. Pages, being slow, are last."""
    ordered = sorted(outs, key=lambda out: out.lower().endswith(".html"))
    own = [out for out in ordered if NAME in out or recordings == 1]
    return own, [out for out in ordered if out not in own]
