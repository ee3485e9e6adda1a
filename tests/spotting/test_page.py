"""The page in Chromium, with no connection."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from jegal.recordings.source import Source
from jegal.spotting import page as spot_page
from jegal.spotting.files import save_spotting
from jegal.spotting.results import Match, SpottedWord, Spotting
from jegal.storage import Location
from tests.media.recordings import flat, write
from tests.servers import need

pytestmark = pytest.mark.slow

NAME = '<img src=x onerror="document.title=1"> #?%.mp4'
SCRIPT = "</button><script>document.title=1</script>"
FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def browser():
    need(chromium := shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.mark.parametrize("embedded", [True, False])
def test_a_click_plays_the_gesture_and_text_stays_text(browser, tmp_path, monkeypatch, embedded):
    # The picture is white only from the margin before the gesture to the margin after it.
    video = write(tmp_path / NAME, [(n / 25, flat(255 * (138 <= n < 178))) for n in range(200)])
    match = Match(6.0, 6.6, 6.2, np.zeros(200), (0.1, 0.1, 0.5, 0.5))
    words = [
        SpottedWord(text="=1+1", start=0.5, end=0.7, reason="nobody is in view"),
        SpottedWord(text=SCRIPT, start=6.3, end=6.5, person="person 1", score=3.0, match=match),
    ]
    if not embedded:
        monkeypatch.setattr(spot_page, "MAX_EMBEDDED_FRAMES", 10)
    out = tmp_path / "pages" / "a.html"
    save_spotting(Spotting(Source(name=NAME, video=Location.of(video)), words, 2).at(2), out)
    if embedded:
        video.unlink()

    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
    page.goto(out.as_uri())
    assert page.locator("h1").text_content() == NAME
    assert page.locator("button").all_text_contents() == ["=1+1", SCRIPT]
    assert page.title() == f"Gestured words: {NAME}"

    player, word = page.locator("video"), page.locator("button.gestured")
    word.click()
    expect(page.locator("output")).to_contain_text("gesture from 6.00 to 6.60 s")
    expect(player).to_have_js_property("paused", True, timeout=30_000)
    first, last = player.evaluate("v => [v.played.start(0), v.played.end(0)]")
    assert first == pytest.approx(5.6 if not embedded else 1.04, abs=0.01)
    assert 1.35 <= last - first < 2
    player.evaluate(
        "(v, time) => new Promise(done => { v.onseeked = done; v.currentTime = time })", first + 0.7
    )
    picture = Image.open(io.BytesIO(player.screenshot())).convert("L")
    assert np.median(picture) > 240

    page.get_by_label("Gestured words only").check()
    expect(page.get_by_text("=1+1")).to_be_hidden()
    assert not problems
