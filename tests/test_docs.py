"""The manual agrees with the tree."""

import re
from pathlib import Path

import pytest

import jegal

ROOT = Path(__file__).parents[1]
FOLDERS = ("docs", "infra", "k8s", "workflows", "benchmarks")
PAGES = sorted([*ROOT.glob("*.md"), *(p for name in FOLDERS for p in (ROOT / name).rglob("*.md"))])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_python_page_names_all_of_the_interface():
    assert set(jegal.__all__) <= set(re.findall(r"[`.](\w+)`", prose(ROOT / "docs/python.md")))


def test_the_architecture_page_names_exactly_the_folders_of_the_package():
    first_cells = re.findall(r"^\| (`.+?) \|", prose(ROOT / "docs/architecture.md"), flags=re.M)
    named = [name for cell in first_cells for name in re.findall(r"`(\w+)`", cell)]
    folders = [file.parent.name for file in (ROOT / "jegal").glob("*/__init__.py")]
    assert sorted(named) == sorted(folders)
