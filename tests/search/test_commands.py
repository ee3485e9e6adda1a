"""`jegal index` and `jegal search`, on synthetic speakers and on real clips."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jegal import add_to_index, open_index
from jegal.keypoints import skeleton
from jegal.media.audio import write_wav
from jegal.recordings.synthetic import GESTURED, monologue, new_speaker
from jegal.transcripts.reading import read_words
from tests.small import read_manifest, write_manifest


def write_talk(file, talk, keypoints=None):
    np.save(file, talk.keypoints if keypoints is None else keypoints)
    write_wav(file.with_suffix(".wav"), talk.audio)
    words = [{"word": w.text, "start": w.start, "end": w.end} for w in talk.words]
    file.with_suffix(".json").write_text(json.dumps({"segments": [{"words": words}]}))
    return file


@pytest.fixture(scope="module")
def indexed(model_folder, manifest, tmp_path_factory):
    """Two recordings, of which the second is a part, and the index of both."""
    folder, rows = tmp_path_factory.mktemp("search"), read_manifest(manifest)
    rows = [rows[0] | {"language": "English"}, rows[4] | {"language": "de", "start": 10, "end": 20}]
    for count in (1, 2):  # one new recording at a time needs no Ray
        listing = write_manifest(folder / "list.csv", rows[:count])
        done = add_to_index(
            model_folder, listing, folder / "index", threshold=0, precision="float32"
        )
        assert (done.indexed, done.skipped) == (1, count - 1)
    return folder / "index", rows


def test_a_gesture_clip_finds_itself_with_its_words_and_keypoints(cli, model_folder, indexed):
    index, rows = indexed
    search = ("search", model_folder, index)
    everything = json.loads(cli(*search, "big", "--top", 99, "--language", "German", "--json").out)
    clips = sorted(everything["hits"], key=lambda hit: hit["start"])
    assert [10, *(clip["end"] for clip in clips)] == [*(clip["start"] for clip in clips), 20]
    assert all(clip["start"] <= clip["stroke"] < clip["end"] for clip in clips)
    spoken = [w.text for w in read_words(rows[1]["transcript"]) if 10 <= (w.start + w.end) / 2 < 20]
    assert " ".join(clip["text"] for clip in clips).split() == spoken
    clip, file = clips[1], rows[1]["keypoints"]
    query = ("--video", file, "--start", clip["start"], "--end", clip["end"])
    best = json.loads(cli(*search, *query, "--keypoints", "hits.npz", "--json").out)["hits"][0]
    assert best | {"score": 0} == clip | {"score": 0, "path": file, "speaker": rows[1]["speaker"]}
    with np.load("hits.npz") as arrays:
        frames = slice(round(25 * clip["start"]), round(25 * clip["end"]))
        np.testing.assert_array_equal(arrays["1"], np.load(file)[frames])


def test_speech_finds_words_and_filters_narrow_them(cli, model_folder, indexed):
    index, rows = indexed
    speech = {"audio": rows[0]["audio"], "start": 2, "end": 4, "find": "words"}
    filters = {"speaker": rows[0]["speaker"], "min_seconds": 0.8, "max_seconds": 1.2}
    hits = open_index(model_folder, index).search(**speech, **filters)
    assert len(hits) == 10
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    for hit in hits:
        assert (hit.speaker, hit.language, len(hit.text.split())) == (rows[0]["speaker"], "en", 1)
        assert 0.8 <= round(hit.end - hit.start, 2) <= 1.2
    options = [f"--{key.replace('_', '-')}={value}" for key, value in (speech | filters).items()]
    lines = cli("search", model_folder, index, *options).out.splitlines()
    assert [line.split()[-1] for line in lines] == [hit.text for hit in hits]


def test_a_copy_of_the_model_is_taken_and_other_weights_are_refused(cli, model_folder, indexed):
    index, rows = indexed
    shutil.copytree(model_folder, "copy")
    assert cli("search", "copy", index, "big").out
    weights = load_file("copy/weights.safetensors")
    weights["gesture_output.bias"] += 1e-3
    save_file(weights, "copy/weights.safetensors")
    for command in (("search", index, "big"), ("index", rows[0]["keypoints"], "--out", index)):
        assert "another model" in cli(command[0], "copy", *command[1:], status=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "give a sentence"),
        (("?",), "no words"),
        (("big", "--video", "a.mp4"), "give one query"),
        (("--audio", "a.wav"), "does not exist"),
        (("--video", "a.mp4", "--start", "3", "--end", "2"), "in that order"),
        (("big", "--top", "0"), "at least one hit"),
        (("big", "--min-seconds", "3", "--max-seconds", "2"), "no duration"),
        (("big", "--language", "fr"), "it has de, en"),
    ],
)
def test_a_bad_query_is_named(cli, model_folder, indexed, arguments, cause):
    assert cause in cli("search", model_folder, indexed[0], *arguments, status=2).err


def test_an_index_inside_the_indexed_folder_does_not_index_itself(model_folder, tmp_path):
    np.save(tmp_path / "a.npy", np.full((50, 75, 3), [300, 200, 1]))
    assert add_to_index(model_folder, tmp_path, tmp_path / "index").indexed == 1
    again = add_to_index(model_folder, tmp_path, tmp_path / "index")
    assert (again.indexed, again.skipped, again.rejected) == (0, 1, [])


@pytest.mark.parametrize("columns", [{"text": "big idea"}, {"tier": "words"}, {"end": 1}])
def test_a_folder_leaves_a_recording_as_its_manifest_listed_it(model_folder, tmp_path, columns):
    (folder := tmp_path / "talks").mkdir()
    for name in "ab":
        np.save(folder / f"{name}.npy", np.full((50, 75, 3), [300, 200, 1]))
    listing = write_manifest(tmp_path / "list.csv", [{"keypoints": "talks/a.npy"} | columns])

    def hits_after(source):
        add_to_index(model_folder, source, tmp_path / "index")
        hits = open_index(model_folder, tmp_path / "index").search("big")
        return {(hit.video, hit.end, hit.text) for hit in hits}

    expected = hits_after(listing) | {("b.npy", 2, "")}
    assert hits_after(folder) == expected
    listing.unlink()
    assert hits_after(folder) == expected


def test_an_interruption_keeps_the_recordings_that_were_finished(cli, model_folder, monkeypatch):
    from jegal.jobs import index

    def then_interrupted(*arguments, results=index.execute):
        yield from results(*arguments)
        raise KeyboardInterrupt

    np.save("a.npy", np.full((50, 75, 3), [300, 200, 1]))
    monkeypatch.setattr(index, "execute", then_interrupted)
    cli("index", model_folder, "a.npy", "--out", "index", status=130)
    assert "a.npy" in cli("search", model_folder, "index", "big").out


def test_everyone_in_view_is_indexed_over_a_long_recording(model_folder, tmp_path):
    rng = np.random.default_rng(0)
    people = np.stack([monologue(new_speaker(rng), rng, 3200).keypoints for _ in range(2)], 1)
    people[:2900, 1] = 0
    np.save(tmp_path / "two.npy", people)
    add_to_index(model_folder, tmp_path / "two.npy", tmp_path / "index")
    index = open_index(model_folder, tmp_path / "index")
    seconds = {"person 1": 0, "person 2": 0}
    for hit in index.search("big", top=999):
        seconds[hit.person] += hit.end - hit.start
        own = people[round(25 * hit.start) : round(25 * hit.end), int(hit.person[-1]) - 1]
        np.testing.assert_array_equal(index.keypoints(hit), own)
    assert seconds == pytest.approx({"person 1": 128, "person 2": 12})


@pytest.mark.slow
def test_a_corpus_and_its_manifest_give_the_same_clips_once(
    model_folder, corpus, manifest, tmp_path, monkeypatch
):
    monkeypatch.setenv("JEGAL_EXECUTOR", "ray")
    rows = [*read_manifest(manifest)[:2], {"keypoints": "absent.npy"}]
    whole = add_to_index(model_folder, corpus.root.path, tmp_path / "index")
    again = add_to_index(model_folder, corpus.root.path, tmp_path / "index")
    assert (whole.indexed, again.indexed, again.skipped) == (len(corpus.index), 0, whole.indexed)
    assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ  # which forbids a second node
    index = open_index(model_folder, tmp_path / "index")
    before = index.search("big", top=999)
    assert (len(before), len({hit.speaker for hit in before})) == (whole.clips, 3)
    part = add_to_index(
        model_folder, write_manifest(tmp_path / "m.csv", rows[1:]), tmp_path / "index"
    )
    assert (part.indexed, [row["video"] for row in part.rejected]) == (1, ["absent.npy"])
    hit_times = [
        sorted((h.path, h.start) for h in hits) for hits in (before, index.search("big", top=999))
    ]
    assert hit_times[0] == hit_times[1]


@pytest.mark.slow
def test_the_demo_model_finds_a_word_s_planted_gestures(demo_model, tmp_path):
    rng = np.random.default_rng(11)
    talk = monologue(new_speaker(rng), rng, 9000)
    add_to_index(demo_model, write_talk(tmp_path / "talk.npy", talk), tmp_path / "index")
    index, right = open_index(demo_model, tmp_path / "index"), []
    for word in GESTURED:
        planted = [g for g in talk.gestures if talk.words[g.word].text == word]
        for hit in index.search(word, find="words", top=3):
            right.append(any(g.first <= 25 * hit.stroke < g.stop for g in planted))
    assert np.mean(right) > 0.6  # chance is 1 in 24


@pytest.mark.slow
def test_a_real_clip_is_indexed_and_found_without_ray_or_mlflow(model_folder, shared, tmp_path):
    video = shared / "data/videos/gestured_bye.mp4"
    script = """
import sys
from jegal.cli import main
model, video, index = sys.argv[1:]
assert not main(["index", model, video, "--out", index, "--no-words"])
assert not main(["search", model, index, "--video", video, "--json", "--keypoints", "hits.npz"])
assert not {"ray", "mlflow", "transformers"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, model_folder, video, tmp_path / "index"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    best = json.loads(done.stdout)["hits"][0]
    assert best["path"] == str(video)
    with np.load(tmp_path / "hits.npz") as arrays:
        assert len(arrays["1"]) == round(25 * (best["end"] - best["start"]))
        assert arrays["1"][:, skeleton.SHOULDERS, 2].min() > skeleton.VISIBLE
