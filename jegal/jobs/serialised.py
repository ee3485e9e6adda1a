"""Getting a model folder to actors on nodes that cannot see the driver's disk."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jegal.inference.model import Model


@dataclass(frozen=True)
class SerialisedModel:
    files: dict[str, bytes]

    @classmethod
    def of(cls, folder: Path) -> "SerialisedModel":
        return cls({file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()})

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """The model as a local folder, for the length of the block."""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self.files.items():
                Path(folder, name).write_bytes(content)
            yield Path(folder)

    def open(self, precision: str = "auto", asr: str | None = None) -> Model:
        with self.unpacked() as folder:
            return Model(folder, precision, asr=asr)
