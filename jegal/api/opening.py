"""Every function takes a model or its name, alike. These give what it needs of either."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from jegal.calls import File, ModelOrName, Precision
from jegal.registry.loading import StoredModel, fetched
from jegal.workspace import workspace_at

if TYPE_CHECKING:
    from jegal.inference.model import JegalModel, SyncModel


def model_files(model: ModelOrName, workspace: File | None) -> AbstractContextManager[StoredModel]:
    """The model as a local folder, for work in other processes."""
    return fetched(model, workspace_at(workspace)) if isinstance(model, File) else model._files()


def model_options(
    model: ModelOrName, precision: Precision, asr: str | None
) -> tuple[Precision, str | None]:
    """A call's options, or where it gives none, those that the model was loaded with."""
    if isinstance(model, File):
        return precision, asr
    return model._precision if precision == "auto" else precision, asr or model._asr


@contextmanager
def for_inference(
    model: ModelOrName, precision: Precision, workspace: File | None
) -> Iterator["JegalModel | SyncModel"]:
    """The model's networks in evaluation mode, for work in this process."""
    from jegal.inference.model import open_model

    if isinstance(model, File):
        with model_files(model, workspace) as stored:
            yield open_model(stored.folder, precision)
    else:
        with model._inference(precision) as opened:
            yield opened
