"""JEGAL: gesture frames and spoken words, embedded in one space."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field, model_validator
from torch import Tensor, nn

from jegal.corpus.samples import Sample
from jegal.errors import JegalError
from jegal.keypoints.layouts import Layout
from jegal.models.encoders.audio import AudioEncoder
from jegal.models.encoders.motion import MotionEncoder, describe_motion
from jegal.models.encoders.text import text_backbone
from jegal.models.gestsync.inputs import prepare
from jegal.models.gestsync.networks import sync_network
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.models.inputs import (
    ContentBatch,
    GestureBatch,
    TextBatch,
    pack_content,
    pack_gestures,
)
from jegal.models.packing import mean_by_group
from jegal.models.sync_head import SyncHead
from jegal.models.transformer import Dropout, Transformer, sinusoids, two_layers
from jegal.settings import ModelSettings, SyncSettings

MAX_VALUES = 16_384


class Inputs(BaseModel, frozen=True):
    """What the data and the backbones fix about a network, as opposed to its settings."""

    visual: Literal["keypoints", "features", "rgb"]
    # Of one frame: (K, 3) or (D,).
    visual_shape: tuple[Annotated[int, Field(ge=1, le=MAX_VALUES)], ...] = Field(min_length=1)
    # The name of each of the K points, or "" for one that training never showed.
    layout: Layout | None = None
    text_width: int = Field(ge=0, le=MAX_VALUES)
    # Of a GestSync network that is part of this one. A frozen one of the released shape is not:
    # its features are computed once, and `visual_shape` is theirs.
    backbone: SyncSettings | None = None

    @model_validator(mode="after")
    def _is_a_frame(self) -> Self:
        if self.visual != "rgb" and self.visual_shape[1:] not in ((), (3,)):
            raise ValueError("visual_shape is neither keypoints nor features")
        if self.visual == "keypoints" and len(self.layout or ()) != self.visual_shape[0]:
            raise ValueError("layout does not name each point")
        return self

    @property
    def stores_features(self) -> bool:
        return self.visual == "rgb" and len(self.visual_shape) == 1

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """Of one frame as it is given, before any backbone."""
        return FRAME_SHAPE if self.visual == "rgb" else self.visual_shape


class Jegal(nn.Module):
    def __init__(self, settings: ModelSettings, inputs: Inputs) -> None:
        super().__init__()
        self.settings, self.inputs = settings, inputs
        width, heads, dropout = settings.width, settings.heads, settings.dropout
        if inputs.text_width % heads:
            raise JegalError(
                f"model.heads={heads} does not divide the text encoder's width, {inputs.text_width}"
            )
        self.backbone = self.motion_encoder = None
        seen_width = inputs.visual_shape[0]
        if inputs.backbone:
            self.backbone = sync_network(inputs.backbone, inputs.visual_shape[0]).eval()
            seen_width = self.backbone.feature_width
            for name, parameter in self.backbone.named_parameters():
                watches = not name.startswith(("audio", "similarity"))
                parameter.requires_grad_(settings.tune_backbone and watches)
        elif inputs.visual != "rgb":
            self.motion_encoder = MotionEncoder(inputs.visual_shape, settings)
            seen_width = width
        if settings.shallow:
            self.gesture_output = nn.Linear(seen_width, width)
        else:
            self.gesture_input = nn.Sequential(
                nn.Linear(seen_width, width),
                nn.LayerNorm(width),
                nn.ReLU(),
                nn.Linear(width, width),
            )
            self.gesture_encoder = Transformer(width, settings.gesture_layers, heads, dropout)
            self.gesture_output = nn.Linear(width, width)
            self.gesture_alignment = two_layers(width, width)

        self.text_backbone = text_backbone(settings.text_encoder, settings.text_depth)
        self.text_dropout = Dropout(settings.input_dropout)
        self.text_encoder = Transformer(inputs.text_width, settings.text_layers, heads, dropout)
        self.text_output = nn.Linear(inputs.text_width, width // 2)
        self.audio_encoder = AudioEncoder(settings)
        self.fusion = nn.Identity() if settings.shallow else two_layers(width, width)
        self.content_alignment = nn.Identity() if settings.shallow else two_layers(width, width)
        self.sync = SyncHead(width) if settings.sync_head else None

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.backbone:  # its batch statistics stay those that it was pretrained with
            self.backbone.eval()
        return self

    def pack_gestures(self, samples: Sequence[Sample]) -> GestureBatch:
        visuals = [sample.visual_in(self.inputs.layout) for sample in samples]
        if self.motion_encoder is not None:
            visuals = [describe_motion(motion) for motion in visuals]
        elif self.backbone:
            visuals = [prepare(visual, self.backbone.settings).numpy() for visual in visuals]
        return pack_gestures(visuals)

    def pack_content(self, samples: Sequence[Sample]) -> ContentBatch:
        return pack_content(samples, self.text_backbone, self.settings.last_word_includes_end)

    def embed_gestures(self, batch: GestureBatch) -> Tensor:
        """Unit vectors, [total frames, width]."""
        longest = torch.arange(batch.frames.mask.shape[1], device=batch.visual.device)
        if self.backbone:
            clips = batch.visual.split(batch.frames.counts.tolist())
            rows = torch.cat([self.backbone.features(c[None], longest[: len(c)])[0] for c in clips])
        elif self.motion_encoder is not None:
            rows = self.motion_encoder(batch.visual.float(), batch.frames)
        else:
            rows = batch.visual.float()
        if self.settings.shallow:
            return F.normalize(self.gesture_output(rows).float(), dim=1)
        positions = sinusoids(longest, self.settings.width).index_select(0, batch.frames.position)
        rows = self.gesture_encoder(self.gesture_input(rows) + positions, batch.frames)
        return F.normalize(self.gesture_alignment(self.gesture_output(rows)).float(), dim=1)

    def embed_content(self, batch: ContentBatch) -> Tensor:
        """Unit vectors, [total words, width]. A word's missing modality is zeros."""
        return self.embed_speech(batch)[0]

    def embed_speech(self, batch: ContentBatch) -> tuple[Tensor, Tensor]:
        """The same, and the audio CNN's output for each frame of the strip."""
        count, audio = len(batch.spans), batch.audio
        heard = self._absent(1)
        # Batch norm waits for every worker, so in training it runs even on an empty strip.
        if len(audio.word) or self.training:
            heard = self.audio_encoder(audio.mel, audio.valid)
        spoken = mean_by_group(heard.index_select(0, audio.frame), audio.word, count)
        fused = self._fuse(spoken, self._written(batch.text, count))
        return F.normalize(fused.float(), dim=1), heard

    def _fuse(self, spoken: Tensor, written: Tensor) -> Tensor:
        kind = self.settings.fusion
        if kind == "concatenate":
            return self.content_alignment(self.fusion(torch.cat([spoken, written], dim=1)))
        has_sound, has_text = (half.any(1, keepdim=True) for half in (spoken, written))
        if kind == "average":
            mean = (spoken + written) / (1 + (has_sound & has_text))
            return self.content_alignment(self.fusion(mean.repeat(1, 2)))
        # Nothing is fused, so the two networks serve as a head for each.
        return torch.where(
            has_text if kind == "pairwise_text" else ~has_sound,
            self.fusion(written.repeat(1, 2)),
            self.content_alignment(spoken.repeat(1, 2)),
        )

    def _written(self, text: TextBatch, count: int) -> Tensor:
        if not len(text.tokens):
            return self._absent(count)
        hidden = self.text_backbone(text.sentences.pad(text.tokens), text.sentences.mask)
        rows = self.text_dropout(text.sentences.unpad(hidden))
        tokens = self.text_output(self.text_encoder(rows, text.sentences))
        # Tokens that belong to no word fall into a first group, which is dropped.
        return mean_by_group(tokens, text.word + 1, count + 1)[1:]

    def _absent(self, count: int) -> Tensor:
        return self.text_output.weight.new_zeros(count, self.settings.width // 2)
