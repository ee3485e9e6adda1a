"""Scoring that was cut short resumes, and gives the scores of an unbroken job."""

import shutil
from contextlib import nullcontext

import numpy as np
import pytest

from jegal.evaluation.benchmarks.evidence import ClipVectors
from jegal.jobs import benchmark, evaluate
from jegal.jobs.kept import KeptResults
from jegal.registry.loading import StoredModel
from jegal.settings import EvaluationSettings
from jegal.spotting.movement import Movement
from jegal.storage import Location
from tests.benchmark_lists import unit, write_lists


class Interrupted:
    """Counts the calls of a function, and interrupts the job at one of them."""

    def __init__(self, function, at):
        self.function, self.at, self.calls = function, at, 0

    def __call__(self, *arguments):
        self.calls += 1
        if self.calls == self.at:
            raise KeyboardInterrupt
        return self.function(*arguments)


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")


def test_a_long_evaluation_resumes(model_folder, corpus, tmp_path, monkeypatch):
    def scores():
        settings = EvaluationSettings(max_clips=4, sync=True)
        return evaluate.evaluate(model_folder, corpus, "test", settings, workspace).to_dict()

    workspace = Location.of(tmp_path / "workspace")
    unbroken = scores()
    assert not workspace.exists()  # a short one keeps nothing
    monkeypatch.setattr(evaluate, "_SECONDS_OF_A_LONG_JOB", 0)
    monkeypatch.setattr(evaluate, "embed_chunk", embed := Interrupted(evaluate.embed_chunk, at=2))
    monkeypatch.setattr(evaluate.sync, "try_chunk", sync := Interrupted(evaluate.sync.try_chunk, 0))
    with pytest.raises(KeyboardInterrupt):
        scores()
    assert scores() == unbroken
    assert (embed.calls, sync.calls) == (3, 1)
    assert not workspace.files()


def test_a_benchmark_embeds_only_what_is_missing(model_folder, tmp_path, monkeypatch):
    def embed(job):
        rng = np.random.default_rng(int(job.clip.start))
        words = {phrase: {"both": unit(rng.normal(size=(5, 8)))} for phrase in job.phrases}
        return [ClipVectors(unit(rng.normal(size=(75, 8))), words, Movement.unknown(75))]

    def scores(model=model_folder, workspace="workspace"):
        opened, kept = [nullcontext(StoredModel("it", model))], Location.of(tmp_path / workspace)
        return benchmark.benchmark(opened, [listed], tmp_path / "clips", kept)[0].to_dict()

    listed = next(iter(write_lists(tmp_path, [("talk", start) for start in range(4)]).values()))
    (tmp_path / "clips").mkdir()
    clips = [tmp_path / f"clips/talk_{n}.000000-{n + 3}.000000.mp4" for n in range(4)]
    for clip in clips:
        clip.touch()
    embedder = Interrupted(embed, at=3)
    monkeypatch.setattr(benchmark, "_embedder", lambda _: embedder)
    with pytest.raises(KeyboardInterrupt):
        scores()
    resumed = scores()
    assert embedder.calls == 5
    assert resumed == scores() and embedder.calls == 5
    assert resumed == scores(workspace="other") and embedder.calls == 9
    clips[0].write_text("downloaded again")
    assert resumed == scores() and embedder.calls == 10
    other = shutil.copytree(model_folder, tmp_path / "model")
    (other / "model.json").write_text((other / "model.json").read_text() + " ")
    assert resumed == scores(other) and embedder.calls == 14


def test_a_damaged_result_is_made_again(tmp_path):
    with KeptResults(workspace := Location.of(tmp_path), tmp_path) as kept:
        for key in "abc":
            kept.save(key, {"values": np.arange(3)})
    first, second, _ = workspace.files()
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:99])
    ((index, arrays),) = kept.load("abcd")
    assert (index, arrays["values"].tolist()) == (2, [0, 1, 2])


def test_a_workspace_that_cannot_be_written_costs_only_a_warning(tmp_path, caplog):
    (tmp_path / "file").touch()
    with KeptResults(Location.of(tmp_path / "file"), tmp_path) as kept:
        assert not list(kept.load("a"))
        kept.save("a", {"values": np.arange(3)})
    assert "Not every result could be kept" in caplog.text
