"""Listing very many sources: as a stream, and with no request for each."""

import pickle
import tracemalloc

import numpy as np
import pytest

from jegal.background import concurrently
from jegal.corpus.identity import identify, identify_each
from jegal.errors import JegalError, StorageError
from jegal.recordings.options import iter_with_options
from jegal.recordings.source import Source
from jegal.recordings.sources import iter_sources, list_sources, one_source, with_kind
from jegal.storage import Location
from tests.formats.test_keys import LISTINGS, write_files


@pytest.mark.parametrize("listing", LISTINGS)
def test_the_stream_offers_the_key_of_each_listed_source(tmp_path, listing):
    write_files(tmp_path)
    listed = {source.name: source for source in list_sources(str(tmp_path / listing))}
    streamed = list(identify_each(iter_sources(str(tmp_path / listing))))
    assert {source.name: with_kind(source) for _, source in streamed} == listed
    for entry, source in streamed:
        known = identify(listed[source.name])
        holds_features = source.kind_unknown and listed[source.name].features
        assert known.source == (entry.other_key if holds_features else entry.source)
        assert known[1:-1] == entry[1:-1]
        copy = pickle.loads(pickle.dumps(source))
        assert (copy, copy.candidates, identify(copy)) == (source, source.candidates, entry)


def test_a_long_listing_keeps_little_for_each_source(tmp_path):
    def peak(source):
        tracemalloc.start()
        count = sum(1 for _ in identify_each(iter_sources(str(source))))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, count])

    peaks = []
    for count in (1500, 3000):
        for number in range(count - 1500, count):
            (tmp_path / f"{number}.npy").touch()
        peaks.append(peak(tmp_path))
    more_bytes, more_sources = peaks[1] - peaks[0]
    assert more_sources == 1500 and more_bytes < 100 * more_sources


def test_options_are_filled_lazily():
    video, array = (Source(name="", **{kind: Location("/a")}) for kind in ("video", "keypoints"))
    filled = iter_with_options(iter([video, array]), {"fps": 30, "channel": 2})
    assert [(source.fps, source.channel) for source in filled] == [(None, 2), (30, 2)]
    filled = iter_with_options(iter([video]), {"fps": 30})
    assert next(filled) == video
    with pytest.raises(JegalError, match="--fps describes keypoints"):
        next(filled)


def test_a_name_that_is_not_utf8_costs_that_file_alone(tmp_path, caplog):
    (tmp_path / "a.mp4").touch()
    (tmp_path / "caf\udce9.mp4").touch()
    assert [source.name for source in list_sources(str(tmp_path))] == ["a.mp4"]
    assert "not UTF-8" in caplog.text


def upload(folder, names):
    concurrently(lambda name: (folder / name).write_bytes(b"x"), names)


@pytest.mark.slow
def test_s3_is_asked_nothing_about_each_source(s3, proxy):
    stems = [f"talks/{number % 10}/{number}" for number in range(40)]
    upload(s3, [stem + suffix for stem in stems for suffix in (".npy", ".wav", ".csv")])
    (s3 / "list.csv").write_bytes("\n".join(["keypoints", *(f"{s}.npy" for s in stems)]).encode())
    for listing in (s3 / "talks", s3 / "list.csv"):
        proxy.reset()
        found = list(identify_each(iter_sources(str(listing))))
        assert proxy.counts().requests <= 8
        assert len(found) == 40 and all(s.audio and s.transcript for _, s in found)
        for entry, source in found[:3]:  # as if each file were asked about
            unlisted = {
                k: Location(v.address) for k, v in vars(source).items() if hasattr(v, "listed")
            }
            assert identify(Source(**vars(source) | unlisted)) == entry


@pytest.mark.slow
def test_a_few_files_are_found_without_listing_a_large_folder(s3, proxy, monkeypatch):
    monkeypatch.setattr("jegal.storage.scanning._KEYS_PER_PAGE", 10)
    upload(
        s3, [*(f"{number:02}.mp4" for number in range(40)), "39.srt", "z-é.mp4", "z-e\u0301.wav"]
    )
    (s3 / "list.csv").write_bytes("video\n00.mp4\n39.mp4\nz-é.mp4\n".encode())
    first, second, third = iter_sources(str(s3 / "list.csv"))
    assert first.video.listed and second.transcript.name == "39.srt" and third.audio.listed


@pytest.mark.slow
def test_a_refused_listing_is_never_taken_for_a_lack_of_sidecars(s3, proxy, quick_retries):
    upload(s3, ["a.mp4", "a.srt"])
    (s3 / "list.csv").write_bytes(b"video\na.mp4\n")
    proxy.set(refuse_listings=True)
    for listing in (s3, s3 / "list.csv", s3 / "a.mp4"):
        with pytest.raises(StorageError, match="AccessDenied"):
            list_sources(str(listing))
    with pytest.raises(StorageError):
        one_source(str(s3 / "a.mp4"))


@pytest.mark.parametrize("path", ["a/b.mp4", "./a/b.mp4", "a//b.mp4", "c/../a/b.mp4", "a\\b.mp4"])
def test_a_manifests_path_finds_its_files_however_it_is_spelt(tmp_path, path):
    (tmp_path / "a").mkdir()
    for name in ("a/b.mp4", "a/b.srt"):
        (tmp_path / name).touch()
    (tmp_path / "list.csv").write_text(f"video\n{path}\n")
    (source,) = iter_sources(str(tmp_path / "list.csv"))
    assert source.video == Location.of(tmp_path / "a/b.mp4") and source.video.listed
    assert source.transcript.name == "b.srt"


def test_videos_whose_names_differ_only_in_case_or_unicode_form_are_all_listed(tmp_path):
    for name in ("a.MP4", "a.mp4", "e\u0301.mp4", "é.mp4"):
        (tmp_path / name).touch()
    names = sorted(path.name for path in tmp_path.iterdir())  # a Mac keeps only two
    assert [source.name for source in list_sources(str(tmp_path))] == names
