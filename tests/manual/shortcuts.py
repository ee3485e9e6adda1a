"""What makes the manual's examples quick, so that none of them has to be rewritten."""

import copy
import zlib
from dataclasses import replace
from functools import partial
from importlib.resources import files

import av
import yaml

from jegal.cluster.nodes import Placement
from jegal.corpus.reading import Corpus
from jegal.jobs.sweep_trial import trial_run
from jegal.jobs.train import fit
from jegal.jobs.train_in_process import train_in_process
from jegal.registry.client import Registry
from jegal.settings import flatten, with_values
from jegal.tracking.tracker import PersonTracker
from tests.small import tiny_assignments

ONE_WORKER = Placement(1, 1, False)


def shrink_presets(monkeypatch, folder, text_encoder):
    """All train for one epoch, and give tiny models, but for `paper`, which `released` is."""
    tiny = dict(each.split("=") for each in tiny_assignments(text_encoder))
    tiny |= {"model.heads": 4, "model.gesture_layers": 1, "sync.width": 16, "training.epochs": 1}
    schedule = {key: value for key, value in tiny.items() if key.startswith("training.")}
    (folder / "presets").mkdir()
    for preset in files("jegal.settings").joinpath("presets").iterdir():
        values = flatten(yaml.safe_load(preset.read_bytes()) or {})
        values |= schedule if preset.name == "paper.yaml" else tiny
        (folder / "presets" / preset.name).write_text(yaml.safe_dump(values))
    monkeypatch.setattr("jegal.settings.resolve.files", lambda _: folder)


def track_each_video_once(monkeypatch):
    tracked = {}

    class Remembering(PersonTracker):
        def __init__(self, *options, **named):
            super().__init__(*options, **named)
            self.options = options, named

        def track(self, path, *frames, **named):
            with av.open(str(path)) as video:
                pictures = zlib.crc32(b"".join(map(bytes, video.demux(video=0))))
            if (key := repr((pictures, self.options, frames, named))) not in tracked:
                tracked[key] = super().track(path, *frames, **named)
            return copy.deepcopy(tracked[key])

    monkeypatch.setattr("jegal.tracking.tracker.PersonTracker", Remembering)


def work_in_this_process(monkeypatch):
    """Ray's processes take far longer to start than these models to train. tests/jobs has Ray."""
    node = {"NodeID": "here", "Alive": True, "Resources": {"CPU": 4, "memory": 2**34}}
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    monkeypatch.setattr("jegal.jobs.train.place_in_process", lambda *_: ONE_WORKER)
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    monkeypatch.setattr("ray.nodes", lambda: [node])
    monkeypatch.setattr("jegal.jobs.sweep.log_folder", lambda: "this process")
    monkeypatch.setattr("jegal.jobs.sweep._search", _run_one_trial)


def _run_one_trial(sweep, space, *_):
    values = {key: axis.values[0] for key, axis in space.items()}
    sweep.folder.write("trials", [values])
    settings, run = with_values(sweep.request.settings, values), trial_run(sweep.folder, values)
    request = replace(sweep.request, settings=settings, name=run.root.name)
    train = partial(train_in_process, place=ONE_WORKER)
    fit(Corpus(sweep.corpus), request, Registry(request.workspace), train, sweep.parent_run)
