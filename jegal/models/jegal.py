"""JEGAL: gesture frames and spoken words, embedded in one space."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import BaseModel
from torch import Tensor, nn

from jegal.errors import JegalError
from jegal.models.audio import AudioEncoder
from jegal.models.inputs import (
    AudioBatch,
    ContentBatch,
    GestureBatch,
    Sample,
    TextBatch,
    pack_content,
    pack_gestures,
)
from jegal.models.motion import MotionEncoder, describe_motion
from jegal.models.packing import mean_by_group
from jegal.models.text import text_backbone
from jegal.models.transformer import Encoder, sinusoids, two_layers
from jegal.settings import ModelSettings


class Inputs(BaseModel, frozen=True):
    """What the data and the backbones fix about a network, as opposed to its settings."""

    visual: Literal["keypoints", "features", "rgb"]
    visual_shape: tuple[int, ...]  # of one frame: (K, 3) or (D,)
    text_width: int


class Jegal(nn.Module):
    def __init__(self, settings: ModelSettings, inputs: Inputs) -> None:
        super().__init__()
        self.settings, self.inputs = settings, inputs
        width, heads, dropout = settings.width, settings.heads, settings.dropout
        if inputs.text_width % heads:
            raise JegalError(
                f"model.heads={heads} does not divide the text encoder's width, {inputs.text_width}"
            )
        frozen = inputs.visual == "rgb"
        self.motion_encoder = None if frozen else MotionEncoder(inputs.visual_shape, width)
        self.gesture_input = nn.Sequential(
            nn.Linear(inputs.visual_shape[0] if frozen else width, width),
            nn.LayerNorm(width),
            nn.ReLU(),
            nn.Linear(width, width),
        )
        self.gesture_encoder = Encoder(width, settings.gesture_layers, heads, dropout)
        self.gesture_output = nn.Linear(width, width)
        self.gesture_alignment = two_layers(width, width)

        self.text_backbone = text_backbone(settings.text_encoder)
        self.text_encoder = Encoder(inputs.text_width, settings.text_layers, heads, dropout)
        self.text_output = nn.Linear(inputs.text_width, width // 2)
        self.audio_encoder = AudioEncoder(settings)
        self.fusion = two_layers(width, width)
        self.content_alignment = two_layers(width, width)

    def pack_gestures(self, samples: Sequence[Sample]) -> GestureBatch:
        visuals = [np.asarray(sample.visual) for sample in samples]
        if self.motion_encoder is not None:
            visuals = [describe_motion(motion) for motion in visuals]
        return pack_gestures(visuals)

    def pack_content(self, samples: Sequence[Sample]) -> ContentBatch:
        return pack_content(samples, self.text_backbone, self.settings.last_word_includes_end)

    def embed_gestures(self, batch: GestureBatch) -> Tensor:
        """Unit vectors, [total frames, width]."""
        rows = batch.visual.float()
        if self.motion_encoder is not None:
            rows = self.motion_encoder(rows, batch.frames)
        longest = torch.arange(batch.frames.mask.shape[1], device=rows.device)
        positions = sinusoids(longest, self.settings.width).index_select(0, batch.frames.position)
        rows = self.gesture_encoder(self.gesture_input(rows) + positions, batch.frames)
        return F.normalize(self.gesture_alignment(self.gesture_output(rows)).float(), dim=1)

    def embed_content(self, batch: ContentBatch) -> Tensor:
        """Unit vectors, [total words, width]. A word's missing modality is zeros."""
        count = len(batch.spans)
        halves = [self._spoken(batch.audio, count), self._written(batch.text, count)]
        fused = self.content_alignment(self.fusion(torch.cat(halves, dim=1)))
        return F.normalize(fused.float(), dim=1)

    def _spoken(self, audio: AudioBatch, count: int) -> Tensor:
        # Batch norm waits for every worker, so in training it runs even on an empty strip.
        if not len(audio.word) and not self.training:
            return self._absent(count)
        frames = self.audio_encoder(audio.mel, audio.valid)
        return mean_by_group(frames.index_select(0, audio.frame), audio.word, count)

    def _written(self, text: TextBatch, count: int) -> Tensor:
        if not len(text.tokens):
            return self._absent(count)
        hidden = self.text_backbone(text.sentences.pad(text.tokens), text.sentences.mask)
        tokens = self.text_output(self.text_encoder(text.sentences.unpad(hidden), text.sentences))
        # Tokens that belong to no word fall into a first group, which is dropped.
        return mean_by_group(tokens, text.word + 1, count + 1)[1:]

    def _absent(self, count: int) -> Tensor:
        return self.text_output.weight.new_zeros(count, self.settings.width // 2)
