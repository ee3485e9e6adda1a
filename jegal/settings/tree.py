"""Every setting. The defaults are the `keypoints` preset; docs/settings.md is made from here."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Precision = Literal["auto", "float32"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class PreprocessSettings(Section):
    asr: str = "openai/whisper-small"
    """The Whisper model that transcribes speech: a Hugging Face name or a folder."""
    aligner: str | None = None
    """The wav2vec2 model that times words. By default, one for each language."""
    min_activity: float = Field(default=0.15, ge=0)
    """Stretches with slower hands are dropped, in shoulder widths a second. 0 keeps all."""
    hands: bool = True
    """Find the 21 points of each hand."""
    crops: bool = False
    """Store masked crops, which an RGB backbone needs."""


class ModelSettings(Section):
    backbone: str | None = None
    """A model whose frozen GestSync network reads the crops. By default, none: a light encoder
    of keypoints is trained with the rest."""
    width: int = Field(default=512, ge=8, multiple_of=8)
    """The width of the gesture head and of the shared embedding."""
    heads: int = Field(default=8, ge=1)
    """Attention heads in each layer."""
    gesture_layers: int = Field(default=6, ge=0)
    """Transformer layers in the gesture head."""
    text_encoder: str = "FacebookAI/xlm-roberta-base"
    """The frozen text backbone: any Hugging Face encoder, by name or folder."""
    text_layers: int = Field(default=3, ge=0)
    """Transformer layers in the text head."""
    last_word_includes_end: bool = False
    """Average the end-of-sentence token into the last word, as the released weights expect."""
    audio_channels: int = Field(default=256, ge=8, multiple_of=8)
    """Channels in the widest layers of the audio CNN."""
    audio_norm: Literal["layer", "batch"] = "layer"
    """`batch` is the paper's, and ties a clip to its batch during training."""
    audio_bands: Literal["all", "lowest"] = "all"
    """`lowest` is the paper's last stride, which keeps only the lowest 22 of 80 mel bands."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout in the Transformer layers."""
    window_frames: int = Field(default=250, ge=50, le=2000)
    """Longer inputs are embedded in overlapping windows of this length."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self


class LossSettings(Section):
    beta: float = Field(default=0.5, ge=0, le=1)
    """β: the weight of the phrase loss. The gesture-word loss gets 1 − β."""
    temperature: float = Field(default=0.07, gt=0)
    """1 / γ, in both losses and in the pooling."""
    padding_frames: int = Field(default=10, ge=0)
    """p: how far a gesture may lie outside its spoken word, on each side."""
    pooling: Literal["candidate", "literal"] = "candidate"
    """`literal` is equation 1 as printed, which can be satisfied without seeing a gesture."""


class TrainingSettings(Section):
    epochs: int = Field(default=30, ge=1)
    """The most passes over the training split."""
    batch_size: int = Field(default=64, ge=2)
    """Clips in a step, over all workers. They are each other's negatives."""
    micro_batch_size: int | None = Field(default=None, ge=1)
    """Clips that a worker's networks see at once, to save memory. The gradient stays the same."""
    workers: int | None = Field(default=None, ge=1)
    """Ray Train workers. By default one for each GPU, or else one for each two CPUs, up to 4."""
    learning_rate: float = Field(default=1e-4, gt=0)
    """AdamW's learning rate."""
    weight_decay: float = Field(default=1e-4, ge=0)
    """AdamW's weight decay."""
    warmup_steps: int = Field(default=100, ge=0)
    """The temperature falls from 1 over these steps, or over a third of the epochs if sooner."""
    plateau_epochs: int = Field(default=2, ge=1)
    """The learning rate falls after this many epochs without a better validation score."""
    plateau_divisor: float = Field(default=5, gt=1)
    """What it is then divided by."""
    plateaus: int = Field(default=4, ge=1)
    """The run ends at this many plateaus, as by then it has all but stopped learning."""
    modality_drop: float = Field(default=0.5, ge=0, le=1)
    """The share of clips that lose their text or their audio, half of them each."""
    min_clip_seconds: float = Field(default=2, gt=0)
    """The shortest clip drawn."""
    max_clip_seconds: float = Field(default=10, gt=0)
    """The longest clip drawn."""
    precision: Precision = "auto"
    """`auto` is bfloat16 where the hardware has it."""
    seed: int = Field(default=0, ge=0)
    """Fixes the first weights, the clips and their order."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.min_clip_seconds > self.max_clip_seconds:
            raise ValueError("min_clip_seconds is above max_clip_seconds")
        if self.workers and self.workers > self.batch_size:
            raise ValueError("there are more workers than clips in a batch")
        return self


class EvaluationSettings(Section):
    max_clips: int = Field(default=5000, ge=2)
    """A larger split is scored on a fixed random sample of this many clips."""
    max_validation_clips: int = Field(default=500, ge=2)
    """The same for the scores after each epoch."""


class Settings(Section):
    preprocess: PreprocessSettings = PreprocessSettings()
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
