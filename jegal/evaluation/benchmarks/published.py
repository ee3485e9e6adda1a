"""The figures of the revised JEGAL paper (ICCV 2025), to which the released lists belong.

They were read from a text copy of it. Its first version used other lists.
"""

# `Benchmark.fingerprint` of the lists as released.
RELEASED = {
    "AVS-Ret": "1cda864011bf",
    "AVS-Spot": "162e0818e366",
    "AVS-Asd": "14dde002688c",
    "GRW-Localization": "d68929836e61",
    "GRW-Classification": "7acf74563767",
}
BASELINE = "GestSync, fine-tuned"
_TASKS = (
    *("retrieval_r5", "retrieval_r10", "retrieval_median_rank"),
    *("spotting", "speaker_2", "speaker_4", "speaker_6"),
)
_ROWS = {
    "both": (18.8, 30.8, 31, 63.6, 76.8, 57.8, 48.0),
    "text": (13.4, 20.6, 57.5, 61.0, 65.6, 44.4, 34.6),
    "audio": (11.0, 20.0, 59, 41.8, 74.4, 50.0, 40.4),
    BASELINE: (10.0, 18.2, 70.5, 21.0, 81.2, 64.8, 54.4),
}
FIGURES = {task: {name: row[n] for name, row in _ROWS.items()} for n, task in enumerate(_TASKS)}
