"""Running one TensorFlow Lite network on a square region of a frame, on one core."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from jegal.tracking.opencv import cv2


@dataclass(frozen=True)
class Region:
    """A square at any angle, in pixels of the frame."""

    centre: np.ndarray
    up: np.ndarray  # from the centre to the middle of the top edge

    @classmethod
    def upright(cls, centre: np.ndarray | tuple[float, float], side: float) -> "Region":
        return cls(np.asarray(centre, float), np.array([0, -side / 2]))

    def to_frame(self, side: int) -> np.ndarray:
        """The affine map [2, 3] from a picture of the region, `side` pixels wide, to the frame."""
        right = np.array([-self.up[1], self.up[0]])
        corner = self.centre - right + self.up
        return np.column_stack([right * 2 / side, -self.up * 2 / side, corner])

    def cut(self, frame: np.ndarray, side: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            frame, self.to_frame(side), (side, side), flags=flags, borderMode=border
        )

    def grey(self, frame: np.ndarray, side: int) -> np.ndarray:
        """A grey picture of the region, averaged down from twice the size to lessen noise."""
        large = cv2.cvtColor(self.cut(frame, 2 * side), cv2.COLOR_RGB2GRAY)
        return cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA)


class Network:
    """Takes pixels scaled from `darkest` to 1, and computes only the numbered `outputs`."""

    def __init__(self, file: Path, outputs: tuple[int, ...], darkest: float, border: int) -> None:
        self._darkest, self._border = darkest, border
        with _quiet_stderr():
            self._interpreter = Interpreter(model_content=_pruned(file, outputs), num_threads=1)
            self._interpreter.allocate_tensors()
        (pixels,) = self._interpreter.get_input_details()
        self._input, self.side = pixels["index"], int(pixels["shape"][1])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, frame: np.ndarray, region: Region) -> list[np.ndarray]:
        pixels = region.cut(frame, self.side, self._border)
        scaled = np.multiply(pixels, (1 - self._darkest) / 255, dtype=np.float32)
        if self._darkest:
            scaled += self._darkest
        self._interpreter.set_tensor(self._input, scaled[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._outputs]

    def to_frame(self, points: np.ndarray, region: Region) -> np.ndarray:
        """Move `points` [..., 2] from the network's pixels to the frame's."""
        affine = region.to_frame(self.side)
        return points @ affine[:, :2].T + affine[:, 2]


def _pruned(file: Path, outputs: tuple[int, ...]) -> bytes:
    """The network without the operations that only its other outputs need."""
    content = file.read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = model.subgraphs[0]
    if len(outputs) == len(graph.outputs):
        return content
    graph.outputs = [graph.outputs[index] for index in outputs]
    needed, kept = set(graph.outputs), []
    for operation in reversed(graph.operators):
        if needed.intersection(operation.outputs):
            needed.update(operation.inputs)
            kept.append(operation)
    graph.operators, model.signatureDefs = kept[::-1], None
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@contextmanager
def _quiet_stderr() -> Iterator[None]:
    """The runtime announces itself from C++, and has no setting to stop it."""
    saved = os.dup(2)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
