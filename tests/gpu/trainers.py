"""Every preset's trainer on synthetic clips: at full size with a GPU, and tiny without one.

These tests import nothing that a bare GPU host lacks, which rules out most of the other helpers.
"""

from contextlib import closing, nullcontext
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

import jegal
from benchmarks.generated import WORDS
from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.models.encoders.text import language_model
from jegal.models.gestsync.networks import sync_network
from jegal.models.gestsync.rgb import FEATURE_WIDTH, FRAME_SHAPE
from jegal.models.jegal import Inputs, Jegal
from jegal.models.precision import default_device
from jegal.settings import resolve_settings
from jegal.training.history import SCORE
from jegal.training.initialisation import initialise
from jegal.training.loop import Progress
from jegal.training.trainer import Trainer

CPU, DEVICE, GPUS = torch.device("cpu"), default_device(), torch.cuda.device_count()
FULL_SIZE = DEVICE.type == "cuda"
PRESETS = sorted(file.stem for file in Path(jegal.__file__).parent.glob("settings/presets/*.yaml"))
CASES = [f"{command} {preset}" for command in ("train", "pretrain") for preset in PRESETS]
TINY = [
    *("model.width=32", "model.gesture_layers=1", "model.text_layers=1", "model.audio_channels=8"),
    *("sync.width=16", "sync.layers=1", "sync.window_frames=5", "sync.clip_frames=12"),
    *("sync.gap_frames=3", "sync.stride_frames=3", "sync.input=keypoint_vector"),
]
NO_DROPOUT = ["model.dropout=0", "model.input_dropout=0"]
STEPS = 3  # in an epoch of `train`
# The relative errors allowed in the losses and in the gradient. Rounding switches a few ReLUs on
# or off, so the gradient's error is about the square root of the values'.
TOLERANCES = {"float32": (1e-4, 1e-2), "bfloat16": (5e-2, 0.4), "float16": (1e-2, 0.2)}


def generated_track(number, frames):
    """It is not timed, so `train` takes it whole, as one clip."""
    return Track(
        **dict.fromkeys(("source", "video", "fingerprint"), str(number)),
        **{"row": 0, "first": 0, "frames": frames, "timed": False, "has_audio": True},
        spans=np.arange(0, frames - 7, 8)[:, None] + [0, 8],
        speaker=None,
        labels={},
    )


def generated_samples(frame_shape, clips):
    """Noise that swells and fades by 60 dB. It depends on the clip, and not on who reads it."""
    samples = []
    for clip in clips:
        rng = np.random.default_rng([int(clip.track.source), clip.first])
        swell, spans = 10 ** rng.uniform(-3, 0, clip.frames), clip.track.spans[clip.words]
        if frame_shape == FRAME_SHAPE:
            visual = rng.integers(0, 256, (clip.frames, *frame_shape), np.uint8)
            visual >>= rng.integers(0, 4, (clip.frames, 1, 1, 1), np.uint8)
        else:
            visual = rng.uniform(0.5, 1, (clip.frames, *frame_shape)).astype(np.float32)
        audio = rng.normal(0, 3000, (clip.frames, SAMPLES_PER_FRAME)) * swell[:, None]
        samples.append(
            Sample(
                visual=visual,
                spans=spans,
                text=rng.choice(WORDS, len(spans)).tolist() if clip.text else None,
                audio=audio.astype(np.int16).ravel() if clip.audio else None,
                video=clip.track.video,
            )
        )
    return samples


def new_trainer(case, text_encoder, device, *assignments):
    command, preset = case.split()
    batch = max(GPUS, 8 if command == "train" else 4)
    common = [
        *(f"model.text_encoder={text_encoder}", f"training.batch_size={batch}"),
        *("training.epochs=1", "training.checkpoint_minutes=0"),
        *("training.precision=float32", f"training.loader_processes={int(device != CPU)}"),
    ]
    if command == "train":  # GestSync's warm-up stays: after it, rounding can change the best part
        common.append("training.warmup_steps=0")
    settings = resolve_settings(preset, None, [*common, *TINY * (not FULL_SIZE), *assignments])
    torch.manual_seed(0)
    if command == "pretrain":
        rgb = settings.sync.input == "rgb"
        network = sync_network(settings.sync, None if rgb else MEDIAPIPE)
        shape = FRAME_SHAPE if rgb else (len(MEDIAPIPE), 3)
        # An epoch has a clip for each second, so with these every batch is full.
        lengths = [25 * (settings.sync.clip_frames // 25 + 1)] * batch
    else:
        width = language_model(str(text_encoder)).width
        visual = {"visual": "keypoints", "visual_shape": (len(MEDIAPIPE), 3), "layout": MEDIAPIPE}
        if settings.model.backbone:
            visual = {"visual": "rgb", "visual_shape": (FEATURE_WIDTH,)}
        network = Jegal(settings.model, Inputs(**visual, text_width=width))
        shape, lengths = visual["visual_shape"], range(32, 32 + STEPS * batch)
    tracks = [generated_track(number, frames) for number, frames in enumerate(lengths)]
    clips = ClipDataset(tracks, partial(generated_samples, shape), settings.training)
    if command == "train":
        initialise(network, clips.__getitems__(range(batch)))
    return Trainer(network, clips, lambda _: {SCORE: 0.0}, settings, device)


def first_step(case, text_encoder, device, precision="float32", workers=1):
    """The losses and the gradient, without dropout, which each device draws in its own way."""
    scaled = ["training.precision=float16"] * (precision == "float16")
    trainer = new_trainer(case, text_encoder, device, *NO_DROPOUT, *scaled)
    loop, network = trainer.loop, trainer.loop.network
    loop.dtype, fixed_modes = getattr(torch, precision), nullcontext()
    assert loop.scaler.is_enabled() == bool(scaled)
    if not isinstance(network, Jegal):  # GestSync's dropout has no setting
        for module in network.modules():
            module.training = isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d)
        fixed_modes = patch.object(network, "train")
    with fixed_modes:
        while True:  # an overflow leaves the weights alone, and halves the loss's scale
            loop.progress = Progress()
            with closing(trainer.run(workers)) as steps:
                losses = torch.tensor([*next(steps).loss_totals.values()])
            gradient = torch.cat(
                [p.grad.flatten() for p in network.parameters() if p.requires_grad]
            )
            assert gradient.device.type == device.type
            if gradient.isfinite().all():
                return losses, gradient.cpu()


@cache
def first_step_on_cpu(case, text_encoder):
    return first_step(case, text_encoder, CPU)


def relative_error(found, wanted):
    return ((found - wanted).double().norm() / wanted.double().norm()).item()


def check_resume(case, text_encoder, device, file, *assignments, workers=1):
    """A new trainer takes the epoch's last step from a checkpoint, as an unbroken one did."""

    def weights(trainer):
        return torch.cat([p.detach().flatten() for p in trainer.loop.network.parameters()]).cpu()

    given = ["training.averaging_steps=4", "training.loader_processes=1", *assignments]
    unbroken, resumed = (new_trainer(case, text_encoder, device, *given) for _ in range(2))
    scaler = unbroken.loop.scaler
    scaler.load_state_dict(scaler.state_dict() | {"scale": 16.0})  # so that no step is skipped
    for progress in unbroken.run(workers):
        if progress.step == unbroken.status["steps"] - 1:
            unbroken.loop.save(file)
            saved = weights(unbroken)
    resumed.loop.restore(file)
    assert torch.equal(weights(resumed), saved)
    list(resumed.run(workers))
    assert resumed.loop.scaler.state_dict() == scaler.state_dict()
    assert resumed.loop.progress.steps_taken == unbroken.loop.progress.steps_taken
    # A GPU adds in no fixed order, so there the step is only nearly the same.
    error = relative_error(weights(resumed) - saved, weights(unbroken) - saved)
    assert error <= (0 if device == CPU else 0.05)
