"""Embeddings of one input, of many recordings or of a corpus.

Whatever needs torch is imported where it is used, so the driver of many recordings never loads it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jegal.corpus import format
from jegal.corpus.identity import identify_each
from jegal.corpus.person_tracks import read_person_track, track_with_words
from jegal.corpus.reading import CROPS, Corpus
from jegal.corpus.track import Track
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError
from jegal.inference.embedding import Embedding, check_modalities
from jegal.jobs.executor import OnDemand, Work, execute
from jegal.jobs.isolation import Failure
from jegal.jobs.recordings import is_light, is_tracked, likely_seconds
from jegal.jobs.serialised import SerialisedModel
from jegal.media.clock import FRAME_RATE
from jegal.media.video import probe
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.source import Source, main_file
from jegal.recordings.sources import list_sources
from jegal.storage import Location
from jegal.transcripts.word import Word

if TYPE_CHECKING:
    from jegal.inference.model import JegalModel

Named = tuple[str, Embedding | Failure]


@dataclass(frozen=True, kw_only=True)
class EmbedOptions:
    """The options of `jegal embed`."""

    source: str | None
    audio: str | None
    words: str | None
    text: str | None
    language: str | None
    use: str
    reading: ReadingOptions


def embed_input(
    folder: Path, given: EmbedOptions, precision: str, asr: str | None
) -> tuple[bool, Iterable[Named]]:
    """Return whether there is a single input, and the results by name."""
    use, origin = check_modalities(given.use), Location.of(given.source or "")
    if given.source is None:
        model = SerialisedModel(folder).open(precision, asr)
        result = model.embed(
            None,
            given.audio,
            given.words,
            text=given.text,
            language=given.language,
            use=use,
            **given.reading,
        )
        return True, [(given.audio or given.words or "", result)]
    is_corpus = (origin / format.DESCRIPTION).exists()
    sources = (
        [] if is_corpus else with_options(list_sources(given.source, given.language), given.reading)
    )
    sources = [replace(source, language=given.language or source.language) for source in sources]
    if len(sources) == 1 and main_file(sources[0]) == origin:
        model = SerialisedModel(folder).open(precision, asr)
        return True, [(origin.name, model.embed_source(_with(given, sources[0]), use))]
    if given.audio or given.words or given.text:
        raise JegalError(
            "--audio, --words and --text go with one recording; for many, use a manifest"
        )
    if is_corpus:
        return False, _embed_corpus(folder, Corpus(origin), use, precision)
    return False, _embed_sources(folder, origin, sources, use, precision, asr)


def stored_features(folder: Path, corpus: Corpus) -> str | None:
    """Compute any features that this model needs in the corpus, and return their key."""
    from jegal.jobs.features import ensure_features
    from jegal.models.folder import read_description
    from jegal.training.compatibility import check_fits

    check_fits(description := read_description(folder), corpus)
    return ensure_features(corpus, folder) if description.inputs.visual == "rgb" else None


def track_words(rows: list[dict]) -> list[Word]:
    """Times that the corpus lacks become NaN."""
    return [Word(row["text"], *np.array([row["start"], row["end"]], float)) for row in rows]


def _with(given: EmbedOptions, source: Source) -> Source:
    if source.video:
        with source.video.local_copy() as path:
            if not probe(path).has_video:
                source = replace(source, video=None, audio=source.video)
    if given.audio:
        source = replace(source, audio=Location.of(given.audio))
    if given.words or given.text:
        transcript = Location.of(given.words) if given.words else None
        source = replace(source, transcript=transcript, candidates=(), text=given.text)
    return source


def _embed_sources(
    folder: Path,
    origin: Location,
    sources: list[Source],
    use: Collection[str],
    precision: str,
    asr: str | None,
) -> Iterator[Named]:
    present = []
    for entry, source in identify_each(sources):
        if entry.reason:
            yield source.name, Failure(entry.reason)
        else:
            present.append(source)
    seconds, light = list(map(likely_seconds, present)), all(map(is_light, present))
    worker = partial(_source_embedder, SerialisedModel(folder), precision, asr, use)
    tracks = "video" in use and any(map(is_tracked, present))
    work = Work("Embedding", worker, present, seconds, gpu=True, light=light, tracks=tracks)
    for source, result in execute(work, origin):
        yield source.name, result


def _embed_corpus(
    folder: Path, corpus: Corpus, use: Collection[str], precision: str
) -> Iterator[Named]:
    features = stored_features(folder, corpus)
    seconds = (corpus.tracks().frames / FRAME_RATE).tolist()
    tracks = OnDemand(len(seconds), partial(track_with_words, corpus))
    worker = partial(
        _track_embedder, SerialisedModel(folder), precision, corpus.root, features, use
    )
    work = Work("Embedding", worker, tracks, seconds, gpu=True, light=features != CROPS)
    for (track, _), result in execute(work, corpus.root):
        yield track.video, result


def _source_embedder(
    serialised: SerialisedModel,
    precision: str,
    asr: str | None,
    use: Collection[str],
) -> Callable[[Source], Embedding]:
    return partial(serialised.open(precision, asr).embed_source, use=use)


def _track_embedder(
    serialised: SerialisedModel,
    precision: str,
    root: Location,
    features: str | None,
    use: Collection[str],
) -> Callable[[tuple[Track, list[dict]]], Embedding]:
    return partial(_embed_track, serialised.open(precision), TrackReader(root), features, use)


def _embed_track(
    model: "JegalModel",
    reader: TrackReader,
    features: str | None,
    use: Collection[str],
    item: tuple[Track, list[dict]],
) -> Embedding:
    from jegal.inference.content import embed_words

    track, spoken = item
    person, audio = read_person_track(reader, track, features)
    audio, result = audio if "audio" in use else None, Embedding(first_frame=track.first)
    if "video" in use:
        result = replace(result, gesture=model.gestures.of_track(person), visible=person.present())
    if "text" in use or audio is not None:
        words = track_words(spoken)
        content = embed_words(model.encoder, words, audio, "text" in use, track.first)
        return replace(result, content=content, words=words)
    if result.gesture is None:
        raise JegalError(f"the track at {track.first / FRAME_RATE:.1f} s has no sound")
    return result
