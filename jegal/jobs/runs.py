"""A training run: what was asked for, and the folder that its driver and workers both see."""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jegal.background import concurrently
from jegal.errors import JegalError
from jegal.jobs.recipes import Recipe, changed_by_release, what_changed
from jegal.registry.loading import StoredModel, pinned
from jegal.settings import SYNC_SHAPE, Changes, Settings, flatten, resolve_settings
from jegal.storage import Location
from jegal.workspace import check_lasting, workspace_at

log = logging.getLogger(__name__)

STATE = "state.pt"  # the file of a checkpoint


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:10]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a user asks of a training run, besides its corpus."""

    settings: Settings
    workspace: Location
    name: str | None = None
    register_as: str = "jegal"
    init: StoredModel | None = None
    pretraining: bool = False  # of GestSync, and not JEGAL

    def __post_init__(self) -> None:
        check_lasting(self.workspace, "--workspace")
        for option, name in (("--name", self.name), ("--register-as", self.register_as)):
            if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name):
                raise JegalError(f"{option} takes letters, digits, '.', '-' and '_', not {name!r}")


def make_request(
    preset: str | None,
    config: str | Path | None,
    changes: Changes,
    init: StoredModel | None,
    name: str | None,
    register_as: str,
    workspace: str | Path | None,
    defaults: Mapping[str, Any] | None = None,
    pretraining: bool = False,
) -> Request:
    """A model to fine-tune brings its own shape, which overrides the preset and `defaults`."""
    defaults = dict(defaults or {})
    if init:
        from jegal.models.folder import read_description  # and so torch

        before = read_description(init.folder)
        defaults |= flatten(before.settings.model_dump(include={"model", "preprocess"}))
        if pretraining and before.backbone:
            defaults |= flatten(before.backbone.model_dump(include=SYNC_SHAPE), "sync.")
        defaults["training.warmup_steps"] = 0
    settings = resolve_settings(preset, config, changes, defaults)
    if settings.model.backbone and not init:  # so that the run records, and keeps to, one commit
        model = settings.model.model_copy(update={"backbone": pinned(settings.model.backbone)})
        settings = settings.model_copy(update={"model": model})
    return Request(
        settings=settings,
        workspace=workspace_at(workspace),
        name=name,
        register_as=register_as,
        init=init,
        pretraining=pretraining,
    )


@dataclass(frozen=True)
class RunFolder:
    root: Location

    @property
    def start(self) -> Location:
        """A model folder with the first weights."""
        return self.root / "start"

    @property
    def best(self) -> Location:
        """The finished model folder."""
        return self.root / "model"

    @property
    def checkpoints(self) -> Location:
        """Ray Train's folder, which has a dated folder for each checkpoint."""
        return self.root / "checkpoints"

    @property
    def own_checkpoint(self) -> Location:
        """The checkpoint of a worker without Ray, which deletes Ray Train's as it writes this."""
        return self.root / STATE

    def last_checkpoint(self) -> Location | None:
        files = [self.own_checkpoint, *self.checkpoints.files()]
        return next((f for f in reversed(files) if f.name == STATE and f.exists()), None)

    @property
    def divergence(self) -> Location:
        return self.root / "diverged.txt"

    @property
    def finished(self) -> bool:
        """The description is written last: with it, `best` is a model."""
        return (self.best / "model.json").exists()

    def claim(self, recipe: Recipe) -> None:
        """Record the run's recipe, or refuse one that differs from the run's being resumed."""
        if (earlier := self.read("recipe")) is None:
            self.write("recipe", recipe)
        elif changed := what_changed(earlier, recipe):
            raise JegalError(
                f"the run {self.root.name!r} was started otherwise ({changed}): choose a new --name"
            )

    def read(self, record: str) -> Any:
        try:  # one request, as a worker may replace the file at any time
            return json.loads((self.root / f"{record}.json").read_bytes())
        except FileNotFoundError:
            return None

    def write(self, record: str, value: Any) -> None:
        (self.root / f"{record}.json").write_bytes(json.dumps(value, indent=2).encode())


def unnamed_run(runs: Location, recipe: Recipe) -> RunFolder:
    """The run whose recipe means the same, whichever release began it, or else a new one."""
    new = RunFolder(runs / f"{recipe['kind']}-{digest(json.dumps(recipe).encode())}")
    if new.read("recipe"):
        return new
    unnamed = re.compile(rf"{recipe['kind']}-[0-9a-f]{{10}}")
    others = [RunFolder(folder) for folder in runs.children() if unnamed.fullmatch(folder.name)]
    recipes = concurrently(lambda run: run.read("recipe"), others)
    begun = [(run, earlier) for run, earlier in zip(others, recipes, strict=True) if earlier]
    for run, earlier in begun:
        if not what_changed(earlier, recipe):
            return run
    for run, earlier in begun:
        if values := changed_by_release(earlier, recipe):
            _refuse_silent_restart(run, values)
    return new


def _refuse_silent_restart(run: RunFolder, values: dict[str, Any]) -> None:
    options = " ".join(f"--set {key}={_as_typed(value)}" for key, value in values.items())
    if run.finished or (run.root / "trials.csv").exists():
        log.warning("An earlier release ran this as %s. This is a new run.", run.root.name)
    else:
        raise JegalError(
            f"an earlier release of jegal began this run as {run.root.name}, with other defaults: "
            f"resume it with {options}, or start anew with --name"
        )


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
