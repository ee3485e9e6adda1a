"""Pretrained models by name, downloaded once and then used without a connection."""

import os
from contextlib import suppress
from pathlib import Path

from jegal.errors import JegalError

_DESCRIPTION_FILES = ["*.json", "*.txt", "*.model"]
_WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]  # in order of preference


def cache_folder() -> Path:
    """Where converted models and other downloads are kept."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("JEGAL_CACHE") or user_cache / "jegal")


def fetch_model(name: str) -> Path:
    """The folder of a Hugging Face model, given its name or a folder that already holds it."""
    if os.path.isdir(name):  # noqa: PTH112 (which takes a name of any length)
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        with suppress(FileNotFoundError):
            folder = Path(snapshot_download(name, local_files_only=True))
            if any(any(folder.glob(pattern)) for pattern in _WEIGHT_FILES):
                return folder
        # The weights come last, so that their presence shows a finished download.
        snapshot_download(name, allow_patterns=_DESCRIPTION_FILES, ignore_patterns="*/*")
        for pattern in _WEIGHT_FILES:
            folder = Path(snapshot_download(name, allow_patterns=pattern))
            if any(folder.glob(pattern)):
                return folder
    except (OSError, ValueError) as error:
        raise JegalError(
            f"the model {name!r} is no folder, is not cached and could not be downloaded "
            f"({type(error).__name__}): check the name, or run `jegal fetch-models` while online"
        ) from error
    raise JegalError(f"the model {name!r} has no PyTorch weights that could be downloaded")
