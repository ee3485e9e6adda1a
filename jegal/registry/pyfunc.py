"""What `mlflow.pyfunc.load_model` gives. MLflow finds `_load_pyfunc` by its name."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from jegal.errors import JegalError
from jegal.hub import keep_bundled_models
from jegal.inference.model import JegalModel, SyncModel, open_model
from jegal.keypoints.options import layout_name
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.recordings.options import FormatOptions
from jegal.registry.serving import is_served, readable_file
from jegal.sync.offset import find_offset
from jegal.transcripts.word import Word

_INPUTS = ("video", "audio", "words", "text")
_RECORDING_OPTIONS = tuple(FormatOptions.__annotations__)
COLUMNS = (*_INPUTS, "cropped", *_RECORDING_OPTIONS)


class BadRequest(MlflowException, JegalError):
    """MLflow's server shows its caller the message of its own exceptions only."""


class Embedder:
    def __init__(self, model: JegalModel | SyncModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Rows of `Model.embed`'s arguments → rows of `gesture`, `content` and `words`.

        A GestSync model takes `video` and `audio`, and gives the fields of an `Offset`.
        """
        try:
            table = _table(model_input)
            rows = [_arguments(row) for row in table.to_dict("records")]
            return pd.DataFrame(map(self._result, rows), index=table.index)
        except JegalError as error:
            raise BadRequest.invalid_parameter_value(str(error)) from error

    def _result(self, given: dict[str, Any]) -> dict[str, Any]:
        if isinstance(self.model, SyncModel):
            if "video" not in given:
                raise JegalError("a GestSync model needs a `video` in every row")
            options = {name: given[name] for name in _RECORDING_OPTIONS if name in given}
            video, audio = given["video"], given.get("audio")
            return asdict(find_offset(self.model.synchrony, video, audio, **options))
        result = self.model.embed(**given)
        words = [word.text for word in result.words]
        return {"gesture": result.gesture, "content": result.content, "words": words}


def _table(given: Any) -> pd.DataFrame:
    if isinstance(given, dict):
        if is_served() and _may_be_stacked(given):
            raise JegalError("send rows that hold arrays as `dataframe_records`")
        given = {name: _without_numpy(value) for name, value in given.items()}
        if not any(_is_column(given[name]) for name in _INPUTS if name in given):
            given = [given]
    table = pd.DataFrame([given] if isinstance(given, str) else given)
    if not any(column in table for column in _INPUTS):
        raise JegalError(f"the input needs one of the columns {', '.join(_INPUTS)}")
    return table[[column for column in COLUMNS if column in table]]


def _may_be_stacked(given: dict[str, Any]) -> bool:
    """MLflow stacks the rows of `instances`, which then look like the frames of one recording."""
    video, audio = (list(getattr(given.get(name), "shape", ())) for name in ("video", "audio"))
    is_keypoints = len(video) == 3 and video[-1] <= 4
    return len(audio) > 1 or (len(video) > 2 and not is_keypoints)


def _is_column(value: Any) -> bool:
    """A list of words, like an array of numbers, is one row's value."""
    if not isinstance(value, list | pd.Series):
        return False
    return not any(isinstance(item, tuple | Mapping) for item in value)


def _without_numpy(value: Any) -> Any:
    """MLflow's server turns strings, single numbers and lists of words into arrays too."""
    if isinstance(value, np.ndarray) and (value.ndim == 0 or value.dtype.kind in "UO"):
        return value.tolist()
    return value


def _arguments(row: dict[Any, Any]) -> dict[str, Any]:
    arguments = {}
    for name, cell in row.items():
        if pd.isna(value := _without_numpy(cell)) is not True:
            try:
                arguments[name] = _argument(name, value)
            except JegalError:
                raise
            except (TypeError, ValueError, KeyError, OverflowError) as error:
                raise JegalError(f"`{name}` is not in the form that it takes: {error}") from error
    return arguments


def _argument(name: str, value: Any) -> Any:
    """A value as JSON or pandas gives it → as the model takes it."""
    if name == "layout":
        return layout_name(str(value)) or readable_file(name, str(value).strip())
    if name in ("video", "audio", "words") and isinstance(value, str | Path):
        return readable_file(name, value).address
    if name == "video":
        return value if isinstance(value, np.ndarray) and value.dtype != int else _motion(value)
    if name == "audio":
        return _samples(value)
    if name == "words":
        return [_word(word) for word in value]
    if name == "frame_size" and not isinstance(value, str):
        return tuple(map(int, value))
    if name == "channel":  # a float, where another row has none
        return int(value)
    return value


def _motion(numbers: Any) -> np.ndarray:
    """A null is a missing point."""
    array = np.array(numbers, np.float32)
    return array.astype(np.uint8) if array.shape[1:] == FRAME_SHAPE else array


def _samples(numbers: Any) -> np.ndarray:
    """JSON's whole numbers are 16-bit samples, and its fractions run from -1 to 1."""
    array = np.asarray(numbers)
    if array.dtype.kind not in "iuf":
        raise ValueError("a file, or a list of numbers")
    fits = array.dtype == int and np.array_equal(array, array.astype(np.int16))
    return array.astype(np.int16) if fits else array


def _word(word: Any) -> Word:
    if isinstance(word, Mapping):
        word = word["text" if "text" in word else "word"], word["start"], word["end"]
    if isinstance(word, str) or len(word) != len(Word._fields):
        raise ValueError("each word has a text, a start and an end; without times, use `text`")
    text, start, end = word
    return Word(str(text), float(start), float(end))


def _load_pyfunc(folder: str) -> Embedder:
    keep_bundled_models(Path(folder))
    return Embedder(open_model(Path(folder)))
