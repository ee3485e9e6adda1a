"""Getting a model folder to workers on nodes that cannot see the driver's disk."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jegal.hub import BUNDLED, keep_bundled_models

if TYPE_CHECKING:
    from jegal.inference.model import JegalModel


@dataclass(frozen=True)
class SerialisedModel:
    """A folder's path, or its files once it has been pickled for a Ray worker."""

    content: Path | dict[str, bytes]

    def __reduce__(self) -> tuple[Any, ...]:
        content = self.content
        if (
            isinstance(content, Path)
            and "ray" in sys.modules
            and sys.modules["ray"].is_initialized()
        ):
            from jegal.models.folder import read_description

            read_description(content)  # refuses any other folder before all of it is read
            files = filter(Path.is_file, [*content.iterdir(), *(content / BUNDLED).rglob("*")])
            content = {str(file.relative_to(content)): file.read_bytes() for file in files}
        return SerialisedModel, (content,)

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """The model as a local folder, for the length of the block."""
        if isinstance(self.content, Path):
            yield self.content
            return
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self.content.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            keep_bundled_models(Path(folder))
            yield Path(folder)

    def open(self, precision: str = "auto", asr: str | None = None) -> "JegalModel":
        from jegal.inference.model import JegalModel  # and so torch, which a driver does not need

        with self.unpacked() as folder:
            return JegalModel(folder, precision, asr=asr)
