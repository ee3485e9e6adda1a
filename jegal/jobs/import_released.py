"""The authors' checkpoints → an ordinary model folder, or a registered version."""

import tempfile
from pathlib import Path

from jegal.errors import JegalError
from jegal.inference.model import open_model
from jegal.models.card import model_card
from jegal.models.folder import BACKBONE, Description, save_model, save_weights
from jegal.models.released import convert_released, released_settings
from jegal.registry.client import Registry
from jegal.settings import flatten
from jegal.storage import Location
from jegal.workspace import check_lasting, copy_folder

REGISTERED_NAME = "jegal-released"


def check_target(out: Location | None, workspace: Location) -> None:
    check_lasting(out or workspace, "--out" if out else "--workspace")
    if out and out.exists() and (not out.is_folder() or out.files()):
        raise JegalError(f"{out} already exists: choose a new or empty folder")


def import_released(gestsync: Path, jegal: Path, out: Location | None, workspace: Location) -> str:
    """Returns what to give other commands as their MODEL."""
    network, backbone = convert_released(gestsync, jegal)
    description = Description(
        settings=released_settings(),
        inputs=network.inputs,
        origin={"released": "Hegde, Prajwal, Kwon and Zisserman's JEGAL and GestSync checkpoints"},
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        save_model(folder, description, network.state_dict())
        save_weights(folder / BACKBONE, backbone.state_dict())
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
