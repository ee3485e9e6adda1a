"""What `mlflow.pyfunc.load_model` gives. MLflow finds `_load_pyfunc` by its name."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jegal.errors import JegalError
from jegal.inference.model import Model, SyncModel, open_model

COLUMNS = ("video", "audio", "words", "text", "cropped")


class Embedder:
    def __init__(self, model: Model | SyncModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Rows of `Model.embed`'s arguments → rows of `gesture`, `content` and `words`.

        A GestSync model takes `video` and `audio`, and gives the fields of an `Offset`.
        """
        if isinstance(model_input, dict) and not any(map(_is_column, model_input.values())):
            model_input = [model_input]
        table = pd.DataFrame([model_input] if isinstance(model_input, str) else model_input)
        if not (known := [column for column in COLUMNS if column in table]):
            raise JegalError(f"the input needs one of the columns {', '.join(COLUMNS[:-1])}")
        rows = []
        for row in table[known].to_dict("records"):
            given = {name: value for name, value in row.items() if pd.isna(value) is not True}
            if isinstance(self.model, SyncModel):
                if "video" not in given:
                    raise JegalError("a GestSync model needs a `video` in every row")
                rows.append(asdict(self.model.sync(given["video"], given.get("audio"))))
                continue
            result = self.model.embed(**given)
            words = [word.text for word in result.words]
            rows.append({"gesture": result.gesture, "content": result.content, "words": words})
        return pd.DataFrame(rows, index=table.index)


def _is_column(value: Any) -> bool:
    """A list of `Word`s, like an array of numbers, is one row's value."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "UO"
    return isinstance(value, list | pd.Series) and not any(isinstance(v, tuple) for v in value)


def _load_pyfunc(folder: str) -> Embedder:
    return Embedder(open_model(Path(folder)))
