"""Whisper in the CTranslate2 form that WhisperX runs: converted once, then cached."""

import hashlib
import json
import shutil
from pathlib import Path

from filelock import FileLock

from jegal import hub
from jegal.errors import JegalError
from jegal.speech.quiet import loading_quietly

_COPIED_FILES = ["tokenizer.json", "preprocessor_config.json"]


def whisper_folder(asr: str) -> Path:
    """`asr` is a Hugging Face name, a size such as `tiny`, or a folder in either form."""
    folder = Path(asr).expanduser()
    if (folder / "model.bin").is_file():
        _check_files(asr, folder)
        return folder
    if (folder / "config.json").is_file():
        name = str(folder.resolve())
        # A folder can be trained further, so its files' times are part of its identity.
        files = sorted((file.name, file.stat().st_mtime_ns) for file in folder.iterdir())
        key = f"{folder.name}-{hashlib.sha256(repr((name, files)).encode()).hexdigest()[:12]}"
    else:
        name = asr if "/" in asr else f"openai/whisper-{asr.removeprefix('whisper-')}"
        key = name.replace("/", "--")
    converted = hub.cache_folder() / "whisper" / key
    if not converted.is_dir():
        converted.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{converted}.lock"):
            if not converted.is_dir():  # another process may have been first
                _convert(asr, hub.fetch_model(name), converted)
    return converted


def _convert(asr: str, original: Path, converted: Path) -> None:
    _check_files(asr, original)
    if json.loads((original / "config.json").read_bytes()).get("model_type") != "whisper":
        raise JegalError(f"{asr!r} is not a Whisper model")
    partial = Path(f"{converted}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    with loading_quietly():
        from ctranslate2.converters import TransformersConverter

        # Half precision is how Whisper was released, and serves CPU and GPU alike.
        converter = TransformersConverter(str(original), copy_files=_COPIED_FILES)
        converter.convert(str(partial), quantization="float16")
    partial.rename(converted)


def _check_files(asr: str, folder: Path) -> None:
    # Without its tokenizer, faster-whisper would download another model's.
    if missing := [
        name for name in ["config.json", *_COPIED_FILES] if not (folder / name).exists()
    ]:
        raise JegalError(f"{asr!r} is not a complete Whisper model: it has no {missing[0]}")
