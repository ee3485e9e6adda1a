"""Encoders and losses from outside the package, found by name.

A class is registered with a decorator, or by an entry point of an installed package. Settings and
model folders hold only its name, which is never used as an import path.
"""

import pickle
import re
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import TypeVar

from jegal.errors import JegalError, one_line

Class = TypeVar("Class", bound=type)
Registered = dict[str, dict[str, bytes]]  # by entry point group and name, each class pickled

# No slash, which marks a Hugging Face name, and no dot, which separates the parts of a setting.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


class Plugins:
    """The classes of one kind. `name in plugins` imports nothing; `plugins[name]` is the class."""

    def __init__(self, kind: str, group: str) -> None:
        self.kind, self.group = kind, group
        self._decorator = f"jegal.register_{kind.replace(' ', '_')}"
        # A class from another process stays pickled until it is asked for.
        self._classes: dict[str, type | bytes] = {}

    def register(self, name: str) -> Callable[[Class], Class]:
        """A later class replaces an earlier one of its name, so a notebook's cell can be rerun."""
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise JegalError(
                f"{self._decorator} takes a name of letters, digits, _ and -, as in "
                f'@{self._decorator}("mine"), not {name!r}'
            )

        def decorate(cls: Class) -> Class:
            if not isinstance(cls, type):
                raise JegalError(f"{self._decorator} decorates a class, not {cls!r}")
            self._classes[name] = cls
            return cls

        return decorate

    def names(self) -> list[str]:
        return sorted({*self._classes, *entry_points(group=self.group).names})

    def __contains__(self, name: str) -> bool:
        return name in self._classes or name in self.names()

    def __getitem__(self, name: str) -> type:
        if name not in self:
            known = f" (there are: {', '.join(names)})" if (names := self.names()) else ""
            raise JegalError(
                f"no {self.kind} is registered as {name!r}{known}: decorate its class with "
                f"@{self._decorator}({name!r}), or install a package that has it as an entry "
                f"point in the group {self.group}"
            )
        found = self._classes.get(name)
        if isinstance(found, type):
            return found
        try:
            cls = pickle.loads(found) if found else entry_points(group=self.group)[name].load()
        except Exception as error:  # importing another's code can raise anything
            raise JegalError(
                f"the {self.kind} {name!r} cannot be loaded here ({one_line(error)})"
            ) from error
        if not isinstance(cls, type):
            raise JegalError(f"the entry point {name!r} in {self.group} is not a class")
        if found:
            self._classes[name] = cls
        return cls

    def pickled(self) -> dict[str, bytes]:
        if not self._classes:
            return {}
        import cloudpickle  # unlike pickle, it can copy a class of `__main__` or of a notebook

        return {
            name: found if isinstance(found, bytes) else cloudpickle.dumps(found)
            for name, found in self._classes.items()
        }

    def restore(self, pickled: dict[str, bytes]) -> None:
        self._classes.update(pickled)


VISUAL_ENCODERS = Plugins("visual encoder", "jegal.visual_encoders")
AUDIO_ENCODERS = Plugins("audio encoder", "jegal.audio_encoders")
LOSSES = Plugins("loss", "jegal.losses")
_ALL = (VISUAL_ENCODERS, AUDIO_ENCODERS, LOSSES)


def register_visual_encoder(name: str) -> Callable[[Class], Class]:
    """Decorate a class so that the setting `model.visual_encoder` can name it."""
    return VISUAL_ENCODERS.register(name)


def register_audio_encoder(name: str) -> Callable[[Class], Class]:
    """Decorate a class so that the setting `model.audio_encoder` can name it."""
    return AUDIO_ENCODERS.register(name)


def register_loss(name: str) -> Callable[[Class], Class]:
    """Decorate a class so that the setting `loss.extra.NAME` can give it a weight."""
    return LOSSES.register(name)


def registered() -> Registered:
    """What this process has registered in Python, to be sent to a worker."""
    return {plugins.group: plugins.pickled() for plugins in _ALL}


def restore(classes: Registered) -> None:
    """In a worker: register what `registered()` gave in the process that started it."""
    for plugins in _ALL:
        plugins.restore(classes[plugins.group])
