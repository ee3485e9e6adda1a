import json
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow.parquet as pq
import pytest

import jegal
from jegal.inference.model import JegalModel
from jegal.inference.synchrony import open_synchrony
from jegal.inference.windows import frame_windows, over_frame_windows, word_windows
from jegal.media.audio import read_audio
from jegal.recordings.sources import one_source
from jegal.registry.pyfunc import Embedder
from tests.folder_buckets import folders_as_buckets
from tests.media.recordings import write


@pytest.fixture(scope="module")
def model(model_folder):
    return jegal.load(model_folder, precision="float32")


@pytest.fixture(scope="module")
def files(manifest):
    stem = manifest.parent / "synthetic-00-0"
    return {
        "video": stem.with_suffix(".npy"),
        "audio": stem.with_suffix(".wav"),
        "words": stem.with_suffix(".json"),
    }


def test_all_seven_combinations(model, files):
    count, contents = len(jegal.read_words(files["words"])), {}
    for chosen in list(product([True, False], repeat=3))[:-1]:
        use = [name for name, on in zip(("video", "audio", "text"), chosen, strict=True) if on]
        result = model.embed(**files, use=use)
        assert (result.gesture is not None, result.content is not None) == (
            chosen[0],
            any(chosen[1:]),
        )
        for vectors, rows in ((result.gesture, 700), (result.content, count)):
            if vectors is not None:
                np.testing.assert_allclose(
                    np.linalg.norm(vectors, axis=1), np.ones(rows), atol=1e-5
                )
        if result.content is not None:
            np.testing.assert_array_equal(
                contents.setdefault(chosen[1:], result.content), result.content
            )
    assert len({vectors.tobytes() for vectors in contents.values()}) == 3


def test_a_sentence_of_any_length_needs_no_times(model):
    assert [word.text for word in model.embed(text="A big, round one!").words] == [
        "A",
        "big,",
        "round",
        "one!",
    ]
    np.testing.assert_array_equal(
        model.embed(text="BIG one!").content, model.embed(text="big one").content
    )
    long = model.embed(text="lift it up " * 400).content
    assert long.shape == (1200, 32)
    assert (np.abs(long[-1] - long[-2]) > 1e-3).any()


def test_windows_do_not_change_what_the_sound_alone_gives(model, files):
    words, sound = jegal.read_words(files["words"]), read_audio(files["audio"])
    whole = model.embed(audio=sound, words=words, use=["audio"]).content
    backwards = model.embed(audio=sound / 32768, words=words[:39:-1], use=["audio"]).content
    np.testing.assert_allclose(backwards[::-1], whole[40:], atol=2e-5)


@pytest.mark.parametrize("seed", range(20))
def test_every_frame_and_word_is_kept_once_with_context_around_it(seed):
    rng = np.random.default_rng(seed)
    frames = np.arange(rng.integers(1, 400)) + rng.integers(100)
    track = range(frames[0], frames[-1] + 1)

    def with_context(window):
        assert len(window) <= 50
        return np.stack([window, window - window[0], window[-1] - window], axis=1)

    def embed(track, wanted):
        def read(seen):
            return np.array_split(np.array(seen), rng.integers(1, 9))

        return over_frame_windows(read, with_context, frame_windows(track, wanted, 50))

    kept, before, after = (whole := embed(track, track)).T
    np.testing.assert_array_equal(kept, frames)
    assert (before >= np.minimum(10, frames - frames[0])).all()
    assert (after >= np.minimum(10, frames[-1] - frames)).all()
    # A part needs only a window's length of the track on each side.
    first, stop = np.sort(rng.integers(len(track), size=2)) + np.array([0, 1])
    part = embed(track[max(0, first - 51) : stop + 51], track[first:stop])
    np.testing.assert_array_equal(part, whole[first:stop])

    starts = rng.integers(0, rng.integers(1, 80), 300).cumsum()
    spans = np.stack([starts, starts + rng.integers(1, 20, 300)], axis=1)
    windows = [(np.arange(300)[window], middle) for window, middle in word_windows(spans, 250, 80)]
    assert np.concatenate([words[middle] for words, middle in windows]).tolist() == list(range(300))
    assert max(len(words) for words, _ in windows) <= 80


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to embed"),
        ({"video": "absent.mp4"}, "does not exist"),
        ({"video": np.zeros((9, 5))}, r"shape \[5\], but this model reads keypoints"),
        ({"video": np.zeros((9, 75, 3))}, "no person"),
        ({"video": "."}, "is a folder"),
        ({"words": [{"word": "big", "start": 0, "end": 1}]}, "each item a jegal.Word"),
        ({"words": [("big", None, None)]}, "needs a start and an end"),
        ({"text": "?!"}, "no words"),
        ({"words": ["big", "one"]}, "use `text`"),
        (
            {"audio": np.zeros(16000, np.int16), "words": [("late", 500, 900)]},
            "the sound ends at 1.0 s",
        ),
        ({"audio": np.zeros((2, 16000)), "words": [("big", 0, 1)]}, "mono"),
    ],
)
def test_a_mistake_is_named(model, arguments, message):
    with pytest.raises(jegal.JegalError, match=message):
        model.embed(**arguments)


def test_a_start_past_the_end_is_called_that(model_folder, files, tmp_path):
    model = JegalModel(model_folder)
    film = write(tmp_path / "a.mp4", [(n / 25, np.zeros((32, 32, 3), np.uint8)) for n in range(5)])
    for file in (files["video"], film):
        with pytest.raises(jegal.JegalError, match=f"start, 99 s, is past the end of {file.name}"):
            model.embed_source(replace(one_source(file), start=99), ["video"])
    with pytest.raises(jegal.JegalError, match="less than a frame"):
        model.embed_source(replace(one_source(files["video"]), start=1, end=1.01), ["video"])


def test_keypoints_of_nobody_are_not_visible(model, files):
    keypoints = np.load(files["video"])
    keypoints[:3], keypoints[190:420] = 0, np.nan
    result = model.embed(keypoints)
    assert np.flatnonzero(~result.visible).tolist() == [0, 1, 2, *range(190, 420)]
    assert len(result.gesture) == len(keypoints)


def test_words_can_be_any_iterable_and_one_row_for_mlflow(model, files):
    words = jegal.read_words(files["words"])[:3]
    assert model.embed(words=iter(words)).words == words
    (row,) = Embedder(model).predict({"words": words}).to_dict("records")
    assert row["words"] == [word.text for word in words]
    assert len(Embedder(model).predict({"text": np.array(["a big one", "small"])})) == 2
    with pytest.raises(jegal.JegalError, match="needs one of the columns"):
        Embedder(model).predict("talk.mp4")


def test_with_no_recogniser_nothing_is_transcribed(cli, model_folder, files, tmp_path):
    for kind in ("video", "audio"):
        shutil.copy(files[kind], tmp_path)
    command = ["embed", model_folder, "--asr", "none", "--out", "a.npz"]
    cli(*command, files["video"].name)
    with np.load("a.npz") as arrays:
        assert set(arrays) == {"gesture", "visible", "time"}
    assert "give a transcript" in cli(*command, "--audio", files["audio"], status=2).err
    assert "no video to" in cli(*command, files["audio"], "--use", "video", status=2).err


def test_an_output_is_refused_before_the_work(cli, corpus, tmp_path):
    index = corpus.root / "index.parquet"
    assert "overwrite" in cli("embed", "no-model", corpus.root, "--out", index, status=2).err
    for command in (
        ["embed", "no-model", "--out", "a.parquet"],
        ["inspect", "x", "--out", "a.html"],
    ):
        (tmp_path / command[-1]).mkdir()
        assert "is a folder" in cli(*command, status=2).err


def test_a_folder_on_s3_that_is_no_model_is_not_fetched(tmp_path, monkeypatch):
    (tmp_path / "bucket/corpus").mkdir(parents=True)
    folders_as_buckets(monkeypatch, tmp_path)
    with pytest.raises(jegal.JegalError, match="s3://bucket/corpus is not a model folder"):
        jegal.load("s3://bucket/corpus")


def test_a_lost_backbone_is_named(model_folder, tmp_path):
    described = json.loads((model_folder / "model.json").read_text())
    described["inputs"] |= {"visual": "rgb", "visual_shape": [1024]}
    (tmp_path / "model.json").write_text(json.dumps(described))
    with pytest.raises(jegal.JegalError, match=r"backbone\.safetensors is missing"):
        open_synchrony(tmp_path)


def test_the_command_writes_what_python_gives(cli, model, model_folder, files):
    wanted = model.embed(**files)
    for out in ("one.npz", "one.parquet"):
        cli("embed", model_folder, files["video"], "--out", out, "--precision", "float32")
    with np.load("one.npz") as arrays:
        np.testing.assert_array_equal(arrays["gesture"], wanted.gesture)
        np.testing.assert_array_equal(arrays["content"], wanted.content)
        assert arrays["words"].tolist() == [word.text for word in wanted.words]
    table = pq.read_table("one.parquet").to_pandas()
    np.testing.assert_array_equal(
        np.stack(table.embedding), np.vstack([wanted.gesture, wanted.content])
    )
    assert table.start[table.kind == "content"].tolist() == [word.start for word in wanted.words]
    cli("embed", model_folder, "--text", "a big one", "--out", "line.parquet")
    assert pq.read_table("line.parquet")["start"].to_pylist() == [None] * 3


@pytest.mark.slow
def test_a_real_video_is_seen_as_preprocessing_sees_it(model, shared, tmp_path):
    from jegal.corpus.track_data import TrackReader
    from tests.small import ingest

    video = shared / "data/cropped/sample2.avi"
    corpus = ingest(video, tmp_path / "corpus")
    (track,) = corpus.tracks()
    stored = TrackReader(corpus.root).track(track).visual
    result = model.embed(video=video)
    assert result.visible.all()
    np.testing.assert_array_equal(result.gesture, model.embed(video=stored).gesture)


@pytest.mark.slow
def test_frames_without_a_person_are_marked(model, shared):
    result = model.embed(video=shared / "data/videos/title_card_then_speaker.mp4")
    assert len(result.gesture) == len(result.visible) == 218
    assert not result.visible[:50].any()
    assert result.visible[75:190].all()
    with pytest.raises(jegal.JegalError, match="no person"):
        model.embed(video=shared / "data/videos/non_square_pixels.mp4")
