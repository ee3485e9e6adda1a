"""An untrained model's scores on a synthetic corpus, in each of their forms."""

import csv
import json
from dataclasses import replace

import pytest

from jegal.cli.options import show
from jegal.errors import JegalError
from jegal.evaluation.writing import main_figures, mlflow_tags, printed
from jegal.jobs.evaluate import evaluate
from jegal.settings import EvaluationSettings


@pytest.fixture(scope="module")
def scores(model_folder, corpus):
    settings = EvaluationSettings(max_clips=20, sync=True)
    return evaluate(model_folder, corpus, settings=settings, by="speaker")


def test_a_score_is_found_by_its_name(scores):
    spotting = scores["spotting_text"]
    assert spotting.value == scores.metrics["spotting_text"]
    assert spotting.controls["swapped"] == scores.metrics["spotting_text_swapped"]
    assert ("sync_25" in scores, "spotting_chance" in scores) == (True, False)
    assert f"spotting={scores['spotting'].value:.1f}" in repr(scores)
    with pytest.raises(KeyError, match="retrieval_r10"):
        scores["retrieval"]


def test_each_form_holds_the_same_figures(scores, tmp_path):
    for suffix in ("json", "csv", "html"):
        scores.save(tmp_path / f"scores.{suffix}")
    document = json.loads((tmp_path / "scores.json").read_text())
    with (tmp_path / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:6] == ["metric", "percent", "data", "low", "high", "group"]
    for group, part in [("", document), *document["by"].items()]:
        own = [row for row in rows if row["group"] == group]
        assert {row["metric"]: float(row["percent"]) for row in own} == part["metrics"]
        ends = {row["metric"]: [float(row["low"]), float(row["high"])] for row in own if row["low"]}
        assert ends == part["intervals"]
    assert document["metrics"] == scores.metrics
    names, shown = main_figures(scores.sections[0])
    assert {"spotting", "sync_100"} <= set(names)
    assert shown["spotting_swapped"] == scores.metrics["spotting_swapped"]
    figure = f"{scores.metrics['sync_100']:.1f}"
    assert mlflow_tags(scores)["test_sync_100"] == figure
    assert f"<b>{figure}</b>" in (tmp_path / "scores.html").read_text(encoding="utf-8")
    with pytest.raises(JegalError, match="csv"):
        scores.save(tmp_path / "scores.pdf")


def test_a_jegal_models_speaker_scores_are_of_corpus_clips_even_beside_sync(scores):
    assert set(scores.measures.values()) == {"corpus_clips"}
    assert {"speaker_2", "speaker_2_audio"} <= scores.to_dict()["measures"].keys()
    assert "Speaker of 2, corpus clips" in str(scores)
    assert mlflow_tags(scores)["test_speaker_measure"] == "corpus_clips"


def test_a_group_stands_beside_its_own_chance_under_its_whole_name(scores, capsys, tmp_path):
    name = "[bold]<i>" + "recordings/" * 9 + "é"
    (section,) = scores.sections
    table = next(table for table in section.tables if table.title == "By speaker")
    own = replace(table.scores[0], group=name, value=91.0, controls={"chance": 83.3})
    section = replace(section, tables=[replace(table, scores=[own])])
    renamed = replace(scores, sections=[section])
    show(*printed([renamed]))
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("91.0", "83.3", "[bold]", "é"))
    renamed.save(tmp_path / "scores.html")
    assert "[bold]&lt;i&gt;" in (tmp_path / "scores.html").read_text(encoding="utf-8")
