"""Finding texts among hundreds of thousands, without a Python object for each."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_ROWS_AT_ONCE = 8192


class Lookup:
    """The rows of a table by the text in one column. It takes 16 bytes a row."""

    def __init__(self, table: pa.Table, column: str) -> None:
        self._table = table.combine_chunks()  # or each `take` would copy the whole table
        slices = (
            table[column][at : at + _ROWS_AT_ONCE] for at in range(0, len(table), _ROWS_AT_ONCE)
        )
        hashes = np.concatenate([_hashes([]), *(_hashes(each.to_pylist()) for each in slices)])
        self._order = hashes.argsort(kind="stable")
        self._hashes = hashes[self._order]

    def __len__(self) -> int:
        return len(self._table)

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str) and bool(self.has([text])[0])

    def has(self, texts: Sequence[str]) -> np.ndarray:
        return self._places(texts) >= 0

    def rows(self, texts: Sequence[str]) -> list[tuple | None]:
        """For each text, the values of a row that has it."""
        places = self._places(texts)
        found = zip(*self._table.take(places[places >= 0]).to_pydict().values(), strict=True)
        return [next(found) if place >= 0 else None for place in places.tolist()]

    def _places(self, texts: Sequence[str]) -> np.ndarray:
        if not len(self):
            return np.full(len(texts), -1)
        wanted = _hashes(texts)
        at = self._hashes.searchsorted(wanted).clip(max=len(self) - 1)
        return np.where(self._hashes[at] == wanted, self._order[at], -1)


def first_rows(column: pa.ChunkedArray) -> np.ndarray:
    """For each row, whether no earlier one has the same value."""
    codes = pc.dictionary_encode(column.combine_chunks()).indices.to_numpy()
    # Codes are given out in order, so a new value has a higher one than all before it.
    return np.diff(np.maximum.accumulate(codes), prepend=-1) > 0


def _hashes(texts: Sequence[str]) -> np.ndarray:
    """64 bits, so two of a million texts share one in about one run of 30 million."""
    return np.fromiter(map(hash, texts), np.int64, len(texts))
