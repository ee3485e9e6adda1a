import base64
import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from tests.small import ingest, read_manifest, write_manifest


def test_the_page_has_skeletons_and_keeps_users_text_as_text(cli, manifest, tmp_path):
    rows = [
        read_manifest(manifest)[0] | {"speaker": "<script>[bold]"},
        {"video": "<img src=x>[/b].mp4"},
    ]
    ingest(write_manifest(tmp_path / "list.csv", rows), tmp_path / "corpus")
    shown = cli("inspect", "corpus", "--out", "report.html").out
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Synthetic corpus" in page
    assert "Rejected <img src=x>[/b].mp4" in shown
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<img src=x", page)
    (sheet,) = re.findall('base64,([^"]+)', page)
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(sheet))))
    assert all((tile[..., 1] > 128).sum() > 50 for tile in np.split(pixels, 6, axis=1))
