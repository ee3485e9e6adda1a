"""Models that are shared on the Hugging Face Hub, as `hf://OWNER/NAME`."""

import re
from pathlib import Path

from jegal.errors import HOW_TO_GET_A_MODEL, JegalError, StorageError, storage_fault
from jegal.hub import BUNDLED
from jegal.privacy import private_environment

SCHEME = "hf://"
_ADDRESS = re.compile(rf"{SCHEME}(?P<name>[\w.-]+/[\w.-]+)/?(?:@(?P<revision>\w[\w./-]*))?")
_DESCRIPTION = "model.json"
_OTHER_FILES = ["weights.safetensors", "backbone.safetensors", f"{BUNDLED}/*"]


def is_hub_address(model: str | Path) -> bool:
    return str(model).startswith(SCHEME)


@private_environment()
def hub_model(address: str) -> tuple[str, Path]:
    """The address with its revision resolved to a commit, and that commit's folder in the cache.

    A commit that is cached needs no request. A branch or tag is looked up, if the Hub answers.
    """
    match = _ADDRESS.fullmatch(address)
    if not match or ".." in address:
        raise JegalError(f"{address} is not {SCHEME}OWNER/NAME or {SCHEME}OWNER/NAME@REVISION")
    name, revision = match["name"], match["revision"]
    try:
        folder = _cached_commit(name, revision) or _download(name, revision)
    except Exception as error:  # the types depend on the HTTP library that huggingface_hub uses
        if fault := storage_fault(error):
            raise StorageError(f"cannot download {address}: {fault}") from error
        raise JegalError(
            f"{address} is not cached and could not be downloaded ({type(error).__name__}): check "
            "the name, the revision and the connection; a private model needs `hf auth login`"
        ) from error
    if not (folder / _DESCRIPTION).is_file():
        raise JegalError(
            f"{address} is no jegal model, or its download was interrupted: it has no "
            f"{_DESCRIPTION}. {HOW_TO_GET_A_MODEL}"
        )
    return f"{SCHEME}{name}@{folder.name}", folder


def _cached_commit(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if not re.fullmatch("[0-9a-f]{40}", revision or ""):
        return None
    found = try_to_load_from_cache(name, _DESCRIPTION, revision=revision)
    folder = Path(found).parent if isinstance(found, str) else None
    return folder if folder and (folder / _OTHER_FILES[0]).exists() else None


def _download(name: str, revision: str | None) -> Path:
    """The description comes last, so that an interrupted download never looks complete."""
    from huggingface_hub import snapshot_download

    commit = Path(snapshot_download(name, revision=revision, allow_patterns=_OTHER_FILES)).name
    return _cached_commit(name, commit) or Path(
        snapshot_download(name, revision=commit, allow_patterns=[_DESCRIPTION])
    )
