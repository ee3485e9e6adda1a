"""The benchmarks, one record each. To add one, write its row reader, its scorer and its record."""

from collections.abc import Callable
from dataclasses import dataclass, field

from jegal import tables
from jegal.evaluation.benchmarks import grw, matching, rows, spotting
from jegal.evaluation.benchmarks.evidence import Evidence, Findings
from jegal.evaluation.benchmarks.lists import ListedRow


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    name: str
    columns: tuple[str, ...]  # by which its list is told from the others
    read_row: Callable[[tables.Row], ListedRow]
    score: Callable[[Evidence], Findings]
    main_score: str  # which becomes a tag in MLflow
    released: str  # `BenchmarkList.fingerprint` of the list as its authors released it
    published: dict[str, dict[str, float]] = field(default_factory=dict)  # by task and modality
    published_in: str = ""
    needs_reference_words: bool = False  # its scorer reads `Evidence.reference`


def _jegal_paper(both: float, text: float, audio: float, gestsync: float) -> dict[str, float]:
    """Figures from a text copy of the revised paper. Its first version used other lists."""
    return {"both": both, "text": text, "audio": audio, "GestSync, fine-tuned": gestsync}


_JEGAL_PAPER = "the revised JEGAL paper (ICCV 2025)"

BENCHMARKS = (
    Benchmark(
        name="AVS-Ret",
        columns=("filename", "word_boundaries"),
        read_row=rows.retrieval_row,
        score=matching.score_retrieval,
        main_score="retrieval_r10",
        released="1cda864011bf",
        published={
            "retrieval_r5": _jegal_paper(18.8, 13.4, 11.0, 10.0),
            "retrieval_r10": _jegal_paper(30.8, 20.6, 20.0, 18.2),
            "retrieval_median_rank": _jegal_paper(31, 57.5, 59, 70.5),
        },
        published_in=_JEGAL_PAPER,
    ),
    Benchmark(
        name="AVS-Spot",
        columns=("filename", "word_boundaries", "target_word_boundary"),
        read_row=rows.spotting_row,
        score=spotting.score_spotting,
        main_score="spotting",
        released="162e0818e366",
        published={"spotting": _jegal_paper(63.6, 61.0, 41.8, 21.0)},
        published_in=_JEGAL_PAPER,
    ),
    Benchmark(
        name="AVS-Asd",
        columns=("filename", "word_boundaries", "neg_files"),
        read_row=rows.speaker_row,
        score=matching.score_speaker,
        main_score="speaker_2",
        released="14dde002688c",
        published={
            "speaker_2": _jegal_paper(76.8, 65.6, 74.4, 81.2),
            "speaker_4": _jegal_paper(57.8, 44.4, 50.0, 64.8),
            "speaker_6": _jegal_paper(48.0, 34.6, 40.4, 54.4),
        },
        published_in=_JEGAL_PAPER,
    ),
    Benchmark(
        name="GRW-Localization",
        columns=("source_file", "gesture_start"),
        read_row=rows.boundary_row,
        score=grw.score_boundaries,
        main_score="boundary_iou",
        released="d68929836e61",
        needs_reference_words=True,
    ),
    Benchmark(
        name="GRW-Classification",
        columns=("source_file", "gesture_label"),
        read_row=rows.gestured_row,
        score=grw.score_gestured,
        main_score="gestured_auc",
        released="7acf74563767",
        needs_reference_words=True,
    ),
)
