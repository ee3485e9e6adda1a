"""A preset, then a file, then single assignments, each overriding the one before."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.plugins import AUDIO_ENCODERS, VISUAL_ENCODERS
from jegal.settings.tree import Settings

PRESETS = ("keypoints", "paper", "small")
# Values by dotted key or by section; or "key=value" strings, as for --set; or every setting.
Changes = Mapping[str, Any] | Sequence[str] | Settings
_EXTRA_LOSSES = "loss.extra"  # the one setting with keys of the user's choosing
_NAME_OR_FOLDER = ("model.text_encoder", "preprocess.asr", "preprocess.aligner")
_CLASS_OR_FOLDER = {"model.visual_encoder": VISUAL_ENCODERS, "model.audio_encoder": AUDIO_ENCODERS}


def means_none(text: str) -> bool:
    """Whether a user typed "none" or "null", which switches an option or a setting off."""
    return text.strip().lower() in ("none", "null")


def resolve_settings(
    preset: str | None = None,
    config: str | Path | None = None,
    assignments: Changes = (),
    defaults: Mapping[str, Any] | None = None,
) -> Settings:
    """`defaults`, by dotted key, override the preset alone."""
    preset = preset or "keypoints"
    if preset not in PRESETS:
        raise JegalError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    values = _read(files("jegal.settings") / "presets" / f"{preset}.yaml")
    values.update(defaults or {})
    if config:
        values.update(_read(Path(config)))
    values.update(_by_dotted_key(assignments))
    visual = values.get("model.visual_encoder")
    if "/" in str(visual) or _names_a_folder("model.visual_encoder", visual):  # an image model
        values.setdefault("preprocess.crops", "steady")
    return _validate(values)


def with_values(settings: Settings, values: Changes) -> Settings:
    """A validated copy with some dotted keys changed."""
    return _validate(flatten(settings.model_dump()) | _by_dotted_key(values))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as dotted keys."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """What changed between two trees, in one line; empty if nothing did."""
    old, new = flatten(before), flatten(now)
    changed = [key for key in new if key in old and old[key] != new[key]]
    return "; ".join(f"{key} was {old[key]} and is now {new[key]}" for key in changed)


def _by_dotted_key(changes: Changes) -> dict[str, Any]:
    if isinstance(changes, Settings | Mapping):
        flat = flatten(changes.model_dump() if isinstance(changes, Settings) else changes)
        return {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in flat.items()}
    values = {}
    for assignment in changes:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise JegalError(f"--set takes KEY=VALUE, as in loss.beta=0.3, not {assignment!r}")
        values[key.strip()] = None if means_none(text) else text.strip()
    return values


def _names_a_folder(key: str, value: Any) -> bool:
    if not isinstance(value, str) or not os.path.isdir(value):  # noqa: PTH112
        return False
    return key in _NAME_OR_FOLDER or (
        key in _CLASS_OR_FOLDER and value not in _CLASS_OR_FOLDER[key]
    )


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML would keep only the last of two sections with one name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise ValueError(f"{key.value} is given again in line {key.start_mark.line + 1}")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _read(file: Traversable) -> dict[str, Any]:
    try:
        tree = yaml.load(decode(file.read_bytes()), _UniqueKeyLoader) or {}
    except OSError as error:
        raise JegalError(f"cannot read the settings in {file}: {error.strerror}") from error
    except Exception as error:  # an impossible date is a ValueError, a bad tag a KeyError
        raise JegalError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(tree, Mapping):
        raise JegalError(f"{file} should hold sections of settings, such as `loss: {{beta: 0.3}}`")
    values: dict[str, Any] = {}
    for key, entry in tree.items():
        if isinstance(entry, Mapping):
            values |= {f"{key}.{inner}": value for inner, value in entry.items()}
        elif entry is not None or "." in str(key):  # a section of comments alone reads as null
            values[str(key)] = entry
    if isinstance(values.get(_EXTRA_LOSSES), Mapping):
        values |= {f"{_EXTRA_LOSSES}.{k}": v for k, v in values.pop(_EXTRA_LOSSES).items()}
    # Aliases can make a list or a section endless, so neither is looked into.
    if nested := [key for key, value in values.items() if isinstance(value, Mapping | list)]:
        raise JegalError(f"in {file}, {nested[0]} holds several values, and a setting takes one")
    return {k: None if isinstance(v, str) and means_none(v) else v for k, v in values.items()}


def _validate(values: Mapping[str, Any]) -> Settings:
    known = list(flatten(Settings().model_dump()))
    tree: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        if key == _EXTRA_LOSSES:
            raise JegalError(f"give each loss its own weight, as in {key}.NAME=0.1")
        if key.startswith(f"{_EXTRA_LOSSES}."):
            if value is not None:
                extra = tree.setdefault("loss", {}).setdefault("extra", {})
                extra[key.removeprefix(f"{_EXTRA_LOSSES}.")] = value
            continue
        if key not in known:
            raise JegalError(f"unknown setting {key!r}: the nearest is {_nearest(key, known)!r}")
        if _names_a_folder(key, value):
            value = str(Path(value).absolute())  # workers, and later commands, start elsewhere
        if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
            raise JegalError(f"bad setting {key}={value!r}: it holds an unreadable character")
        section, name = key.split(".")
        tree.setdefault(section, {})[name] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise JegalError(" ".join(_explain(error, values).split())) from error


def _explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    """The first bad setting. One that takes several types has a complaint from each."""
    causes: dict[str, list[str]] = {}
    for each in error.errors():
        place = ".".join(map(str, each["loc"]))
        key = next((key for key in values if place.startswith(f"{key}.")), place)
        causes.setdefault(key, []).append(each["msg"].removeprefix("Value error, "))
    key = next(iter(causes))
    given = f"={values[key]}" if key in values else ""
    return f"bad setting {key}{given}: {'; or '.join(causes[key])}"


def _nearest(key: str, known: list[str]) -> str:
    same_name = [other for other in known if other.split(".")[-1] == key.split(".")[-1]]
    return (same_name or difflib.get_close_matches(key, known, n=1, cutoff=0))[0]
