"""JEGAL: gesture frames and spoken words, embedded in one space."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field, model_validator
from torch import Tensor, nn

from jegal.corpus.samples import Sample
from jegal.errors import JegalError
from jegal.keypoints.layouts import Layout
from jegal.models.encoders.audio import MelEncoder
from jegal.models.encoders.base import AudioEncoder, Encoder, VisualEncoder
from jegal.models.encoders.motion import GestSyncEncoder, MotionEncoder, StoredFeatures
from jegal.models.encoders.speech import SpeechEncoder, speech_features
from jegal.models.encoders.text import language_model
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.models.inputs import (
    AudioBatch,
    ContentBatch,
    GestureBatch,
    TextBatch,
    as_tensor,
    pack_content,
    pack_gestures,
    to_device,
)
from jegal.models.packing import Packing, mean_by_group
from jegal.models.sync_head import SyncHead
from jegal.models.transformer import Dropout, Transformer, sinusoids, two_layers
from jegal.plugins import AUDIO_ENCODERS, VISUAL_ENCODERS, Plugins
from jegal.settings import ModelSettings, SyncSettings

MAX_VALUES = 16_384
# How the visual encoder's tensors were named up to model format 2.
_RENAMED = {"motion_encoder.": "visual_encoder.", "backbone.": "visual_encoder.network."}


class Inputs(BaseModel, frozen=True):
    """What the data and the encoders fix about a network, as opposed to its settings."""

    visual: Literal["keypoints", "features", "rgb"]
    # Of one frame: (K, 3) or (D,).
    visual_shape: tuple[Annotated[int, Field(ge=1, le=MAX_VALUES)], ...] = Field(min_length=1)
    # The name of each of the K points, or "" for one that training never showed.
    layout: Layout | None = None
    # Of the keypoint encoder. In 1, of model formats 1 and 2, a missing point lies at the origin.
    motion_version: Literal[1, 2] = 2
    text_width: int = Field(ge=0, le=MAX_VALUES)
    # Of each frozen Hugging Face encoder, as `hub.revision_of` gives it.
    text_revision: str | None = None
    visual_revision: str | None = None
    audio_revision: str | None = None
    audio_width: int = Field(default=0, ge=0, le=MAX_VALUES)  # of that audio encoder's features
    # Of a GestSync network that is part of this one. A frozen one of the released shape is not:
    # its features are computed once, and `visual_shape` is theirs.
    backbone: SyncSettings | None = None

    @model_validator(mode="after")
    def _is_a_frame(self) -> Self:
        if self.visual != "rgb" and self.visual_shape[1:] not in ((), (3,)):
            raise ValueError("visual_shape is neither keypoints nor features")
        if self.visual == "keypoints" and self.visual_shape != (len(self.layout or ()), 3):
            raise ValueError("layout does not name each point")
        return self

    @property
    def stores_features(self) -> bool:
        return self.visual == "rgb" and len(self.visual_shape) == 1

    @property
    def revisions(self) -> list[str]:
        """Of the pretrained encoders whose weights are not in the model's folder."""
        return list(filter(None, [self.text_revision, self.visual_revision, self.audio_revision]))

    def pretrained_encoders(self, settings: ModelSettings) -> list[tuple[str, str | None]]:
        """The name and revision of each Hugging Face model that the network needs."""
        others = (
            (settings.visual_encoder, self.visual_revision),
            (settings.audio_encoder, self.audio_revision),
        )
        pinned = [(name, revision) for name, revision in others if name and revision]
        return [(settings.text_encoder, self.text_revision), *pinned]

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """Of one frame as it is given, before any backbone."""
        return FRAME_SHAPE if self.visual == "rgb" else self.visual_shape


def _visual_encoder(settings: ModelSettings, inputs: Inputs) -> VisualEncoder:
    given = inputs.visual_shape, inputs.layout, settings
    if inputs.backbone:
        return GestSyncEncoder(*given, inputs.backbone)
    if inputs.visual_revision:  # an image model's features say nothing of motion yet
        return MotionEncoder(*given)
    if settings.visual_encoder:
        return registered_class(VISUAL_ENCODERS, settings.visual_encoder, VisualEncoder)(*given)
    if inputs.stores_features:
        return StoredFeatures(*given)
    return MotionEncoder(*given, inputs.motion_version)


def _audio_encoder(settings: ModelSettings, inputs: Inputs) -> AudioEncoder:
    if settings.audio_encoder and inputs.audio_revision:
        frozen = speech_features(settings.audio_encoder, inputs.audio_revision)
        return SpeechEncoder(settings, frozen, inputs.audio_width)
    if settings.audio_encoder:
        return registered_class(AUDIO_ENCODERS, settings.audio_encoder, AudioEncoder)(settings)
    return MelEncoder(settings)


def registered_class(plugins: Plugins, name: str, base: type[Encoder]) -> Any:
    if not issubclass(found := plugins[name], base):
        raise JegalError(f"the {plugins.kind} {name!r} must subclass jegal.{base.__name__}")
    return found


class Jegal(nn.Module):
    def __init__(self, settings: ModelSettings, inputs: Inputs) -> None:
        super().__init__()
        self.settings, self.inputs = settings, inputs
        width, heads, dropout = settings.width, settings.heads, settings.dropout
        if inputs.text_width % heads:
            raise JegalError(
                f"model.heads={heads} does not divide the text encoder's width, {inputs.text_width}"
            )
        self.visual_encoder = _visual_encoder(settings, inputs)
        visual_width = self.visual_encoder.width
        if settings.shallow:
            self.gesture_output = nn.Linear(visual_width, width)
        else:
            self.gesture_input = nn.Sequential(
                nn.Linear(visual_width, width),
                nn.LayerNorm(width),
                nn.ReLU(),
                nn.Linear(width, width),
            )
            self.gesture_encoder = Transformer(width, settings.gesture_layers, heads, dropout)
            self.gesture_output = nn.Linear(width, width)
            self.gesture_alignment = two_layers(width, width)

        self.language_model = language_model(
            settings.text_encoder, settings.text_depth, inputs.text_revision
        )
        self.text_dropout = Dropout(settings.input_dropout)
        self.text_encoder = Transformer(inputs.text_width, settings.text_layers, heads, dropout)
        self.text_output = nn.Linear(inputs.text_width, width // 2)
        self.audio_encoder = _audio_encoder(settings, inputs)
        self.audio_output: nn.Module = nn.Identity()
        if self.audio_encoder.width != width // 2:
            self.audio_output = nn.Linear(self.audio_encoder.width, width // 2)
        self.fusion = nn.Identity() if settings.shallow else two_layers(width, width)
        self.content_alignment = nn.Identity() if settings.shallow else two_layers(width, width)
        self.sync = SyncHead(width) if settings.sync_head else None
        self.register_load_state_dict_pre_hook(_rename_on_loading)

    @property
    def backbone(self) -> SyncNetwork | None:
        """The GestSync network that is a part of this one."""
        encoder = self.visual_encoder
        return encoder.network if isinstance(encoder, GestSyncEncoder) else None

    def pack_gestures(self, samples: Sequence[Sample]) -> GestureBatch:
        clips = (as_tensor(sample.visual_in(self.inputs.layout)) for sample in samples)
        return pack_gestures([self.visual_encoder.prepare(clip) for clip in clips])

    def pack_content(self, samples: Sequence[Sample]) -> ContentBatch:
        include_end = self.settings.last_word_includes_end
        return pack_content(samples, self.language_model, self.audio_encoder, include_end)

    def encode_motion(self, points: Tensor) -> Tensor:
        """Keypoints [B, T, K, 3] in any units → unit vectors [B, T, width], with gradients.

        A model of features or of stored RGB features takes those, [B, T, D].
        """
        shape = self.inputs.visual_shape
        if not isinstance(points, Tensor) or points.shape[2:] != shape or not points.numel():
            given = list(points.shape) if isinstance(points, Tensor) else type(points).__name__
            wanted = ", ".join(map(str, ("clips", "frames", *shape)))
            raise JegalError(f"encode_motion takes a tensor [{wanted}], not {given}")
        batch = pack_gestures([self.visual_encoder.prepare(clip) for clip in points])
        vectors = self.embed_gestures(to_device(batch, self.gesture_output.weight.device))
        return vectors.unflatten(0, points.shape[:2])

    def embed_gestures(self, batch: GestureBatch) -> Tensor:
        """Unit vectors, [total frames, width]."""
        rows = _encode(self.visual_encoder, batch.visual, batch.frames)
        if self.settings.shallow:
            return F.normalize(self.gesture_output(rows).float(), dim=1)
        longest = torch.arange(batch.frames.mask.shape[1], device=rows.device)
        positions = sinusoids(longest, self.settings.width).index_select(0, batch.frames.position)
        rows = self.gesture_encoder(self.gesture_input(rows) + positions, batch.frames)
        return F.normalize(self.gesture_alignment(self.gesture_output(rows)).float(), dim=1)

    def embed_content(self, batch: ContentBatch) -> Tensor:
        """Unit vectors, [total words, width]. A word's missing modality is zeros."""
        return self.embed_speech(batch)[0]

    def embed_speech(self, batch: ContentBatch) -> tuple[Tensor, Tensor]:
        """The same, and the audio encoder's output for each row of the batch's sound."""
        count, audio = len(batch.spans), batch.audio
        audio_frames = self.embed_audio(audio)
        spoken = mean_by_group(audio_frames.index_select(0, audio.frame), audio.word, count)
        fused = self._fuse(spoken, self._written(batch.text, count))
        return F.normalize(fused.float(), dim=1), audio_frames

    def embed_audio(self, batch: AudioBatch) -> Tensor:
        """[total frames, width / 2]. A batch without sound gives one row of zeros."""
        if not len(batch.rows) and not (self.training and self.audio_encoder.joins_workers):
            return self._absent(1)
        rows = self.audio_output(_encode(self.audio_encoder, batch.rows, batch.clips))
        return rows if len(rows) else F.pad(rows, (0, 0, 0, 1))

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
        hidden = self.language_model(text.sentences.pad(text.tokens), text.sentences.mask)
        rows = self.text_dropout(text.sentences.unpad(hidden))
        tokens = self.text_output(self.text_encoder(rows, text.sentences))
        # Tokens that belong to no word fall into a first group, which is dropped.
        return mean_by_group(tokens, text.word + 1, count + 1)[1:]

    def _absent(self, count: int) -> Tensor:
        return self.text_output.weight.new_zeros(count, self.settings.width // 2)


def _encode(encoder: Encoder, rows: Tensor, clips: Packing) -> Tensor:
    vectors = encoder(rows, clips)
    if vectors.shape != (len(rows), encoder.width):
        raise JegalError(
            f"{type(encoder).__name__} returned {list(vectors.shape)}, but it must give "
            f"[frames, its width], here {[len(rows), encoder.width]}"
        )
    return vectors


def _rename_on_loading(_: nn.Module, tensors: dict[str, Tensor], prefix: str, *__: Any) -> None:
    rename_old_tensors(tensors, prefix)


def rename_old_tensors(tensors: dict[str, Tensor], prefix: str = "") -> None:
    for old, new in _RENAMED.items():
        for name in [name for name in tensors if name.startswith(prefix + old)]:
            tensors[prefix + new + name.removeprefix(prefix + old)] = tensors.pop(name)
