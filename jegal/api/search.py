"""An index with its model: a sentence, a speech clip or a gesture clip in, and hits out."""

import math
from dataclasses import replace
from typing import Unpack

import numpy as np

from jegal.api.opening import model_files, model_options
from jegal.calls import (
    Array,
    CorpusOrFolder,
    File,
    ModelOrName,
    Precision,
    checked,
    public,
    without_tensor,
)
from jegal.errors import JegalError
from jegal.inference.model import JegalModel
from jegal.jobs.index import Indexed, index_sources
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.sidecars import with_sidecars
from jegal.recordings.source import Source
from jegal.recordings.sources import one_source
from jegal.search.entries import mean_direction
from jegal.search.format import Kind, weights_identity
from jegal.search.reading import Filters, Hit, IndexReader
from jegal.storage import Location
from jegal.transcripts.languages import language_code
from jegal.workspace import check_lasting


@public
def add_to_index(
    model: ModelOrName,
    source: CorpusOrFolder,
    index: File,
    *,
    threshold: float | None = None,
    words: bool = True,
    keypoints: bool = True,
    asr: str | None = None,
    precision: Precision = "auto",
    workspace: File | None = None,
    **options: Unpack[ReadingOptions],
) -> Indexed:
    """Add a video, a folder, a manifest or a corpus to `index`, which is made if need be.

    What is there already is skipped. Words are gestured as in `spot`, with the same `threshold`.
    `words=False` reads and transcribes no speech; `keypoints=False` saves their space.
    """
    check_lasting(Location.of(index), "--out")  # before a model is downloaded
    listed = source if isinstance(source, File) else str(source.root)
    precision, asr = model_options(model, precision, asr)
    with model_files(model, workspace) as stored:
        return index_sources(
            stored, listed, index, threshold, words, keypoints, asr, precision, options
        )


@public
def open_index(
    model: ModelOrName,
    index: File,
    *,
    asr: str | None = None,
    precision: Precision = "auto",
    workspace: File | None = None,
) -> "Index":
    """Open what `add_to_index` made. Any `model` but the one that made it is refused."""
    precision, asr = model_options(model, precision, asr)
    device = None if isinstance(model, File) else model._device
    with model_files(model, workspace) as stored:
        reader = IndexReader(Location.of(index), weights_identity(stored.folder))
        # Its own copy, so that training the model further cannot change the queries' vectors.
        return Index(JegalModel(stored.folder, precision, device, asr), reader)


class Index:
    """A search index, from `jegal.open_index`."""

    def __init__(self, model: JegalModel, reader: IndexReader) -> None:
        self._model, self._reader = model, reader

    @public
    def search(
        self,
        text: str | None = None,
        *,
        audio: File | None = None,
        video: File | Array | None = None,
        start: float | None = None,
        end: float | None = None,
        find: Kind = "clips",
        top: int = 10,
        speaker: str | None = None,
        language: str | None = None,
        min_seconds: float = 0,
        max_seconds: float = math.inf,
        **options: Unpack[ReadingOptions],
    ) -> list[Hit]:
        """The `top` clips, or single gestured words, that best match the query, best first.

        The query is a sentence; or the speech in `audio`, whose words `text` may give; or the
        gestures in `video`, a file or an array. `start` and `end` choose seconds of either.
        """
        if top < 1:
            raise JegalError(f"ask for at least one hit, not {top}")
        if not 0 <= (start or 0) < (math.inf if end is None else end) or end == math.inf:
            raise JegalError("the query's start and end must be seconds, in that order")
        filters = Filters(
            speaker=speaker,
            language=language and language_code(language),
            min_seconds=min_seconds,
            max_seconds=max_seconds,
        )
        if video is not None and text is None and audio is None:
            vectors = self._gestures(without_tensor(video), start, end, options)
        elif video is None and audio is not None:
            vectors = self._speech(Location.of(audio), text, start, end, options)
        elif video is None and text is not None and start is None and end is None:
            vectors = self._sentence(text)
        else:
            raise JegalError(
                "give one query: a sentence, a speech clip or a gesture clip; "
                "only a clip can have a start and an end"
            )
        return self._reader.nearest(mean_direction(vectors), find, top, filters)

    @checked
    def keypoints(self, hit: Hit) -> np.ndarray:
        """[frames, points, 3] (x, y, confidence) at 25 frames/s, over the hit's time."""
        return self._reader.keypoints(hit)

    def _sentence(self, text: str) -> np.ndarray:
        content = self._model.embed(text=text).content
        assert content is not None
        return content

    def _speech(
        self,
        file: Location,
        text: str | None,
        start: float | None,
        end: float | None,
        options: ReadingOptions,
    ) -> np.ndarray:
        if not file.exists():
            raise JegalError(f"{file} does not exist")
        source = Source(name=file.name, video=file, audio=file, text=text, start=start, end=end)
        source = replace(source if text else with_sidecars(source), video=None)
        (source,) = with_options([source], options)
        content = self._model.embed_source(source, ("audio", "text")).content
        assert content is not None
        return content

    def _gestures(
        self,
        video: File | np.ndarray,
        start: float | None,
        end: float | None,
        options: ReadingOptions,
    ) -> np.ndarray:
        (source,) = with_options([replace(one_source(video), start=start, end=end)], options)
        recording = self._model.visual.open(
            source, video if isinstance(video, np.ndarray) else None, needs_sound=False
        )
        vectors, visible = self._model.gestures.of_recording(recording)
        return vectors[visible]
