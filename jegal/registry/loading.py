"""Opening a model, wherever it is kept."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from jegal.errors import JegalError
from jegal.registry.client import Registry, Version, is_mlflow_uri
from jegal.storage import Location
from jegal.workspace import copy_folder


class StoredModel(NamedTuple):
    name: str  # with an alias resolved to its version
    folder: Path
    version: Version | None = None
    workspace: Location | None = None  # in whose registry that version was found


@contextmanager
def fetched(model: str | Path, workspace: Location) -> Iterator[StoredModel]:
    """The model as a local folder, for the length of the block."""
    location = Location.of(model)
    if location.is_local and not is_mlflow_uri(model):
        yield StoredModel(str(model), Path(location.path))
        return
    from jegal.models.folder import DESCRIPTION

    with tempfile.TemporaryDirectory(prefix="jegal-") as scratch:
        if is_mlflow_uri(model):
            registry = Registry(workspace, create=False)
            version = registry.find(str(model))
            uri = version.uri if version else str(model)
            yield StoredModel(uri, registry.download(uri, Path(scratch)), version, workspace)
        elif (location / DESCRIPTION).exists():  # a corpus, named by mistake, is not fetched
            copy_folder(location, Location.of(scratch))
            yield StoredModel(str(model), Path(scratch))
        else:
            raise JegalError(f"{model} is not a model folder: it has no {DESCRIPTION}")
