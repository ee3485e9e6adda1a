import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from jegal.annotation.files import save_annotation
from jegal.annotation.results import Annotation, Gesture
from jegal.media.audio import write_wav
from jegal.media.clips import plays_in_browsers
from jegal.recordings.source import Source
from jegal.recordings.sources import list_sources
from jegal.storage import Location
from tests.annotation.movers import lift, resting, story, waving
from tests.media.recordings import flat, write
from tests.reviewing import browser, cells, downloaded, elan_content, opened, press, type_in
from tests.servers import wait_for

__all__ = ["browser", "opened"]
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")


def annotated(cli, *arguments):
    return json.loads(cli("annotate", *arguments, "--json").out)["gestures"]


def talks(*names):
    for seed, name in enumerate(names):
        np.save(name, story(600, seed)[0])


def test_an_untouched_download_is_jegals_own_file(cli, opened):
    np.save("two.npy", np.stack([story(600, 0)[0], story(600, 1)[0]], axis=1))
    write_wav(Path("two.wav"), np.zeros(600 * 640, np.int16))
    cli("annotate", "two.npy", *(f"--out=found.{kind}" for kind in ("html", "csv", "eaf")))
    page = opened("found.html")
    assert cells(downloaded(page, "CSV")) == cells("found.csv")
    assert elan_content(downloaded(page, "ELAN")) == elan_content("found.eaf")


def test_the_threshold_acts_at_once_and_spares_what_was_confirmed(cli, opened):
    talks("talk.npy")
    sizes = [row["size"] for row in annotated(cli, "talk.npy", "--out=found.html")]
    page, kept = opened("found.html"), "#list .accepted"
    page.get_by_label("Threshold on size").fill(str(np.median(sizes)))
    expect(page.locator(kept)).to_have_count(int((sizes >= np.median(sizes)).sum()))
    press(page, "Enter", "ArrowDown", "1")
    type_in(page, "Threshold on size", 99)
    expect(page.locator(kept)).to_have_count(1)
    assert len(cells(downloaded(page, "CSV"))) == 2


def test_work_survives_a_reload_and_leaving_warns_until_it_is_downloaded(cli, opened):
    talks("talk.npy")
    cli("annotate", "talk.npy", "--out=found.html")
    page, warnings = opened("found.html"), []
    page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
    press(page, "ArrowDown", "2", "ArrowDown", "2", "z")
    page.reload()
    expect(page.locator("#list .removed")).to_have_count(1)
    assert warnings == ["beforeunload"]
    downloaded(page, "CSV")
    page.reload()
    expect(page.locator("#list .removed")).to_have_count(1)
    assert warnings == ["beforeunload"]
    press(page, "ArrowDown", "0")
    expect(page.locator("#list .removed")).to_have_count(0)


def test_keypoints_play_as_a_skeleton_and_failures_are_listed(cli, opened):
    points = resting(3200)
    lift(points, 3050, waving())  # in the second piece
    np.save("talk.npy", points)
    Path("<b>bad.mp4").write_text("no video")
    cli("annotate", "talk.npy", "<b>bad.mp4", "--out=found.html")
    page = opened("found.html")
    expect(page.locator("#failed li")).to_contain_text("<b>bad.mp4: not a video or audio file")

    def lowest_on_each_side():
        drawn = np.array(Image.open(io.BytesIO(page.locator("#screen").screenshot())))[9:-9, 9:-9]
        halves = np.array_split(drawn[..., 1] > 150, 2, axis=1)
        return [np.flatnonzero(half.any(axis=1)).max(initial=0) for half in halves]

    wait_for(lambda: np.ptp(ends := lowest_on_each_side()) < 9 < min(ends), "arms at rest", 30)
    press(page, "ArrowDown", "ArrowRight", *["ArrowRight"] * 20)
    wait_for(lambda: np.subtract(*lowest_on_each_side()) > 50, "a raised left arm", 30)


@pytest.mark.parametrize(
    ("name", "codec", "is_long", "played"),
    [
        ("a #?%.avi", "mpeg4", False, "blob:"),
        ("a #?%.avi", "mpeg4", True, "found.html.footage/a%20%23%3F%25-50.mp4"),
        ("a #?%.mp4", "mpeg4", True, "found.html.footage/a%20%23%3F%25-50.mp4"),
        ("a #?%.mp4", "libx264", True, "/a%20%23%3F%25.mp4"),
    ],
)
def test_any_video_plays_to_the_frame(opened, tmp_path, monkeypatch, name, codec, is_long, played):
    pictures = [(n / 25, flat(255 * (n == 100))) for n in range(150)]
    video = Location.of(write(tmp_path / name, pictures, codec=codec))
    if is_long:
        monkeypatch.setattr("jegal.annotation.review.page.MAX_EMBEDDED_FRAMES", 10)
    times = {"start": 3.0, "stroke_start": 3.0, "apex": 3.2, "stroke_end": 3.2, "end": 3.56}
    gesture = Gesture(person="person 1", hand="left", duration=0.56, size=1, **times)
    source = Source(name=name, video=video, start=2)
    save_annotation(Annotation(source, [gesture], 6, {"person 1": []}), tmp_path / "found.html")
    assert all(map(plays_in_browsers, tmp_path.glob("*.footage/*")))
    assert [each.name for each in list_sources(str(tmp_path), None)] == [name]
    if not is_long:
        video.delete()

    page = opened(tmp_path / "found.html")
    player = page.locator("video")
    press(page, "ArrowDown")
    expect(page.locator("#clock")).to_have_text("0:03.96", timeout=30_000)
    expect(player).to_have_js_property("paused", True)
    assert played in player.evaluate("video => video.currentSrc")

    def is_bright():
        return np.median(Image.open(io.BytesIO(player.screenshot())).convert("L")) > 200

    for key in ("ArrowRight", "ArrowLeft"):  # onto the one white frame, and past it
        press(page, key)
        wait_for(is_bright, "the white frame", 30)
        press(page, key)
        wait_for(lambda: not is_bright(), "a black frame", 30)


def drag(page, start, end):
    """Along the first lane of a timeline that shows the first ten seconds."""
    box = page.locator("#timeline").bounding_box()
    first, last = (box["x"] + 64 + (box["width"] - 64) * time / 10 for time in (start, end))
    page.mouse.move(first, box["y"] + 35)
    page.mouse.down()
    page.mouse.move(last, box["y"] + 35, steps=3)
    page.mouse.up()


@pytest.mark.parametrize(("kind", "labels"), [("CSV", "annotate"), ("ELAN", "{name}")])
def test_a_verdict_and_an_edge_come_back_through_jegal(cli, opened, kind, labels):
    talks("a.npy", "b.npy")
    before = annotated(cli, "a.npy", "b.npy", "--out=found.html")
    _, moved, other_hand, *untouched = (row for row in before if row["video"] == "a.npy")
    end, hand = round(moved["end"] + 0.4, 2), "left" if other_hand["hand"] != "left" else "right"
    page, saved = opened("found.html"), []
    page.on("download", lambda download: saved.append(download))
    press(page, *["ArrowRight"] * 5, "n", "ArrowDown", "2")
    drag(page, moved["end"], end)
    press(page, "ArrowDown", hand[0])
    page.get_by_label("Recording").select_option("b")
    press(page, *["ArrowDown", "2"] * sum(row["video"] == "b.npy" for row in before))
    page.get_by_role("button", name=f"Download {kind}").click()
    expect(page.locator("#saved")).to_be_empty()
    while len(saved) < (2 if kind == "ELAN" else 1):
        page.wait_for_event("download")
    for download in saved:
        download.save_as(download.suggested_filename)

    labels = f"--labels={labels}.corrected{Path(saved[0].suggested_filename).suffix}"
    after = annotated(cli, "a.npy", "b.npy", labels, "--out=again.html", "--out={name}.own.eaf")
    assert [(row["start"], row["end"], row["hand"], row["corrected"]) for row in after[:3]] == [
        (0.2, 1.0, "both", True),
        (moved["start"], end, moved["hand"], True),
        (other_hand["start"], other_hand["end"], hand, True),
    ]
    assert after[3:] == untouched
    page = opened("again.html")
    expect(page.locator("#list .corrected")).to_have_count(3)
    assert elan_content(downloaded(page, "ELAN")) == elan_content("a.own.eaf")
