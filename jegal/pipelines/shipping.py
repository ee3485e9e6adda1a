"""Getting a model folder to actors on nodes that cannot see the driver's disk."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from jegal.tasks.model import Model


@dataclass(frozen=True)
class Shipped:
    files: dict[str, bytes]

    @classmethod
    def of(cls, folder: Path) -> "Shipped":
        return cls({file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()})

    def open(self, precision: str = "auto", asr: str | None = None) -> Model:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self.files.items():
                Path(folder, name).write_bytes(content)
            return Model(Path(folder), precision, asr=asr)
