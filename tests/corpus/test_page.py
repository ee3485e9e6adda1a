import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jegal.tracking import face_masks, tracker
from tests.small import ingest, read_manifest, write_manifest
from tests.tracking.puppets import GREEN, RED, ColourNetworks, film, puppet_frame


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
    assert all((tile[..., 1] > 128).sum() > 50 for tile in np.split(pixels, 3, axis=1))


def sheets(page):
    found = re.findall('base64,([^"]+)', page)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(sheet)))) for sheet in found]


def inspected(cli, *options):
    cli("inspect", "corpus", "--out", "report.html", *options)
    return Path("report.html").read_text(encoding="utf-8")


@pytest.fixture
def show(cli, monkeypatch):
    """A host, a guest of the same size in other clothes, and the host again. Someone watches."""
    for module in (tracker, face_masks):
        monkeypatch.setattr(module, "Networks", ColourNetworks)
    frames = []
    for backdrop, clothes in [(100, (90, 90, 150)), (160, (170, 120, 90)), (100, (90, 90, 150))]:
        for n in range(110):
            frames.append(puppet_frame((RED, 64, 30, n), (GREEN, 190, 30, 0), backdrop=backdrop))
            frames[-1][52:110, 40:88] = clothes
            frames[-1][84:136:4, 174:226] = 255
    film(Path("show.mp4"), frames)
    words = "".join(f"la,{n / 3:.2f},{n / 3 + 0.2:.2f}\n" for n in range(39))
    Path("show.csv").write_text(f"word,start,end\n{words}")
    cli("preprocess", "show.mp4", "--out", "corpus", "--set", "preprocess.min_activity=0")


def test_another_person_comes_first_in_footage_without_faces(cli, show):
    page = inspected(cli)
    captions = re.findall("<figcaption>(.*?)<br>", page, re.DOTALL)
    assert len(captions) == 3
    assert "4.4 to 8.8 s" in captions[0]
    assert "the clothes differ" in captions[0]
    assert ["Doubtful" in caption for caption in captions] == [True, False, False]
    for tile in np.split(sheets(page)[0], 3, axis=1):  # 1.5 times the video's size
        assert abs(tile[190:, 150:240].mean() - 160) < 10
        assert tile[52:62, 84:108].mean() < 25  # the guest's face
        assert tile[30:60, 270:300].mean() < 25  # the face of the one who was not followed
        assert tile[150:180, 285:315].mean(axis=2).std() < 5  # a face that no detector finds
        assert abs(tile[105:135, 90:102].mean(axis=(0, 1)) - (170, 120, 90)).max() < 20


def test_a_replaced_video_is_not_shown(cli, show):
    film(Path("show.mp4"), [puppet_frame(backdrop=200)] * 330)
    page = inspected(cli)
    assert "has changed or is not at hand: 3" in page
    assert all(np.median(sheet) < 40 for sheet in sheets(page))


def test_tracks_beyond_the_limits_are_listed_without_a_picture(cli, corpus, monkeypatch):
    monkeypatch.setattr("jegal.corpus.page.MAX_MEASURED", 5)
    cli("inspect", corpus.root, "--out", "report.html", "--pictures", 2)
    page = Path("report.html").read_text(encoding="utf-8")
    assert len(sheets(page)) == 2
    assert f"Listed without a picture: {len(corpus.index) - 2}." in page
    assert f"The least doubtful {len(corpus.index) - 5} were judged" in page
    for row in corpus.index.to_pylist():
        assert f"{row['video']}, {row['start']:.1f} to {row['end']:.1f} s" in page


def test_speakers_without_names_are_not_counted_as_none(cli, manifest, tmp_path):
    rows = [row | {"speaker": ""} for row in read_manifest(manifest)[:2]]
    ingest(write_manifest(tmp_path / "list.csv", rows), tmp_path / "corpus")
    assert cli("inspect", "corpus").out.count("not named") == 4
    assert inspected(cli).count("<td>not named") == 4
    summary = json.loads(cli("inspect", "corpus", "--json").out)
    assert {totals["speakers"] for totals in summary["splits"].values()} == {None}
    assert summary["splits"]["all"]["tracks_without_speaker"] == len(summary["tracks"])
    assert summary["straddling_speakers"] is None
