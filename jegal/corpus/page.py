"""`jegal inspect --out report.html`: one page that needs no other file and no connection."""

import base64
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from jegal.corpus.contact_sheets import contact_sheet
from jegal.corpus.reading import Corpus
from jegal.corpus.splits import explain_splits

MAX_SHEETS = 200


def corpus_page(corpus: Corpus, summary: dict[str, Any]) -> str:
    chosen = np.sort(np.random.default_rng(0).permutation(len(corpus.index))[:MAX_SHEETS])
    tracks = corpus.index.take(chosen).to_pylist()
    for track in tracks:
        sheet = contact_sheet(corpus.root, track["source"], track["row"])
        track["sheet"] = base64.b64encode(sheet).decode() if sheet else None
    rule = explain_splits(summary["split_by"], summary["straddling_speakers"])
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    return templates.get_template("page.html").render(summary, tracks=tracks, rule=rule)
