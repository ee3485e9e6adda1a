"""Score how well gestures and sound are synchronised, frame by frame."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.corpus.samples import Sample
from jegal.errors import JegalError
from jegal.inference.encoder import ArrayEncoder
from jegal.inference.visual import VisualInput
from jegal.inference.windows import frame_windows, over_frame_windows
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.models.folder import (
    Description,
    frozen_encoder,
    has_frozen_backbone,
    load_backbone,
    load_trainable,
    read_description,
)
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.networks import RELEASED, sync_network
from jegal.models.gestsync.rgb import GestSync
from jegal.models.jegal import Jegal
from jegal.models.precision import autocast, compute_dtype, default_device
from jegal.models.seeding import own_random_state
from jegal.recordings.tracks import PersonTrack

_WINDOW_FRAMES = 250
_CENTRES_AT_ONCE = 32  # for the networks that run once for each window


class Synchrony:
    """Per-frame unit vectors of gestures and of sound, with a high cosine when in sync."""

    def __init__(
        self,
        network: SyncNetwork | Jegal,
        frame_shape: tuple[int, ...],
        device: torch.device,
        dtype: torch.dtype,
        visual: VisualInput | None = None,
    ) -> None:
        """Without `visual`, as during training, it takes arrays and no tracks."""
        self.frame_shape, self.reads_crops = frame_shape, len(frame_shape) == 3
        self._network, self._device, self._dtype, self._visual = network, device, dtype, visual
        self.layout = network.inputs.layout if isinstance(network, Jegal) else network.layout
        self._frozen = visual.frozen if visual else None

    @property
    def visual(self) -> VisualInput:
        assert self._visual is not None
        return self._visual

    def encode_track(self, track: PersonTrack, frames: range) -> np.ndarray:
        """`frames` of a person's track → [T, parts of the body, D]."""
        return self.visual.embed(track, frames, self._encode_motion)

    def encode_motion(self, frames: np.ndarray) -> np.ndarray:
        """As `encode_track`, for an array of keypoints, masked crops or stored features."""
        if self._frozen and frames.ndim == 2:
            return _windowed(frames, self._encode_motion)
        if frames.shape[1:] != self.frame_shape:
            raise JegalError(
                f"the frames have shape {list(frames.shape[1:])}, but this model reads "
                f"{list(self.frame_shape)}"
            )
        return _windowed(self._frozen(frames) if self._frozen else frames, self._encode_motion)

    def encode_motion_clips(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """`encode_motion` of short clips of one length, [N, T, parts of the body, D]."""
        network = self._network
        if self.reads_crops or isinstance(network, Jegal) or network.span_frames == 1:
            return np.stack([self.encode_motion(clip) for clip in clips])
        prepared = torch.stack([network.prepare(clip) for clip in clips])
        return self._each_frame(network.encode_motion, prepared, 1)

    def encode_audio(self, audio: np.ndarray, first: int = 0) -> np.ndarray:
        """int16 samples of any length, from frame `first` of their file → [T, D]."""
        filled = np.pad(audio, (0, -len(audio) % SAMPLES_PER_FRAME))
        return _windowed(filled.reshape(-1, SAMPLES_PER_FRAME), self._encode_audio, first)

    def _encode_motion(self, visual: np.ndarray) -> np.ndarray:
        if isinstance(self._network, SyncNetwork):
            if self._frozen:  # the stored features already are this network's output
                return _unit(torch.from_numpy(visual[:, None]))
            prepared = self._network.prepare(visual)[None]
            return self._each_frame(self._network.encode_motion, prepared, 1)[0]
        encoder = ArrayEncoder(self._network, self._device, self._dtype)
        return encoder.encode_motion(encoder.gestures([Sample(visual=visual)])[0])[:, None]

    def _encode_audio(self, frames: np.ndarray) -> np.ndarray:
        if isinstance(self._network, SyncNetwork):
            samples = torch.from_numpy(frames.astype(np.float32).reshape(1, -1))
            sound = self._network.describe_sound(samples.to(self._device))
            rows_per_frame = sound.shape[1] // len(frames)
            return self._each_frame(self._network.encode_audio, sound, rows_per_frame)[0]
        return ArrayEncoder(self._network, self._device, self._dtype).encode_audio(frames.ravel())

    def _each_frame(
        self, branch: Callable[[Tensor, Tensor], Tensor], rows: Tensor, rows_per_frame: int
    ) -> np.ndarray:
        assert isinstance(self._network, SyncNetwork)
        frames, reach = (
            rows.shape[1] // rows_per_frame,
            self._network.settings.window_frames // 2 + 1,
        )
        step = frames if self._network.span_frames > 1 else _CENTRES_AT_ONCE
        rows, parts = rows.to(self._device), []
        for first in range(0, frames, step):
            begin, stop = max(0, first - reach), min(first + step, frames)
            seen = rows[:, begin * rows_per_frame : (stop + reach) * rows_per_frame]
            with torch.no_grad(), autocast(self._device, self._dtype):
                parts.append(branch(seen, torch.arange(first, stop, device=seen.device) - begin))
        return _unit(torch.cat(parts, dim=1))


def open_synchrony(folder: Path, precision: str = "auto", device: str | None = None) -> Synchrony:
    description = read_description(folder)
    place = torch.device(device) if device else default_device()
    frozen = load_backbone(folder) if has_frozen_backbone(folder, description) else None
    network = load_trainable(folder, description)
    return synchrony_of(network, frozen, description, place, compute_dtype(precision, place))


def synchrony_of(
    network: SyncNetwork | Jegal,
    frozen: GestSync | None,
    description: Description,
    device: torch.device,
    dtype: torch.dtype,
) -> Synchrony:
    """Use a GestSync model's network, or else a JEGAL model's sync head, or else its backbone."""
    if isinstance(network, Jegal) and network.sync is None:
        if frozen:
            with own_random_state():
                network = sync_network(RELEASED, None).eval()
            network.load_state_dict(frozen.state_dict())
        elif network.backbone and not network.settings.tune_backbone:
            network = network.backbone
        else:
            raise JegalError(
                "this model cannot tell whether gestures and sound go together: train one with "
                "model.sync_head=true, or use `jegal pretrain`"
            )
    features = frozen_encoder(description, frozen, device, dtype)
    visual = VisualInput(description, features)
    return Synchrony(network.to(device), description.inputs.frame_shape, device, dtype, visual)


def agreement(
    motion_vectors: np.ndarray, audio_vectors: np.ndarray, shifts: Sequence[int], first: int = 0
) -> np.ndarray:
    """[T, shifts]: each gesture frame t against the sound at `first` + t + shift; NaN outside it.

    Of the body's parts, the one that agrees best counts.
    """
    scores = np.full((len(motion_vectors), len(shifts)), np.nan, np.float32)
    for column, shift in enumerate(shifts):
        lead = first + shift
        begin, stop = max(0, -lead), min(len(motion_vectors), len(audio_vectors) - lead)
        if begin < stop:
            heard = audio_vectors[begin + lead : stop + lead]
            scores[begin:stop, column] = np.einsum(
                "tpd,td->tp", motion_vectors[begin:stop], heard
            ).max(1)
    return scores


def _windowed(
    rows: np.ndarray, embed: Callable[[np.ndarray], np.ndarray], first: int = 0
) -> np.ndarray:
    frames = range(first, first + len(rows))
    windows = frame_windows(frames, frames, _WINDOW_FRAMES)
    return over_frame_windows(lambda _: [rows], embed, windows)


def _unit(vectors: Tensor) -> np.ndarray:
    return F.normalize(vectors.float(), dim=-1).cpu().numpy()
