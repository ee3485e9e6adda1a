"""The code on the manual's pages."""

import re
import textwrap

from tests.small import ROOT

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
PAGES.remove("docs/figures.md")  # its commands are the measurements, which take hours


def fenced(page):
    """The language and the code of each block, in the page's order."""
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return [(language, textwrap.dedent(code)) for language, code in found]


def blocks(page, language):
    return [code for its, code in fenced(page) if its == language]


def commands(code):
    """The commands of a shell block, each on one line and without its comment."""
    lines = re.sub(r"\s*\\\n\s*", " ", code).splitlines()
    return [bare for line in lines if (bare := re.sub(r"(^|\s)#.*", "", line).strip())]
