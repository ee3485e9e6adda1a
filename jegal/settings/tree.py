"""Every setting. The defaults are the `keypoints` preset; docs/settings.md is made from here."""

from typing import Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    field_validator,
    model_validator,
)

DEFAULT_ASR = "openai/whisper-small"


class SettingsGroup(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class PreprocessSettings(SettingsGroup):
    asr: str | None = DEFAULT_ASR
    """The Whisper model that transcribes speech: a Hugging Face name or a folder. With none, a
    recording without a transcript is kept without words, for `pretrain`."""
    aligner: str | None = None
    """The wav2vec2 model that times words. By default, one for each language."""
    min_activity: float = Field(default=0.15, ge=0)
    """Stretches with slower hands are dropped, in shoulder widths a second. 0 keeps all."""
    hands: bool = True
    """Find the 21 points of each hand."""
    crops: bool | Literal["steady"] = False
    """Store masked crops, which an RGB backbone needs. `steady` holds the mask over the face still,
    for `pretrain`; the released backbone expects it to follow the chin."""


class ModelSettings(SettingsGroup):
    backbone: str | None = None
    """A model whose GestSync network reads the gestures. By default, none: a light encoder of
    keypoints is trained with the rest."""
    tune_backbone: bool = False
    """Fine-tune the backbone, instead of keeping it frozen."""
    visual_encoder: str | None = None
    """Another encoder of gestures: the name of a registered class, or a Hugging Face image model,
    by name or folder, which reads each crop and stays frozen."""
    visual_height: int = Field(default=98, ge=32, le=540)
    """The height in pixels at which an image model sees a crop. Time grows with its square."""
    audio_encoder: str | None = None
    """In place of the audio CNN: a Hugging Face speech model such as wav2vec2, which stays frozen,
    or the name of a registered class."""
    width: int = Field(default=512, ge=8, le=4096, multiple_of=8)
    """The width of the gesture head and of the shared embedding."""
    heads: int = Field(default=8, ge=1)
    """Attention heads in each layer."""
    gesture_layers: int = Field(default=6, ge=0, le=64)
    """Transformer layers in the gesture head."""
    text_encoder: str = "FacebookAI/xlm-roberta-base"
    """The frozen language model: any Hugging Face encoder, by name or folder."""
    text_depth: int | None = Field(default=None, ge=0)
    """How many of the text encoder's layers are used. By default, all."""
    text_layers: int = Field(default=3, ge=0, le=64)
    """Transformer layers in the text head."""
    last_word_includes_end: bool = False
    """Average the end-of-sentence token into the last word, as the released weights expect."""
    audio_channels: int = Field(default=256, ge=8, le=4096, multiple_of=8)
    """Channels in the widest layers of the audio CNN."""
    audio_norm: Literal["layer", "batch"] = "layer"
    """`batch` is the paper's, and ties a clip to its batch during training."""
    audio_bands: Literal["all", "lowest"] = "all"
    """`lowest` is the paper's last stride, which keeps only the lowest 22 of 80 mel bands."""
    fusion: Literal["concatenate", "average", "pairwise_text", "pairwise_audio"] = "concatenate"
    """How a word's sound and text are joined. The `pairwise` forms train each apart, and use the
    one they name when given both."""
    sync_head: bool = True
    """Also learn which frames of gesture and sound go together, for `sync` and `speaker`."""
    shallow: bool = False
    """Leave out the gesture head, fusion and alignment networks, for under an hour of gestures."""
    input_dropout: float = Field(default=0, ge=0, lt=1)
    """Dropout on what the gesture and text heads are given, for small corpora."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout in the Transformer layers."""
    window_frames: int = Field(default=250, ge=50, le=2000)
    """Longer inputs are embedded in overlapping windows of this length."""
    window_words: int = Field(default=80, ge=8, le=80)
    """The most words in a window. They must fit in the text encoder's 512 tokens."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        if self.backbone and self.visual_encoder:
            raise ValueError("backbone and visual_encoder both read the gestures: set one to null")
        return self


class LossSettings(SettingsGroup):
    beta: float = Field(default=0.5, ge=0, le=1)
    """β: the weight of the phrase loss. The gesture-word loss gets 1 − β."""
    temperature: float = Field(default=0.07, gt=0)
    """1 / γ, in both losses and in the pooling."""
    padding_frames: int = Field(default=10, ge=0)
    """p: how far a gesture may lie outside its spoken word, on each side."""
    pooling: Literal["candidate", "literal"] = "candidate"
    """`literal` is equation 1 as printed, which can be satisfied without seeing a gesture."""
    symmetric: bool = True
    """Speech also has to find its gestures, and not only gestures their speech."""
    sync_weight: float = Field(default=1, ge=0)
    """The weight of the frame-level loss, in a model with `model.sync_head`."""
    extra: dict[str, NonNegativeFloat] = {}
    """The weights of [your own losses](extending.md), by name, as in `loss.extra.mine=0.1`."""

    @field_validator("extra")
    @classmethod
    def _in_order(cls, extra: dict[str, float]) -> dict[str, float]:
        if taken := extra.keys() & {"phrase", "coupling", "sync"}:
            raise ValueError(f"{min(taken)} is the name of a built-in loss")
        return dict(sorted(extra.items()))


class SyncSettings(SettingsGroup):
    input: Literal["keypoint_vector", "keypoint_image", "rgb"] = "keypoint_vector"
    """What `pretrain`'s network sees: coordinates, a drawn skeleton, or masked crops."""
    network: Literal["rhythm", "light", "paper"] = "rhythm"
    """Which [network](gestsync.md#inputs-and-networks) compares movement with sound: `rhythm`,
    `light`, or the GestSync paper's own."""
    width: int = Field(default=256, ge=16, le=4096, multiple_of=16)
    """The width of the GestSync network's layers."""
    layers: int = Field(default=6, ge=0, le=64)
    """Transformer layers in the `paper` networks."""
    window_frames: int = Field(default=25, ge=5, le=50)
    """The frames that make up one score. The supplement tries 5, 15, 25 and 50."""
    hands: bool | None = None
    """Read the 21 points of each hand, beside the 22 of the body. By default only `rhythm` does."""
    upper_head: bool = True
    """Read the eyes and ears. The nose, the mouth and the jaw are never read."""
    steady_mask: bool = True
    """Hold the mask over the face still, as its edge would follow the jaw."""
    clip_frames: int = Field(default=125, ge=10)
    """The length of a training clip. Its other windows are a window's negatives."""
    stride_frames: int = Field(default=3, ge=1)
    """The frames from the start of one window to the start of the next."""
    gap_frames: int = Field(default=6, ge=1)
    """Windows closer than this are not each other's negatives."""
    mirror: bool = True
    """Swap left and right in half of the training clips."""
    shift: float = Field(default=0, ge=0)
    """Move each training clip by up to this, in shoulder widths."""
    rotation_degrees: float = Field(default=0, ge=0, le=180)
    """Rotate each training clip by up to this angle."""
    scaling: float = Field(default=0, ge=0, lt=1)
    """Enlarge or shrink each training clip by up to this share."""

    @property
    def reads_rhythm(self) -> bool:
        return self.network == "rhythm" and self.input == "keypoint_vector"

    @property
    def reads_hands(self) -> bool:
        return self.reads_rhythm if self.hands is None else self.hands

    @property
    def margin_frames(self) -> int:
        """Nearer to a clip's end, both branches could tell where they are without any gesture."""
        return self.window_frames * (2 if self.network == "paper" else 3) // 4

    @model_validator(mode="after")
    def _has_negatives(self) -> Self:
        second = -(-self.gap_frames // self.stride_frames) * self.stride_frames
        if self.clip_frames <= 2 * self.margin_frames + second:
            raise ValueError("clip_frames is too short to hold a second window")
        return self


# The settings that a GestSync network's weights depend on.
SYNC_SHAPE = {"input", "network", "width", "layers", "window_frames", "hands", "upper_head"}


class TrainingSettings(SettingsGroup):
    epochs: int = Field(default=30, ge=1)
    """The most passes over the training split."""
    min_epochs: int = Field(default=1, ge=1)
    """The best epoch is chosen from this one on, for a validation split too small to trust."""
    batch_size: int = Field(default=64, ge=2)
    """Clips in a step, over all workers. They are each other's negatives."""
    micro_batch_size: int | None = Field(default=None, ge=1)
    """Clips that a worker's networks see at once, to save memory. The gradient stays the same,
    batch norm aside. By default all, or 2 where crops or a `paper` GestSync network are trained."""
    workers: int | None = Field(default=None, ge=1)
    """Processes that share each batch. By default one for each GPU, or else one for each two CPUs,
    up to 4. A short run on this machine's CPUs has one, which starts sooner as it needs no Ray."""
    loader_processes: int | None = Field(default=None, ge=0, le=256)
    """Processes that read clips for each worker. They change no result. By default a GPU worker
    has two fewer than it has CPUs, from 1 to 8, and a CPU worker has none, or 1 for S3."""
    cache_gib: float = Field(default=8, ge=0, le=2**20)
    """How much of a corpus on S3 each node keeps in its temporary folder while it trains."""
    learning_rate: float = Field(default=1e-4, gt=0)
    """AdamW's learning rate."""
    learning_rate_warmup_steps: int = Field(default=0, ge=0)
    """The learning rate rises from 0 over these steps, as large batches often need."""
    max_gradient_norm: float | None = Field(default=None, gt=0)
    """A longer gradient is clipped to this norm. By default, none is."""
    weight_decay: float = Field(default=1e-4, ge=0)
    """AdamW's weight decay."""
    warmup_steps: int = Field(default=100, ge=0)
    """The temperature falls from 1 over these steps, or over a third of the epochs if sooner."""
    plateau_epochs: int = Field(default=2, ge=1)
    """The learning rate falls after this many epochs without a better validation score."""
    plateau_divisor: float = Field(default=5, gt=1)
    """What the learning rate is divided by at a plateau."""
    plateaus: int = Field(default=4, ge=1)
    """The run ends at this many plateaus, as by then it has all but stopped learning."""
    averaging_steps: int = Field(default=0, ge=0)
    """The model is a running average of the weights over about this many steps. 0 is none."""
    modality_drop: float = Field(default=0.5, ge=0, le=1)
    """The share of clips that lose their text or their audio, half of them each."""
    keypoint_drop: float = Field(default=0.2, ge=0, le=1)
    """The share of clips that lose random keypoints, hands, elbows or hips, for a span or whole."""
    min_clip_seconds: float = Field(default=2, gt=0)
    """The shortest clip drawn."""
    max_clip_seconds: float = Field(default=10, gt=0)
    """The longest clip drawn."""
    precision: Literal["auto", "float16", "float32"] = "auto"
    """`auto` is bfloat16 where the hardware has it, and float16 with loss scaling on other GPUs."""
    compile: bool = False
    """Compile the Transformer layers with `torch.compile`, which needs a C++ compiler."""
    checkpoint_minutes: float = Field(default=10, ge=0)
    """The time between checkpoints within an epoch. One is also written after each epoch."""
    seed: int = Field(default=0, ge=0)
    """Fixes the first weights, the clips and their order."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.min_clip_seconds > self.max_clip_seconds:
            raise ValueError("min_clip_seconds is above max_clip_seconds")
        if self.workers and self.workers > self.batch_size:
            raise ValueError("there are more workers than clips in a batch")
        return self


class EvaluationSettings(SettingsGroup):
    max_clips: int = Field(default=5000, ge=2)
    """A larger split is scored on a fixed random sample of this many clips."""
    max_validation_clips: int = Field(default=500, ge=2)
    """The most clips that are scored for validation after each epoch."""
    sync: bool = False
    """Also score a JEGAL model at sync. A GestSync model always is."""


class Settings(SettingsGroup):
    preprocess: PreprocessSettings = PreprocessSettings()
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    sync: SyncSettings = SyncSettings()
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
