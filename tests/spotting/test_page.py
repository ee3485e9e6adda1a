import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from jegal.recordings.source import Source
from jegal.spotting.files import save_spotting
from jegal.spotting.results import Match, SpottedWord, Spotting
from jegal.storage import Location
from tests.media.recordings import flat, write
from tests.reviewing import browser, cells, downloaded, elan_content, opened, press, type_in
from tests.spotting.conversations import conversation

__all__ = ["browser", "opened"]
pytestmark = pytest.mark.slow

NAME = '=<img src=x onerror="document.title=1"> #?%.mp4'
ODD = ["</script><script>document.title=1</script>", "=1+1", 'a"b,&c]]>', "大きい\x01😀", " @x"]


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch, tmp_path):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def found(tmp_path):
    video = write(tmp_path / NAME, [(n / 25, flat(n % 256)) for n in range(400)])
    match = Match(12.0, 12.6, 12.2, np.zeros(200), (0.1, 0.1, 0.5, 0.5))
    words = [SpottedWord(text="none", start=0.5, end=0.7, reason="nobody is in view")] + [
        SpottedWord(
            text=text, start=12 + n / 10, end=12.1 + n / 10, person="person 1", score=n, match=match
        )
        for n, text in enumerate(ODD, 1)
    ]
    words.append(SpottedWord(text="late", start=90, end=91, reason="the recording has ended"))
    source = Source(name=NAME, video=Location.of(video))
    return Spotting(source, words, 2, model="<i>mine").at(2)


def test_text_stays_text_and_downloads_are_jegals_own_files_at_any_threshold(opened, found):
    save_spotting(found, "found.html", rejected=[{"video": "<b>a", "reason": "<b>why"}])
    page = opened("found.html")
    assert page.title() == f"Review: {NAME}"
    assert page.locator("#list button").all_text_contents() == ["none", *ODD, "late"]
    expect(page.locator("#model")).to_have_text("<i>mine")
    expect(page.locator("#failed li")).to_have_text("<b>a: <b>why")
    for threshold, gestured in ((2, 4), (0.5, 5), (4.5, 1)):
        type_in(page, "Threshold on score", threshold)
        expect(page.locator("#list .accepted")).to_have_count(gestured)
        for kind, out, content in (("CSV", "own.csv", cells), ("ELAN", "own.eaf", elan_content)):
            save_spotting(found.at(threshold), out)
            assert content(downloaded(page, kind)) == content(out)


def test_a_model_in_doubt_says_gestured_only_at_the_users_own_threshold(opened, found):
    doubted = [replace(word, doubt="no skill", user_threshold=False) for word in found.words]
    save_spotting(replace(found, words=doubted).with_verdicts(2), "found.html")
    page = opened("found.html")
    expect(page.locator("#list .cannot-tell")).to_have_count(5)
    type_in(page, "Threshold on score", 4)
    expect(page.locator("#list .cannot-tell")).to_have_count(3)
    expect(page.locator("#list .accepted")).to_have_count(2)


def test_a_click_plays_the_word_from_the_right_piece(opened, found):
    save_spotting(found, "found.html")
    page = opened("found.html")
    page.get_by_label("Gestures only").check()
    expect(page.get_by_role("button", name="none")).to_be_hidden()
    page.get_by_role("button", name="=1+1").click()
    expect(page.locator("#clock")).to_have_text("0:13.00", timeout=30_000)
    # The second piece starts at 9.6 s.
    assert page.locator("video").evaluate("v => v.currentTime") == pytest.approx(3.4, abs=0.01)


@pytest.mark.parametrize(("kind", "labels"), [("CSV", "spot"), ("ELAN", "{name}")])
def test_a_verdict_and_an_edge_come_back_through_jegal(cli, model_folder, opened, kind, labels):
    def spotted(*options):
        printed = cli("spot", model_folder, "a.npy", "b.npy", *options, "--json").out
        return json.loads(printed)["words"]

    conversation(0, 125).save(Path("a.npy"))
    conversation(1, 125).save(Path("b.npy"))
    before = spotted("--threshold=0", "--out=found.html")
    page = opened("found.html")
    page.get_by_label("Recording").select_option("b")
    press(page, "ArrowDown", "2", "ArrowDown", "1", "ArrowDown", "1")
    type_in(page, "Start", 0.2)
    type_in(page, "End", 3)
    press(page, "Enter", "ArrowRight")
    page.locator("#overview").click()
    press(page, "ArrowLeft", "e")
    end = float(page.locator("#clock").text_content().removeprefix("0:"))
    file = downloaded(page, kind)

    first = [word["video"] for word in before].index("b.npy")
    labels = f"{labels}.corrected{file.suffix}"
    for options in ([], ["--threshold=0"], ["--threshold=99"]):
        after = spotted("--labels", labels, *options, "--out=again.html")[first:]
        assert [(word["verdict"], word["corrected"]) for word in after[:3]] == [
            ("not gestured", True),
            *[("gestured", True)] * 2,
        ]
        assert (after[2]["gesture_start"], after[2]["gesture_end"]) == (0.2, end)
        assert [w["verdict"] for w in after[3:]] == [w["verdict"] for w in before[first + 3 :]]
    page = opened("again.html")
    page.get_by_label("Recording").select_option("b")
    expect(page.locator("#list button").first).to_have_class("not-gestured corrected")
