"""The whole path, on pieces of real talks. The lists' words and labels are made up."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.embedding import ClipEmbedder, ClipJob
from jegal.evaluation.benchmarks.files import ClipFiles
from jegal.evaluation.benchmarks.lists import ListedClip
from jegal.evaluation.benchmarks.videos import cut_clip
from jegal.inference.model import JegalModel
from jegal.keypoints.skeleton import SHOULDERS
from jegal.media.audio import read_audio, write_wav
from jegal.media.video import read_frames
from jegal.models.folder import BACKBONE, WEIGHTS, read_description, save_model, save_weights
from jegal.models.gestsync.rgb import GestSync
from jegal.models.jegal import Jegal
from jegal.registry.client import Registry
from jegal.storage import Location
from jegal.tracking.tracker import PersonTracker
from jegal.transcripts.word import Word
from tests.benchmark_lists import mirror_of, write_lists
from tests.media.recordings import flat, write

pytestmark = pytest.mark.slow

TALKS = [("corden_3440", 1), ("corden_3440", 3), ("oliver_173", 2), ("ellen_645", 2)]
PHRASE = (Word("we", 0, 0.2), Word("go", 0.3, 0.5))


def test_from_a_list_to_scores_on_ray_and_in_mlflow(cli, shared, model_folder, monkeypatch):
    lists = write_lists(Path(), [*TALKS, ("broken", 0), ("gone", 0)]).values()
    with mirror_of(shared / "data/talks") as host:
        cli("fetch-benchmark", *lists, "--videos=clips", f"--mirror={host.url}")
    Path("clips/broken_0.000000-3.000000.mp4").write_text("not a video")
    registry = Registry(Location.of("jegal-workspace"))
    version = registry.register(model_folder, registry.start_run("run", {}, {}), "jegal", "", {})
    weights = load_file(model_folder / WEIGHTS)
    weights |= {k: 0 * v + 1 for k, v in weights.items() if k.startswith("gesture_alignment")}
    weights |= {k: 0 * v for k, v in weights.items() if k.startswith("gesture_output")}
    save_model(Path("sees-nothing"), read_description(model_folder), weights)

    monkeypatch.setenv("JEGAL_EXECUTOR", "ray")
    options = ["--videos=clips", "--out=report.html", "--out=scores.json", "--json"]
    done = cli("evaluate", version.uri, "sees-nothing", "--benchmark", *lists, *options)
    result = json.loads(done.out)
    assert result == json.loads(Path("scores.json").read_text())
    assert (result["model"], result["coverage"]) == (version.uri, {"found": 20, "listed": 30})
    reasons = {entry["clip"].split("_")[0]: entry["reason"] for entry in result["missing"]}
    assert reasons == {"broken": "not a video or audio file", "gone": "it has no file"}
    assert not any(listed["published"] for listed in result["benchmarks"].values())

    metrics, blind = (each["metrics"] for each in result["models"])
    for task in ("retrieval_r10", "spotting", "speaker_2", "boundary_iou", "gestured_auc"):
        for name in (task, f"{task}_text", f"{task}_audio"):
            assert {name, f"{name}_chance", f"{name}_swapped", f"{name}_blind"} <= metrics.keys()
            assert result["intervals"][name][0] <= metrics[name] <= result["intervals"][name][1]
    assert "speaker_6" not in metrics  # every row lacks a negative
    assert (blind["retrieval_r1"], blind["speaker_2"], blind["boundary_iou"]) == (25, 50, 0)
    assert metrics["boundary_iou"] > 0
    assert "sees-nothing" in Path("report.html").read_text(encoding="utf-8")

    logged = registry.client.get_run(version.run_id).data.metrics
    (name,) = (name for name in logged if name.endswith(".partial_boundary_iou"))
    assert logged[name] == metrics["boundary_iou"]
    tags = registry.client.get_model_version("jegal", version.number).tags
    assert tags[name.replace("_boundary_iou", "_coverage")] == "4/6"
    assert any(
        file.path.endswith(".html") for file in registry.client.list_artifacts(version.run_id)
    )


def job(path, seconds=1, phrases=(PHRASE,), box=None, **files):
    clip = ListedClip(stem="a", video_id="a", start=0, end=seconds, box=box)
    return ClipJob(clip, ClipFiles(Location.of(path), **files), phrases)


@pytest.fixture(scope="module")
def model(model_folder):
    return JegalModel(model_folder, "float32")


@pytest.fixture(scope="module")
def second(shared, tmp_path_factory):
    path = tmp_path_factory.mktemp("piece") / "second.mp4"
    cut_clip([shared / "data/talks/corden_3440.mp4"], 25, 50, path)
    return path


def test_models_share_one_tracking_and_get_the_vectors_of_embed(model, second, monkeypatch):
    wanted, calls, follow = model.embed(second, second, PHRASE), [], PersonTracker.track
    monkeypatch.setattr(PersonTracker, "track", lambda *a: calls.append(a) or follow(*a))
    for embedded in ClipEmbedder([model, model])(job(second)):
        assert np.array_equal(embedded.frames, wanted.gesture)
        both, text, audio = embedded.words[PHRASE].values()
        assert np.array_equal(both, wanted.content)
        assert np.array_equal(text, model.embed(words=PHRASE).content)
        assert np.array_equal(audio, model.embed(audio=second, words=PHRASE, use="audio").content)
    assert len(calls) == 1


def test_the_box_chooses_the_person(model, second, tmp_path, monkeypatch):
    frames, seen, embed = list(read_frames(second)), [], model.gestures.of_window
    pair = [(n / 25, np.hstack([frame, frame[:, ::-1]])) for n, frame in enumerate(frames)]
    two, embedder = write(tmp_path / "two.mp4", pair), ClipEmbedder([model])
    monkeypatch.setattr(
        model.gestures, "of_window", lambda video: seen.append(video) or embed(video)
    )
    for box in [(-0.4, 0, 1, 1), (0, 0, 1.4, 1)]:  # each holds both people
        embedder(job(two, phrases=(), box=box))
    left, right = (keypoints[:, SHOULDERS, 0] for keypoints in seen)
    assert left.max() < frames[0].shape[1] < right.min()


def test_a_clip_that_cannot_be_the_listed_one_has_a_reason(model, second, tmp_path):
    embed = ClipEmbedder([model])
    empty = write(tmp_path / "empty.mp4", [(n / 25, flat(90)) for n in range(30)])
    sound = {"audio": Location.of(second)}
    for wrong, reason in [
        (job(empty), "no sound"),
        (job(empty, **sound), "no person"),
        (job(empty, 0.08, **sound), "longer than"),
        (job(empty, 9, [(Word("late", 8, 9),)], **sound), "before its words"),
    ]:
        with pytest.raises(JegalError, match=reason):
            embed(wrong)


def test_a_model_whose_vectors_are_not_numbers_gets_no_score(model_folder, second):
    broken = JegalModel(model_folder, "float32")
    for name, weight in broken.encoder.network.named_parameters():
        if name.startswith("gesture_output"):
            weight.data.fill_(np.nan)
    with pytest.raises(JegalError, match="not numbers"):
        ClipEmbedder([broken])(job(second))


def test_an_rgb_model_reads_the_authors_crop_as_it_is(shared, model_folder, tmp_path):
    described = read_description(shutil.copytree(model_folder, folder := tmp_path / "rgb"))
    inputs = described.inputs.model_copy(
        update={"visual": "rgb", "visual_shape": (1024,), "layout": None}
    )
    weights = Jegal(described.settings.model, inputs).state_dict()
    save_model(folder, described.model_copy(update={"inputs": inputs}), weights)
    save_weights(folder / BACKBONE, GestSync().state_dict())
    crop = list(read_frames(shared / "data/cropped/sample2.avi", 0, 10))
    video = write(
        tmp_path / "00000.avi", [(n / 25, f[:, : f.shape[1] // 2 * 2]) for n, f in enumerate(crop)]
    )
    model, sound = JegalModel(folder), tmp_path / "00000.wav"
    write_wav(sound, read_audio(shared / "data/cropped/sample2.wav")[: 10 * 640])
    (embedded,) = ClipEmbedder([model])(job(video, audio=Location.of(sound), cropped=True))
    wanted = model.embed(video, sound, PHRASE, cropped=True)
    assert np.array_equal(embedded.frames, wanted.gesture)
    assert np.array_equal(embedded.words[PHRASE]["both"], wanted.content)
