"""The nearest of many unit vectors: a shortlist from compressed codes, then exact cosines.

Every code is read for every query. Graphs and pruned lists are quicker still, but lose hits when
a filter is narrow, or when the query is a sentence and so lies apart from all the gestures.
"""

import faiss
import numpy as np

CODED_ROWS = 4_000  # a smaller part is searched without compression
_TRAINING_ROWS = 8_000
_CENTRES = 32  # a code stores a vector's residual from the nearest centroid
_ROWS_AT_ONCE = 50_000
_ROWS_PER_CANDIDATE, _CANDIDATES_PER_HIT = 1000, 30


def compress(vectors: np.ndarray) -> faiss.Index:
    """Codes of float32 `vectors` [N, D], at two bits a value: a sixteenth of their size."""
    width = vectors.shape[1]
    codes = faiss.index_factory(width, f"IVF{_CENTRES},PQ{width // 2}x4fsr_64")
    codes.train(np.ascontiguousarray(vectors[:: max(1, len(vectors) // _TRAINING_ROWS)]))
    for first in range(0, len(vectors), _ROWS_AT_ONCE):
        codes.add(vectors[first : first + _ROWS_AT_ONCE])
    return codes


def nearest(
    vectors: np.ndarray,
    codes: faiss.Index | None,
    query: np.ndarray,
    top: int,
    allowed: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The best `top` rows among those that `allowed` [N] marks, and their cosines, best first."""
    count = len(vectors) if allowed is None else int(np.count_nonzero(allowed))
    candidates = count // _ROWS_PER_CANDIDATE + _CANDIDATES_PER_HIT * max(top, 10)
    if codes is not None and candidates < count:
        rows = _shortlist(codes, query, candidates, allowed)
    else:
        rows = np.arange(count) if allowed is None else np.flatnonzero(allowed)
    cosines = np.empty(len(rows), np.float32)
    # FAISS reads the rows in place, whereas NumPy indexing would copy them.
    faiss.fvec_inner_products_by_idx(  # type: ignore[attr-defined]
        *map(faiss.swig_ptr, (cosines, query, vectors, rows)), len(query), 1, len(rows)
    )
    best = np.argsort(-cosines, kind="stable")[:top]
    return rows[best], cosines[best]


def _shortlist(
    codes: faiss.Index, query: np.ndarray, count: int, allowed: np.ndarray | None
) -> np.ndarray:
    options = faiss.SearchParametersIVF()
    options.nprobe = _CENTRES
    if allowed is not None:
        # FAISS keeps raw pointers to both, so the variables must live until the search ends.
        bits = np.packbits(allowed, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        options.sel = selector
    rows = codes.search(query[None], count, params=options)[1][0]
    return np.sort(rows[rows >= 0])
