"""The real yt-dlp, against a server on this machine."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.videos import Downloader
from jegal.media.audio import read_audio
from jegal.media.video import read_frames
from tests.benchmark_lists import mirror_of, write_lists
from tests.media.recordings import Sound, beep, beep_frame, flash, flash_frame, write

pytestmark = pytest.mark.slow

PICTURES = flash(np.arange(300) / 30, 5)
SOUNDS = [Sound([(0, beep(10, 5, 44_100))], 44_100, codec="aac")]
DASH = """<?xml version="1.0"?>
<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="static" mediaPresentationDuration="PT10S"><Period>
<AdaptationSet mimeType="video/mp4"><Representation id="v" codecs="avc1.64000a" bandwidth="9"
 width="64" height="48"><BaseURL>picture.mp4</BaseURL></Representation></AdaptationSet>
<AdaptationSet mimeType="audio/mp4"><Representation id="a" codecs="mp4a.40.2" bandwidth="9">
<BaseURL>sound.m4a</BaseURL></Representation></AdaptationSet></Period></MPD>"""


@pytest.fixture
def host(tmp_path):
    (folder := tmp_path / "host").mkdir()
    write(folder / "-one.mp4", PICTURES, SOUNDS, rate=30)
    with mirror_of(folder) as server:
        server.folder = folder
        yield server


@pytest.fixture
def fetch(cli, host):
    def run(*lists, mirror="", **options):
        address = host.url + mirror
        return cli(
            "fetch-benchmark", *lists, "--videos=clips", "--mirror", address, "--json", **options
        )

    return run


def check_clip(name, moment):
    frames = list(read_frames(Path("clips", name)))
    assert (len(frames), flash_frame(frames)) == (75, moment)
    assert beep_frame(read_audio(Path("clips", name))) == pytest.approx(moment, abs=0.25)


def test_clips_are_cut_exactly_failures_are_listed_and_a_rerun_resumes(fetch, host):
    clips = [("-one", 3), ("-one", 4.2), ("-one", 9.6), ("gone", 0), ("cut", 3)]
    lists = write_lists(host.folder, clips)
    (host.folder / "cut.mp4").write_bytes((host.folder / "-one.mp4").read_bytes())
    host.cut.add("cut.mp4")
    done = json.loads(fetch(f"{host.url}/asd.csv", lists["gestured"]).out)
    assert Path("clips/asd.csv").read_bytes() == lists["asd"].read_bytes()
    check_clip("-one_3.000000-6.000000.mp4", 50)
    check_clip("-one_4.200000-7.200000.mp4", 20)
    late, gone, cut = done["failed"]
    assert (done["downloaded"], len(list(Path("clips").glob("*.mp4")))) == (2, 2)
    assert late["reason"] == "the video ends before 12.6 s"
    assert "404" in gone["reason"]
    assert f"{cut['clip']}: {cut['reason']}\n" in Path("clips/failures.txt").read_text()

    host.cut.clear()
    host.requests.clear()
    again = json.loads(fetch("clips/asd.csv").out)
    assert (again["downloaded"], again["skipped"], len(again["failed"])) == (1, 2, 2)
    check_clip("cut_3.000000-6.000000.mp4", 50)
    resumed_at = max(start for name, start in host.requests if name == "cut.mp4")
    assert resumed_at > (host.folder / "cut.mp4").stat().st_size / 3
    assert not [path for path in Path("clips/.partial").rglob("*") if path.is_file()]


def test_picture_and_sound_that_come_apart_are_joined_and_fetched_once(fetch, host):
    write(host.folder / "picture.mp4", PICTURES, rate=30)
    write(host.folder / "sound.m4a", sounds=SOUNDS)
    (host.folder / "apart.mpd").write_text(DASH)
    listed = write_lists(host.folder, [("apart", 3), ("apart", 4)])["ret"]
    for _ in range(2):
        fetch(listed, mirror="/{id}.mpd")
    check_clip("apart_4.000000-7.000000.mp4", 25)
    assert host.requests.count(("picture.mp4", 0)) == 1


def test_what_cannot_be_fetched_is_one_line(fetch, host, monkeypatch):
    listed = write_lists(host.folder, [("gone", 0)])["ret"]
    (host.folder / "page.csv").write_text("<html>Please sign in</html>")
    assert "no clip could be downloaded" in fetch(listed, status=2).err
    assert "HTTP 404" in fetch(f"{host.url}/absent.csv", status=2).err
    assert "not a whole benchmark list" in fetch(f"{host.url}/page.csv", status=2).err
    assert not list(Path("clips").glob("*.csv"))
    monkeypatch.setitem(sys.modules, "yt_dlp", None)
    assert "jegal[download]" in fetch(listed, status=2).err


def test_a_list_does_not_replace_another_of_its_name(fetch, host):
    for video in ("a", "b"):
        (host.folder / video).mkdir()
        write_lists(host.folder / video, [("-one", 3), (video, 0)])
    first, second = (f"{host.url}/{video}/ret.csv" for video in "ab")
    assert "ret.csv is another list" in fetch(first, second, status=2).err
    assert Path("clips/ret.csv").read_bytes() == (host.folder / "a/ret.csv").read_bytes()
    assert json.loads(fetch(first).out)["downloaded"] == 1


def test_a_mirrors_password_and_token_are_not_written_down(cli, host):
    listed = write_lists(host.folder, [("page", 0)])["ret"]
    (host.folder / "page.html").write_text("<html>Please sign in</html>")
    mirror = host.url.replace("//", "//me:a-secret@") + "/{id}.html?token=a-secret"
    said = cli("fetch-benchmark", listed, "--videos=clips", "--mirror", mirror, status=2).err
    for text in (said, Path("clips/failures.txt").read_text()):
        assert (f"{host.url}/page.html" in text, "a-secret" in text) == (True, False)


def test_a_full_disk_is_not_put_down_to_each_video(fetch, host, monkeypatch):
    def as_on_a_full_disk(*_):
        raise JegalError("unable to write data: [Errno 28] No space left on device")

    monkeypatch.setattr(Downloader, "download", as_on_a_full_disk)
    listed = write_lists(host.folder, [("-one", 3), ("next", 0)])["ret"]
    said = fetch(listed, status=3).err
    assert said == f"jegal: cannot write {Path('clips').absolute()}: the disk is full\n"
