"""Pretrained models by name and revision, downloaded once and then used without a connection."""

import glob
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TypeGuard

from jegal.errors import JegalError, StorageError, storage_fault
from jegal.privacy import private_environment

_DESCRIPTION_FILES = ["*.json", "*.txt", "*.model"]
_WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]  # in order of preference
_VOCABULARY_FILES = ["tokenizer.json", "vocab.txt", "vocab.json", "*.model"]
# What decides a model's output. Notes and training logs in the same folder do not.
_HASHED_FILES = [
    *_WEIGHT_FILES,
    *_VOCABULARY_FILES,
    *("config.json", "*.index.json", "preprocessor_config.json", "tokenizer_config.json"),
    *("merges.txt", "added_tokens.json", "special_tokens_map.json"),
]
_CONTENT_HASH = "sha256:"
BUNDLED = "encoders"  # the folder in which an exported model holds copies of its encoders
# The keys in which transformers notes where a model's files were.
_PLACE_KEYS = re.compile(r"_?name_or_path|\w+_file")


def cache_folder() -> Path:
    """Where converted models and other downloads are kept."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("JEGAL_CACHE") or user_cache / "jegal")


@private_environment()
def fetch_model(name: str, revision: str | None = None) -> Path:
    """The folder of a Hugging Face model, given its name or a folder that already holds it.

    With a `revision` from `revision_of`, exactly that one. Without, the cached one if there is one.
    """
    if is_content_hash(revision) and name.startswith(f"{BUNDLED}/") and _kept(revision).is_dir():
        return _kept(revision)
    if os.path.isdir(name):  # noqa: PTH112 (which takes a name of any length)
        if revision is not None and (found := revision_of(name)) != revision:
            raise JegalError(
                f"the model in {name} has changed: its revision is {found}, but {revision} is "
                "needed. Put the earlier files back, or train again with these"
            )
        return Path(name)
    if is_content_hash(revision):
        raise JegalError(f"the folder {name}, which held a model that is needed, does not exist")
    try:
        return _cached(name, revision) or _download(name, revision)
    except JegalError:
        raise
    except Exception as error:  # the types depend on the HTTP library that huggingface_hub uses
        if fault := storage_fault(error):
            raise StorageError(f"cannot download the model {name!r}: {fault}") from error
        at = f" at revision {revision}" if revision else ""
        raise JegalError(
            f"the model {name!r}{at} is no folder, is not cached whole and could not be downloaded "
            f"({type(error).__name__}): check the name, or run `jegal fetch-models` while online"
        ) from error


def revision_of(folder: str | Path) -> str:
    """The Hub's commit for a folder in its cache; for any other, a hash of the model's files."""
    folder = Path(folder).resolve()
    if folder.parent.name == "snapshots" and re.fullmatch("[0-9a-f]{40}", folder.name):
        return folder.name
    digest = hashlib.sha256()
    for name in _matching(_file_names(folder), _HASHED_FILES):
        status = (folder / name).stat()
        version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        digest.update(name.encode() + _file_digest(folder / name, version))
    return _CONTENT_HASH + digest.hexdigest()[:32]


def is_content_hash(revision: str | None) -> TypeGuard[str]:
    """Whether it is the revision of a folder, and not a commit on the Hub."""
    return bool(re.fullmatch(f"{_CONTENT_HASH}[0-9a-f]+", revision or ""))


def bundle_model(name: str, revision: str | None, target: Path) -> str:
    """Copy what decides a model's output, without any paths in it. Returns the copy's revision."""
    folder = fetch_model(name, revision)
    target.mkdir(parents=True)
    for file in _matching(_file_names(folder), _HASHED_FILES):
        shutil.copyfile(folder / file, target / file)
        if file.endswith("config.json"):
            text = (target / file).read_bytes()
            if (public := json.loads(text, object_hook=_without_places)) != json.loads(text):
                (target / file).write_text(json.dumps(public, indent=2))
    return revision_of(target)


def keep_bundled_models(model_folder: Path) -> None:
    """Cache the encoders that an exported model brings, where `fetch_model` finds them."""
    for folder in (model_folder / BUNDLED).glob("*/"):
        if (kept := _kept(revision_of(folder))).is_dir():
            continue
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
            copy = shutil.copytree(folder, Path(scratch, "copy"))
            with suppress(OSError):  # another command was quicker
                copy.rename(kept)


def _kept(revision: str) -> Path:
    return cache_folder() / BUNDLED / revision.removeprefix(_CONTENT_HASH)


def _without_places(config: dict[str, object]) -> dict[str, object]:
    return {
        key: value
        for key, value in config.items()
        if not (isinstance(value, str) and _PLACE_KEYS.fullmatch(key))
    }


@cache
def _file_digest(file: Path, _version: tuple[int, ...]) -> bytes:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, revision=revision, local_files_only=True))
    except FileNotFoundError:
        return None
    return folder if _is_complete(folder) else None


def _download(name: str, revision: str | None) -> Path:
    """Fetch whichever files are missing from the cache."""
    from huggingface_hub import model_info, snapshot_download

    info = model_info(name, revision=revision)
    listed = [file.rfilename for file in info.siblings or () if "/" not in file.rfilename]
    weights = next(filter(None, (_matching(listed, [kind]) for kind in _WEIGHT_FILES)), None)
    if not weights:
        raise JegalError(f"the model {name!r} has no PyTorch weights that could be downloaded")
    descriptions = _matching(listed, _DESCRIPTION_FILES)
    # The weights come last, so that an interrupted download never looks complete.
    for files in filter(None, (descriptions, weights)):
        patterns = [glob.escape(file) for file in files]
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    _file_list(folder).parent.mkdir(parents=True, exist_ok=True)
    partial = _file_list(folder).with_suffix(f".{os.getpid()}.partial")
    partial.write_text(json.dumps(descriptions + weights))
    partial.replace(_file_list(folder))
    if not _is_complete(folder):  # snapshot_download returns what it has if the Hub goes away
        raise ConnectionError(f"the download of {name} was interrupted")
    return folder


def _file_list(snapshot: Path) -> Path:
    """Where the names of a revision's files are kept, to check the cache without a connection."""
    return cache_folder() / "hub" / f"{snapshot.name}.json"


def _is_complete(snapshot: Path) -> bool:
    names = _file_names(snapshot)
    if _file_list(snapshot).exists():
        return set(json.loads(_file_list(snapshot).read_bytes())) <= set(names)
    # Another program filled the cache, and may have needed only some of the files.
    return _has_all_weights(snapshot, names) and _has_preprocessing(snapshot, names)


def _has_all_weights(folder: Path, names: Sequence[str]) -> bool:
    for weights in ("model.safetensors", "pytorch_model.bin"):  # as transformers looks for them
        if weights in names:
            return True
        if (index := f"{weights}.index.json") in names:
            shards = json.loads((folder / index).read_bytes())["weight_map"].values()
            return set(shards) <= set(names)
    return False


def _has_preprocessing(folder: Path, names: Sequence[str]) -> bool:
    """Speech recognisers need a tokenizer and a preprocessor; other models need either."""
    if "config.json" not in names:
        return False
    config = json.loads((folder / "config.json").read_bytes())
    tokenizer = _matching(names, _VOCABULARY_FILES)
    preprocessor = "preprocessor_config.json" in names
    if config.get("model_type") == "whisper":
        return "tokenizer.json" in names and preprocessor
    if any(kind.endswith("ForCTC") for kind in config.get("architectures") or ()):
        return bool(tokenizer) and preprocessor
    if tokenizer == ["vocab.json"]:  # half of a byte-pair tokenizer
        return preprocessor or "merges.txt" in names
    return bool(tokenizer) or preprocessor


def _file_names(folder: Path) -> list[str]:
    return [file.name for file in folder.iterdir() if file.is_file() and file.name[0] != "."]


def _matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return sorted(name for name in names if any(fnmatchcase(name, each) for each in patterns))
