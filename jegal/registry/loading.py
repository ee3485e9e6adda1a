"""Opening a model, wherever it is kept."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from jegal.errors import HOW_TO_GET_A_MODEL, JegalError
from jegal.hub import keep_bundled_models
from jegal.models.provenance import RELEASED_NAME
from jegal.registry.client import Registry, Version, is_mlflow_uri
from jegal.registry.hub_models import hub_model, is_hub_address
from jegal.registry.released import released_model
from jegal.storage import Location
from jegal.workspace import copy_folder

_DESCRIPTION = "model.json"  # `models.folder` needs torch, which a driver does not


class StoredModel(NamedTuple):
    name: str  # with an alias resolved to its version, and a revision to its commit
    folder: Path
    version: Version | None = None
    workspace: Location | None = None  # in whose registry that version was found


@contextmanager
def fetched(model: str | Path, workspace: Location) -> Iterator[StoredModel]:
    """The model as a local folder, for the length of the block."""
    with ExitStack() as stack:
        stored = _find(model, workspace, stack)
        keep_bundled_models(stored.folder)
        yield stored


def pinned(model: str) -> str:
    """An `hf://` address with its revision resolved to a commit. Other names stay as they are."""
    return hub_model(model)[0] if is_hub_address(model) else model


def _find(model: str | Path, workspace: Location, stack: ExitStack) -> StoredModel:
    def scratch() -> Path:
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jegal-")))

    if is_hub_address(model):
        return StoredModel(*hub_model(str(model)))
    if is_mlflow_uri(model):
        try:
            registry = Registry(workspace, create=False)
            version = registry.find(str(model))
        except JegalError as error:
            raise JegalError(f"{str(error).rstrip('.')}. {HOW_TO_GET_A_MODEL}") from error
        uri = version.uri if version else str(model)
        return StoredModel(uri, registry.download(uri, scratch()), version, workspace)
    location = Location.of(model)
    if (location / _DESCRIPTION).exists():  # a corpus, named by mistake, is not fetched
        if location.is_local:
            return StoredModel(str(model), Path(location.path))
        copy_folder(location, Location.of(folder := scratch()))
        return StoredModel(str(model), folder)
    if model == RELEASED_NAME:
        return StoredModel(RELEASED_NAME, released_model())
    cause = f"it has no {_DESCRIPTION}" if location.exists() else "it does not exist"
    raise JegalError(f"{model} is not a model folder: {cause}. {HOW_TO_GET_A_MODEL}")
