"""The authors' checkpoints → an ordinary model folder, or a registered version."""

import tempfile
from pathlib import Path

from jegal.errors import JegalError
from jegal.inference.model import open_model
from jegal.models.card import model_card
from jegal.models.provenance import REGISTERED_NAME
from jegal.models.released import write_released
from jegal.registry.client import Registry
from jegal.settings import flatten
from jegal.storage import Location
from jegal.workspace import check_lasting, copy_folder


def check_target(out: Location | None, workspace: Location) -> None:
    check_lasting(out or workspace, "--out" if out else "--workspace")
    if out and out.exists() and (not out.is_folder() or out.files()):
        raise JegalError(f"{out} already exists: choose a new or empty folder")


def import_released(gestsync: Path, jegal: Path, out: Location | None, workspace: Location) -> str:
    """Returns what to give other commands as their MODEL."""
    with tempfile.TemporaryDirectory() as scratch:
        description = write_released(gestsync, jegal, folder := Path(scratch, "model"))
        if out:
            copy_folder(Location.of(folder), out)
            return str(out)
        registry = Registry(workspace)
        run_id = registry.start_run(
            "import-released", flatten(description.settings.model_dump()), {}
        )
        version = registry.register(folder, run_id, REGISTERED_NAME, model_card(description), {})
        open_model(registry.download(version.uri, Path(scratch, "check")))
    registry.set_champion(version)
    return version.uri
