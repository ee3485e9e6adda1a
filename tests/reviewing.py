"""The review page in Chromium, with no connection."""

import csv
import shutil
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright
from pympi import Eaf

from tests.servers import need

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def browser():
    need(chromium := shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def opened(browser):
    """Opens a page. Any error, console message or request to a network fails the test."""
    context, problems = browser.new_context(offline=True), []

    def open_page(file):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or problems.append(r.url))
        page.goto(Path(file).resolve().as_uri())
        return page

    yield open_page
    context.close()
    assert not problems


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    page.evaluate("() => new Promise(requestAnimationFrame)")  # the page draws once a frame


def type_in(page, label, value):
    page.get_by_label(label, exact=True).fill(str(value))
    press(page, "Enter")


def downloaded(page, kind):
    """Saves the download under the name that the page gives it, in the current folder."""
    with page.expect_download() as waiting:
        page.get_by_role("button", name=f"Download {kind}").click()
    waiting.value.save_as(file := Path(waiting.value.suggested_filename))
    return file


def cells(file):
    """A table's rows. 2 and 2.0 are the same number."""

    def value(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    with Path(file).open(encoding="utf-8-sig", newline="") as text:
        return [list(map(value, row)) for row in csv.reader(text)]


def elan_content(file):
    """As pympi reads it, and the order of the elements, which ELAN's schema fixes."""
    document = Eaf(str(file))
    tiers = [(name, document.get_annotation_data_for_tier(name)) for name in document.tiers]
    root = ElementTree.parse(file).getroot()
    layout = [(each.tag, sorted(each.attrib)) for each in root.iter()]
    return tiers, document.media_descriptors, document.properties, layout


@contextmanager
def edit_elan(file):
    """Gives a function that puts an interval on a tier, in place of those under it."""
    document = Eaf(str(file))

    def put(tier, start, end, text):
        document.remove_annotation(tier, (start + end) // 2)
        if text is not None:
            document.add_annotation(tier, start, end, text)

    yield put
    document.to_file(str(file))
