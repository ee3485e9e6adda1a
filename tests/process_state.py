"""A user's script: it calls jegal, and prints what each step changed in its own process.

Usage: python -m tests.process_state SCENARIO MODEL MANIFEST KEYPOINTS
"""

import faulthandler
import gc
import json
import logging
import os
import resource
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

changed = {}


def snapshot():
    state = {f"${name}": value for name, value in os.environ.items()}
    state |= {number.name: signal.getsignal(number) for number in signal.Signals}
    state |= {f"descriptor {number}": os.fstat(number).st_ino for number in (0, 1, 2)}
    loggers = ["root", "jegal"]
    if ray := sys.modules.get("ray"):
        loggers += ["ray", "ray.data", "ray.train"]
        state["Ray's session"] = ray.is_initialized() and ray.get_runtime_context().get_job_id()
        state["DataContext"] = repr(ray.data.DataContext.get_current())
    for log in map(logging.getLogger, loggers):
        state[f"logger {log.name}"] = list(log.handlers), log.level, log.propagate
    return state | {
        "logging.disable": logging.root.manager.disable,
        "streams": (sys.stdin, sys.stdout, sys.stderr),
        "hooks": (sys.excepthook, sys.unraisablehook, faulthandler.is_enabled()),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "limit on open files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "folder": Path.cwd(),
    }


@contextmanager
def step(name):
    before = snapshot()
    yield
    after = snapshot()
    changed[name] = sorted(key for key in before | after if before.get(key) != after.get(key))


def preprocess(manifest, out):
    from jegal.jobs.preprocess import preprocess
    from jegal.settings import PreprocessSettings
    from jegal.storage import Location

    assert preprocess(manifest, Location.of(out), PreprocessSettings()).processed


def use_a_model(folder, manifest, keypoints):
    with step("import"):
        import jegal
    with step("load"):
        model = jegal.load(folder)
    with step("embed"):
        model.embed(keypoints, text="big")
    with step("spot"):
        jegal.spot(model, keypoints)
    with step("preprocess"):
        preprocess(manifest, "corpus")
    with step("tracking"):
        import jegal.tracking.tracker
    with step("voice detection"):
        import numpy as np

        from jegal.speech.voice import speech_stretches

        speech_stretches(np.zeros(16_000, np.int16))
    with step("hub"), suppress(jegal.JegalError):
        from jegal.hub import fetch_model

        fetch_model("not a name")  # huggingface_hub refuses it without a request
    with step("registry"):
        from jegal.registry.client import Registry
        from jegal.storage import Location

        registry = Registry(Location.of("workspace"))
        registry.set_status(registry.start_run("run", {}, {}), "FINISHED")

    from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY
    from mlflow.telemetry import get_telemetry_client

    assert HF_HUB_DISABLE_TELEMETRY
    assert get_telemetry_client() is None


def use_ray(_folder, manifest, _keypoints):
    import ray.data
    import ray.train

    from jegal.cluster.ray_internals import without_usage_server

    with step("preprocess on jegal's Ray"):
        preprocess(manifest, "first")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    with without_usage_server():
        ray.init("local", include_dashboard=False, log_to_driver=False)
    with step("preprocess on the user's Ray"):
        preprocess(manifest, "second")
    assert ray.get(ray.remote(lambda: 42).remote()) == 42


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    Path("changed.json").write_text(json.dumps(changed))
