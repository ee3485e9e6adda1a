"""Loading a frozen Hugging Face model, at one revision."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from jegal.errors import JegalError, one_line
from jegal.hub import fetch_model, revision_of
from jegal.models.seeding import own_random_state
from jegal.plugins import Plugins
from jegal.privacy import private_environment

Part = TypeVar("Part")


def is_pretrained(name: str | None, plugins: Plugins) -> bool:
    """Whether an encoder's setting names a Hugging Face model, and not a registered class."""
    if not name or name in plugins:
        return False
    return "/" in name or os.path.isdir(name)  # noqa: PTH112 (which takes a name of any length)


def current_revision(name: str) -> str:
    """The revision that a new model will record, downloaded if need be."""
    return revision_of(fetch_model(name))


@dataclass(frozen=True)
class Pretrained:
    name: str  # on the Hub, or a folder
    revision: str | None
    role: str  # for errors, such as "a text encoder"

    @property
    def folder(self) -> Path:
        return fetch_model(self.name, self.revision)

    @property
    def key(self) -> str:
        """A folder name for its stored features."""
        name = re.sub(r"[^A-Za-z0-9_-]", "_", Path(self.name).name)[:50]
        return f"{name}-{re.sub('[^0-9a-f]', '', str(self.revision))[-16:]}"

    @private_environment()
    def load(self, auto_class: str, **options: Any) -> Any:
        """One of its parts, by the name of a class such as AutoConfig."""
        import transformers  # slow to import, and the usual encoders do without it

        def reader(folder: Path) -> Any:
            loader = getattr(transformers, auto_class)
            return loader.from_pretrained(folder, trust_remote_code=False, **options)

        with _quiet_transformers():
            return self.read(reader)

    def read(self, reader: Callable[..., Part], *arguments: Any) -> Part:
        """One of its parts, by a function of its folder."""
        folder = self.folder
        try:
            return reader(folder, *arguments)
        except Exception as error:  # tokenizers raises the base class for a damaged file
            raise self.unusable(one_line(error)) from error

    def network(self, **options: Any) -> Any:
        with own_random_state(), torch.inference_mode(False):
            return self.load("AutoModel", **options).float().eval().requires_grad_(False)

    def unusable(self, cause: str) -> JegalError:
        return JegalError(f"{self.name} cannot be used as {self.role}: {cause}")


def move(network: Any, device: torch.device) -> Any:
    if next(network.parameters()).device != device:
        with torch.inference_mode(False):  # or its weights could never be used outside that mode
            network.to(device)
    return network


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Without its progress bars, and its remarks about the layers that are left out."""
    from huggingface_hub import utils as hub
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    hub_bars = not hub.are_progress_bars_disabled()
    logging.set_verbosity_error()
    if bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()  # which also turns on the Hub's
            if not hub_bars:
                hub.disable_progress_bars()
