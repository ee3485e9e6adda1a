"""Many sources in each file: what is read back, what a rerun repairs, and format 1."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import jegal
from jegal.corpus import stages
from jegal.corpus.clips import Clip
from jegal.corpus.feature_files import FeatureFiles
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError
from jegal.jobs import preprocess_stages
from jegal.jobs.features import _ensure
from jegal.jobs.preprocess import preprocess
from jegal.media.audio import write_wav
from jegal.settings import PreprocessSettings
from jegal.storage import Location, downloads
from jegal.transcripts.word import Word
from jegal.workspace import copy_folder
from tests.folder_buckets import folders_as_buckets
from tests.formats.make import HERE as FORMATS
from tests.formats.make import read_corpus
from tests.small import ingest, write_manifest


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, tmp_path):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    monkeypatch.setattr(preprocess_stages, "_fewest_groups", lambda: 2)
    monkeypatch.chdir(tmp_path)


def record(name, frames=60, shape=(4,), sound=True):
    """Seeded by its name. Returns its motion and its sound."""
    (file := Path(f"{name}.npy")).parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(file.stem.encode()))
    np.save(file, motion := rng.normal(size=(frames, *shape)).astype(np.float32))
    words = [{"word": f"w{n}", "start": n, "end": n + 0.5} for n in range(frames // 25)]
    file.with_suffix(".json").write_text(json.dumps({"words": words}))
    audio = rng.integers(-999, 999, 640 * frames).astype(np.int16) if sound else None
    if sound:
        write_wav(file.with_suffix(".wav"), audio)
    return motion, audio


def talks(count=12):
    return {f"{n:02}.npy": record(f"talks/{n:02}", 50 + n, sound=n % 3 > 0) for n in range(count)}


def files(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*.parquet")}


def test_any_stretch_of_any_track_is_read_as_it_was_given():
    given = talks() | {"long.npy": record("talks/long", 4000)}
    given["wide.npy"] = record("talks/wide", 700, (1024,))  # more than one page by default
    corpus, rng = ingest("talks", "corpus"), np.random.default_rng(0)
    assert len(files("corpus/tracks")) <= 4
    reader = TrackReader(corpus.root)
    assert {track.video for track in corpus.tracks()} == given.keys()
    for track in corpus.tracks():
        first, stop = sorted(rng.choice(track.frames + 1, 2, replace=False).tolist())
        motion, audio = reader.motion_and_audio(track, range(first, stop))
        frames, samples = given[track.video]
        np.testing.assert_array_equal(motion, frames[track.first + first : track.first + stop])
        if samples is None:
            assert audio is None
        else:
            heard = samples.reshape(-1, 640)[track.first + first : track.first + stop]
            np.testing.assert_array_equal(audio, heard.ravel())


@pytest.mark.parametrize("frames", [range(-1, 5), range(45, 51)])
def test_no_range_reaches_into_a_neighbouring_track(frames):
    talks(2)
    corpus = ingest("talks", "corpus")
    with pytest.raises(IndexError, match="outside a track of 50"):
        TrackReader(corpus.root).motion_and_audio(corpus.tracks()[0], frames)


def test_duckdb_reads_it():
    given = talks()
    ingest("talks", "corpus")
    query = """SELECT i.video, t.motion FROM 'corpus/index.parquet' i
               JOIN 'corpus/tracks/*.parquet' t USING (source, row)"""
    found = duckdb.connect().sql(query).fetchall()
    assert dict(found) == {name: motion.ravel().tolist() for name, (motion, _) in given.items()}


def test_adding_a_source_changes_no_stored_file():
    talks()
    ingest("talks", "corpus")
    before = files("corpus/tracks") | files("corpus/catalogue")
    record("talks/new")
    assert len(ingest("talks", "corpus").index) == 13
    after = files("corpus/tracks") | files("corpus/catalogue")
    assert before.items() <= after.items()
    assert len(after) == len(before) + 2


def test_a_lost_catalogue_is_made_again_and_a_source_stored_twice_counts_once():
    talks()
    before = ingest("talks", "corpus").index
    shutil.rmtree("corpus/catalogue")
    shutil.copyfile(min(files("corpus/tracks")), "corpus/tracks/again.parquet")
    assert preprocess("talks", Location.of("corpus"), PreprocessSettings()).processed == 0
    assert Corpus("corpus").index == before
    assert len(files("corpus/catalogue")) == len(files("corpus/tracks"))


def test_a_source_whose_file_of_tracks_was_deleted_says_so_until_it_is_stored_again():
    record("first/a"), record("second/b")
    ingest("first", "corpus")
    shutil.rmtree("corpus/tracks")
    reasons = ingest("second", "corpus").source_column("reason").to_pylist()
    assert reasons == ["its tracks are missing from the corpus: preprocess it again", None]
    assert ingest("first", "corpus").source_column("reason").to_pylist() == [None, None]


def test_sources_of_a_stopped_run_are_known_without_reading_them(monkeypatch):
    talks()
    ingest("talks", "corpus")
    Path("corpus/sources.parquet").unlink()
    monkeypatch.setattr("jegal.corpus.listing.fingerprint", stop)
    assert preprocess("talks", Location.of("corpus"), PreprocessSettings()).skipped == 12


def test_a_mistake_in_the_listing_leaves_no_corpus():
    record("a")
    Path("list.csv").write_text("features,start\na.npy,0\na.npy,soon\n")
    with pytest.raises(JegalError, match="soon"):
        ingest("list.csv", "corpus")
    assert not Path("corpus").exists()


def test_a_row_that_is_listed_twice_is_processed_once():
    record("a")
    listing = write_manifest(Path("list.csv"), [{"features": "a.npy"}] * 2)
    result = preprocess(str(listing), Location.of("corpus"), PreprocessSettings())
    assert result.processed == 1
    assert pq.read_table("corpus/tracks").num_rows == 1


def test_an_unforeseen_error_costs_its_own_source_alone(monkeypatch):
    talks()
    probe = stages.probe_for_corpus
    monkeypatch.setattr(
        stages,
        "probe_for_corpus",
        lambda s, *more: 1 / 0 if s.name == "03.npy" else probe(s, *more),
    )
    result = preprocess("talks", Location.of("corpus"), PreprocessSettings())
    assert (result.processed, [row["video"] for row in result.rejected]) == (11, ["03.npy"])
    assert len(files("corpus/tracks")) == 2


@pytest.mark.slow
def test_a_crash_costs_its_own_source_alone(monkeypatch):
    talks(4)
    monkeypatch.setenv("JEGAL_EXECUTOR", "cores")
    monkeypatch.setattr(preprocess_stages, "_stage", stage_that_dies)
    result = preprocess("talks", Location.of("corpus"), PreprocessSettings())
    assert [row["video"] for row in result.rejected] == ["01.npy"]
    assert len(Corpus("corpus").index) == 3


def stage_that_dies(name, root, settings):
    probe = stages.probe_for_corpus
    stages.probe_for_corpus = lambda s, *more: (
        os._exit(1) if s.name == "01.npy" else probe(s, *more)
    )
    return getattr(stages.Stages(root, settings), name)


def test_a_stopped_run_checks_nothing_twice(monkeypatch):
    record("talks/long", 4000)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages.Stages, "join", stop)
        ingest("talks", "corpus")
    for stage in ("check", "find_tracks"):
        monkeypatch.setattr(stages.Stages, stage, stop)
    assert sum(track.frames for track in ingest("talks", "corpus").tracks()) == 4000
    assert not Path("corpus/staging").exists()


def test_a_misspelt_recogniser_can_be_corrected_beside_sources_that_need_none(monkeypatch):
    talks(3)
    Path("talks/01.json").unlink()
    monkeypatch.setattr(preprocess_stages, "fetch_speech_models", lambda *_, **__: stop())
    for name in ("openai/wisper", "openai/whisper-tiny"):
        with pytest.raises(KeyboardInterrupt):
            ingest("talks", "corpus", PreprocessSettings(asr=name))
    assert pq.read_table("corpus/tracks").num_rows == 2
    with pytest.raises(JegalError, match="other settings"):
        ingest("talks", "corpus", PreprocessSettings(asr="openai/whisper-tiny", min_activity=0))


def stop(*_):
    raise KeyboardInterrupt


def loudness():
    return lambda sound: sound and np.frombuffer(sound, "<i2").reshape(-1, 640)[:, :3]


def assert_has_loudness(corpus, split="all"):
    reader = TrackReader(corpus.root)
    for track in corpus.tracks(split):
        audio = reader.track(track).audio
        found = reader.features(track, range(5, 9), "loud")
        np.testing.assert_array_equal(
            found, None if audio is None else audio.reshape(-1, 640)[5:9, :3]
        )


def test_features_are_computed_for_one_split_and_then_for_the_rest():
    talks()
    corpus = ingest("talks", "corpus")
    _ensure(corpus, "test", "loud", "audio", loudness)
    encoded = FeatureFiles(corpus.root, "loud").has(corpus.tracks().addresses)
    assert encoded.tolist() == [split == "test" for split in corpus.index["split"].to_pylist()]
    before = files("corpus/features")
    _ensure(corpus, "all", "loud", "audio", loudness)
    assert before.items() < files("corpus/features").items()
    assert_has_loudness(corpus)


@pytest.fixture
def old():
    return Corpus(shutil.copytree(FORMATS / "corpus-1", "old"))


@pytest.mark.parametrize("width", [None, 3])
def test_features_of_format_1_are_read(old, width):
    track = old.tracks()[0]
    values = np.random.default_rng(0).normal(size=(track.frames, width or 1024)).astype("<f2")
    columns = {"features": [values.tobytes()]} | ({"width": [width]} if width else {})
    Path("old/features/rgb").mkdir(parents=True)
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table(columns), f"old/features/rgb/{track.source}.parquet", **plain)
    np.testing.assert_array_equal(TrackReader(old.root).track(track, "rgb").visual, values)


def test_format_1_stays_format_1_when_it_is_added_to(old):
    record("talks/a", shape=(8,)), record("talks/b", shape=(8,))
    corpus = ingest("talks", "old", old.settings)
    keys = set(corpus.index["source"].to_pylist())
    assert (corpus.format_version, len(keys)) == (1, 4)
    assert {file.stem for file in files("old/tracks")} == keys
    assert {path.name for path in Path("old").iterdir() if path.is_dir()} == {"tracks"}
    Path("talks/b.npy").rename("b.npy")
    assert (len(ingest("talks", "old", old.settings).index), len(files("old/unlisted"))) == (3, 1)
    Path("b.npy").rename("talks/b.npy")
    assert preprocess("talks", old.root, old.settings).processed == 0
    assert {file.stem for file in files("old/tracks")} == keys


def test_format_1_can_be_read_after_a_run_that_unlists_a_source_is_stopped(old, monkeypatch):
    record("talks/a", shape=(8,)), record("talks/b", shape=(8,))
    ingest("talks", "old", old.settings)
    before = read_corpus("old")
    Path("talks/b.npy").unlink()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pq, "ParquetWriter", lambda *_, **__: stop())
        ingest("talks", "old", old.settings)
    assert read_corpus("old") == before


def test_an_unfinished_corpus_of_format_1_keeps_what_it_had_stored(old):
    record("talks/a", shape=(8,))
    ingest("talks", "old", old.settings)
    for table in ("index", "sources"):
        Path(f"old/{table}.parquet").unlink()
    record("talks/b", 4000, shape=(8,))
    result = preprocess("talks", old.root, old.settings)
    assert (result.processed, result.skipped, Corpus("old").format_version) == (1, 1, 1)
    assert (
        sum(len(data.visual) for data in map(TrackReader(old.root).track, Corpus("old").tracks()))
        == 4060
    )


def test_converting_does_not_repair_the_original():
    talks(4)
    ingest("talks", "corpus")
    shutil.rmtree("corpus/catalogue")
    jegal.convert("corpus", "copy")
    assert not Path("corpus/catalogue").exists()
    assert read_corpus("copy") == read_corpus("corpus")


def test_a_corpus_without_tracks_is_converted():
    Path("list.csv").write_text("features\nmissing.npy\n")
    assert preprocess("list.csv", Location.of("corpus"), PreprocessSettings()).rejected
    jegal.convert("corpus", "copy")
    assert (len(Corpus("copy").tracks()), Corpus("copy").sources()) == (
        0,
        Corpus("corpus").sources(),
    )


def test_converting_copies_all_of_it_and_leaves_the_original(old, cli):
    _ensure(old, "all", "loud", "audio", loudness)
    before = files("old")
    for _ in range(2):
        assert json.loads(cli("convert", "old", "--out", "new", "--json").out)["tracks"] == 2
    assert files("old") == before
    assert (Corpus("new").format_version, len(files("new/tracks"))) == (2, 1)
    assert read_corpus("new") == read_corpus("old")
    assert Corpus("new").index == old.index
    assert_has_loudness(Corpus("new"))


def test_converting_drops_unlisted_sources_and_overwrites_no_corpus(old):
    talks(4)
    ingest("talks", "corpus")
    Path("talks/00.npy").unlink()
    jegal.convert(ingest("talks", "corpus"), "copy")
    assert (pq.read_table("corpus/tracks").num_rows, pq.read_table("copy/tracks").num_rows) == (
        4,
        3,
    )
    record("talks/new")
    assert preprocess("talks", Location.of("copy"), PreprocessSettings()).processed == 1
    for target in ("corpus", "copy", "old"):
        with pytest.raises(JegalError, match="already holds a corpus"):
            jegal.convert("corpus", target)


def test_a_short_transcript_in_a_bucket_is_fetched_once_and_gives_the_same_corpus(monkeypatch):
    def hear_all(_, utterances):
        return [([Word(c.text, 0.2, 0.6) for c in each.cues], "en") for each in utterances]

    def counting(self, path, before_body=None):
        fetched[path] += 1
        download(self, path, before_body)

    record("bucket/talks/timed", 4000), record("bucket/talks/untimed")
    words = [{"word": "héllo", "start": n, "end": n + 0.5} for n in range(0, 160, 10)]
    Path("bucket/talks/timed.json").write_text(json.dumps({"words": words, "language": "fr"}))
    Path("bucket/talks/untimed.json").unlink()
    Path("bucket/talks/untimed.txt").write_text("hello")
    fetched, download = Counter(), downloads.Download.__init__
    monkeypatch.setattr(downloads.Download, "__init__", counting)
    monkeypatch.setattr(downloads, "_RECENT_FILES", 1)  # as when another worker takes each stage
    monkeypatch.setattr("jegal.speech.transcriber.Transcriber.hear_all", hear_all)
    folders_as_buckets(monkeypatch, Path.cwd())
    index = ingest("s3://bucket/talks", "remote").index
    assert (fetched["bucket/talks/timed.json"], fetched["bucket/talks/untimed.txt"]) == (1, 1)
    assert set(index["video"].to_pylist()) == {"timed.npy", "untimed.npy"}
    assert index == ingest("bucket/talks", "local").index


@pytest.mark.slow
def test_on_s3_a_source_costs_a_request_for_each_file_and_a_clip_costs_one(s3, proxy):
    talks(60)
    copy_folder(Location.of("talks"), s3 / "talks")
    proxy.reset()
    preprocess(str(s3 / "talks"), s3 / "corpus", PreprocessSettings())
    assert proxy.counts().methods["GET"] < len(list(Path("talks").iterdir())) + 30

    corpus = Corpus(s3 / "corpus")
    clips = [Clip(track, 3, 40, slice(0, 1)) for track in corpus.tracks()]
    read = SampleReader(corpus.root, None)
    proxy.reset()
    samples = read(clips)
    assert proxy.counts().requests == len(clips)
    np.testing.assert_array_equal(samples[7].visual, np.load("talks/07.npy")[3:40])
