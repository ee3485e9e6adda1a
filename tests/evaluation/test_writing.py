import csv
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from jegal.cli.options import show
from jegal.evaluation.benchmarks.reading import read_lists
from jegal.evaluation.writing import main_figures, mlflow_tags, printed, scores_page, spreadsheet
from tests.benchmark_lists import MODALITIES, evidence_of, noise, perfect, result_of, write_lists
from tests.servers import need

MARKUP = "<img/src=x>[/b]$x^$"


@pytest.fixture
def results(tmp_path):
    """Two models on lists that stand for the released ones. AVS-Asd lacks a clip."""
    lists = write_lists(tmp_path, [(f"v{n // 2}", 10 * n) for n in range(6)], ["up", MARKUP, "go"])
    benchmarks = [
        replace(each, benchmark=replace(each.benchmark, released=each.fingerprint))
        for each in read_lists(list(lists.values()))
    ]
    absent = [(), (), benchmarks[2].clips[:1], (), ()]
    return [
        result_of(
            *(
                evidence_of(benchmark, make, absent=clips, modalities=MODALITIES)
                for benchmark, clips in zip(benchmarks, absent, strict=True)
            ),
            model=name,
        )
        for name, make in ((f"={MARKUP}", perfect), ("noise", noise))
    ]


def test_the_terminal_and_the_spreadsheet_label_what_is_published(results, capsys):
    show(*printed([replace(results[0], trained_on_synthetic=True)]))
    shown = capsys.readouterr().out
    assert f"={MARKUP} (trained on SYNTHETIC data)" in shown
    assert (shown.count("Published"), "63.6" in shown, "76.8" in shown) == (4, True, False)
    assert "…" not in shown
    rows = {(r["model"], r["metric"]): r for r in csv.DictReader(spreadsheet(results).splitlines())}
    row = rows[f"'={MARKUP}", "spotting_text"]
    assert [row[key] for key in ("value", "found", "published")] == ["100.0", "6", "61.0"]
    assert rows["noise", "speaker_2"]["published"] == ""


def test_only_a_whole_released_list_gets_its_plain_name_in_mlflow(results):
    tags = mlflow_tags(results[0])
    (section,) = (section for section in results[0].sections if section.key == "avs_spot")
    names, shown = main_figures(section)
    assert (names, shown["spotting"], shown["spotting_low"]) == (["spotting"], 100, 100)
    assert {name: value for name, value in tags.items() if name.startswith("avs")} == {
        "avs_ret_retrieval_r10": "100.0",
        "avs_ret_coverage": "6/6",
        "avs_spot_spotting": "100.0",
        "avs_spot_coverage": "6/6",
        "avs_asd.partial_speaker_2": "100.0",
        "avs_asd.partial_speaker_measure": "listed_negatives",
        "avs_asd.partial_coverage": "5/6",
    }


def test_the_speaker_scores_say_that_their_negatives_are_the_listed_ones(results):
    scores = results[0]
    assert scores.to_dict()["measures"]["speaker_2_text"] == "listed_negatives"
    rows = {row["metric"]: row for row in csv.DictReader(spreadsheet([scores]).splitlines())}
    assert (rows["speaker_2"]["measure"], rows["spotting"]["measure"]) == ("listed_negatives", "")
    assert "Speaker of 2, listed negatives" in str(scores)


@pytest.mark.slow
def test_the_page_in_a_browser(results, tmp_path):
    need(chromium := shutil.which("chromium"), "Chromium")
    (path := tmp_path / "report.html").write_text(scores_page(results), encoding="utf-8")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert ([url for url in requests if url[:5] != "data:"], complaints) == (
            [path.as_uri()],
            [],
        )
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 500)") == [True] * 12
        assert f"={MARKUP}" in page.locator("ol").inner_text()
        rows = page.locator("tr", has_text="Spotting, as released").all_inner_texts()
        assert rows[0].split()[3:9] == ["model", "1", "100.0", "100.0", "to", "100.0"]
        assert len(rows) == 2
        figures = " ".join(page.locator("tr", has_text="as published").all_inner_texts())
        assert ("63.6" in figures, "76.8" in figures) == (True, False)
        assert "5 of 6 rows found. With clips missing" in page.locator(".warning").inner_text()
        assert page.get_by_text("Most-gestured words").first.is_visible()
        page.get_by_text("1: it has no file").click()
        assert page.get_by_text("v0_0.000000-3.000000/00000").last.is_visible()
        assert page.evaluate(
            "[...document.querySelectorAll('.scrolls')].every(s => s.scrollWidth <= s.clientWidth)"
        )
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
