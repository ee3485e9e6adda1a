"""Every step and every tool's network on a stand-in for CUDA: one device, and little waiting."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed as dist

import jegal
from jegal.corpus.samples import Sample
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.models.encoders.image import ImageFeatures
from jegal.models.encoders.pretrained import current_revision
from jegal.models.encoders.speech import SpeechFeatures
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.gestsync.networks import sync_network
from jegal.models.gestsync.rgb import FRAME_SHAPE, GestSync
from jegal.models.jegal import Inputs, Jegal
from jegal.settings import resolve_settings
from jegal.training.batches import collate
from jegal.training.build import build_sync_model
from jegal.training.loop import Loop
from jegal.training.sync import sync_gradients
from tests.pretend_cuda import CUDA, pinned, pretend_cuda
from tests.pretrained import write_image_encoder, write_speech_encoder
from tests.small import ROOT, read_manifest, tiny_assignments
from tests.syncing import Speakers, sync_settings

PRESETS = sorted(file.stem for file in (ROOT / "jegal/settings/presets").glob("*.yaml"))
TINY = [
    *("model.gesture_layers=1", "training.precision=auto", "training.batch_size=4"),
    *("sync.width=16", "sync.layers=1", "sync.window_frames=5", "sync.clip_frames=12"),
    *("sync.gap_frames=3", "sync.stride_frames=3"),
]
EVERY_OPTION = [
    *("training.micro_batch_size=2", "training.averaging_steps=9", "training.precision=float16"),
    *("training.max_gradient_norm=1", "training.learning_rate_warmup_steps=9"),
]
# The command, the preset and other settings.
STEPS = {
    **{f"train {preset}": ("train", preset, []) for preset in PRESETS},
    **{f"pretrain {preset}": ("pretrain", preset, []) for preset in PRESETS},
    "train with every option": ("train", "small", EVERY_OPTION),
    "train a backbone": ("train", "small", ["model.tune_backbone=true"]),
    "pretrain on drawings": ("pretrain", "small", ["sync.input=keypoint_image", "sync.shift=.1"]),
    "pretrain on crops": ("pretrain", "small", ["sync.input=rgb", "sync.shift=.1"]),
    "pretrain the paper's network of points": (
        "pretrain",
        "small",
        ["sync.network=paper", *EVERY_OPTION],
    ),
}


def jegal_step(settings, preset, rank):
    rng = np.random.default_rng(rank)
    inputs = Inputs(
        visual="keypoints",
        visual_shape=(len(MEDIAPIPE), 3),
        layout=MEDIAPIPE,
        text_width=32,
        backbone=settings.sync if settings.model.tune_backbone else None,
    )
    if preset == "paper":
        inputs = Inputs(visual="rgb", visual_shape=(1024,), text_width=32)
    network = Jegal(settings.model, inputs)
    samples = [
        Sample(
            visual=rng.uniform(0.5, 1, (10 * words, *inputs.visual_shape)).astype(np.float32),
            audio=rng.integers(-999, 999, 6400 * words, np.int16),
            text=["big"] * words,
            spans=10 * np.arange(words)[:, None] + [0, 10],
            video=f"{rank}-{words}",
        )
        for words in range(2, 6 - rank)
    ]
    size = settings.training.micro_batch_size or len(samples)
    parts = [collate(network, samples[at : at + size]) for at in range(0, len(samples), size)]
    return partial(Loop, network, settings, CUDA), parts


def sync_step(settings, rank, workers):
    speakers, rgb = Speakers(range(1), 50), settings.sync.input == "rgb"
    network = sync_network(settings.sync, None if rgb else MEDIAPIPE)

    def read(clips):
        crops = np.full((settings.sync.clip_frames, *FRAME_SHAPE), 99, np.uint8)
        return [Sample(visual=crops if rgb else s.visual, audio=s.audio) for s in speakers(clips)]

    batches = speakers.batches(network, settings, rank, workers, read=read)
    return partial(Loop, network, settings, CUDA, sync_gradients), next(batches(0, 0))


def check_step(name, text_encoder, rank=0, workers=1):
    command, preset, assignments = STEPS[name]
    settings = resolve_settings(
        preset, None, [*tiny_assignments(text_encoder), *TINY, *assignments]
    )
    torch.manual_seed(0)
    if command == "train":
        new_loop, parts = jegal_step(settings, preset, rank)
    else:
        new_loop, parts = sync_step(settings, rank, workers)
    with pretend_cuda() as gpu:
        loop, parts = new_loop(), pinned(parts)
        loop.scaler.load_state_dict(loop.scaler.state_dict() | {"scale": 2.0})  # no overflow
        loop.step(parts)  # the first also moves the language model and any constants
        gpu.waits.clear()
        gpu.collectives.clear()
        loop.step(parts)
        assert all(parameter.is_cuda for parameter in loop.network.parameters())
    assert not gpu.mistakes, name
    assert 1 <= gpu.waits.total() <= 2, (name, gpu.waits)
    return gpu


@pytest.mark.parametrize("name", STEPS)
def test_a_step_stays_on_its_device_and_waits_for_it_twice_at_most(name, text_encoder):
    check_step(name, text_encoder)


def as_one_of_two(rank, meeting, text_encoder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    collectives = {name: check_step(name, text_encoder, rank, 2).collectives for name in STEPS}
    # Six are ours. DistributedDataParallel adds one, and one for each bucket of gradients.
    assert collectives["train keypoints"].total() == 8, collectives
    dist.destroy_process_group()


@pytest.mark.slow
def test_and_with_two_workers(text_encoder, tmp_path):
    torch.multiprocessing.spawn(as_one_of_two, (tmp_path / "meeting", text_encoder), 2, daemon=True)


def test_the_stand_in_finds_each_kind_of_fault():
    with pretend_cuda() as gpu:
        rows = torch.arange(4.0, device="cuda")
        (rows * 2 + torch.ones(4).pin_memory().to("cuda", non_blocking=True)).softmax(0)
        assert not gpu.mistakes + gpu.waits
        _ = rows + torch.ones(4), rows.numpy()
        _ = rows.sum().item(), rows.tolist(), rows.cpu(), rows[rows > 1], rows.nonzero()
        _ = torch.ones(4).to("cuda", non_blocking=True), rows.new_tensor([1.0]), bool(rows[0])
    assert (gpu.mistakes.total(), gpu.waits.total()) == (2, 8)


@pytest.mark.parametrize("have_bfloat16", [[True], [False], [True, True], [True, False, True]])
def test_all_gpus_train_in_bfloat16_or_else_all_in_float16_with_a_scaled_loss(
    have_bfloat16, monkeypatch
):
    def new_loop(bfloat16):
        with pretend_cuda(bfloat16):
            return Loop(torch.nn.Linear(2, 2), resolve_settings(), CUDA)

    # The workers take turns: each first sends its message, and then receives everyone's.
    sent = []
    monkeypatch.setattr("jegal.training.loop.gather_equal", lambda own: sent.append(own) or own)
    for bfloat16 in have_bfloat16:
        new_loop(bfloat16)
    monkeypatch.setattr("jegal.training.loop.gather_equal", lambda _: torch.stack(sent))
    for loop in map(new_loop, have_bfloat16):
        assert loop.dtype == (torch.bfloat16 if all(have_bfloat16) else torch.float16)
        assert loop.scaler.is_enabled() != all(have_bfloat16)


@pytest.mark.slow
def test_every_tool_gives_what_it_gives_on_a_cpu(model_folder, manifest, corpus, tmp_path):
    clip = read_manifest(manifest)[0]["keypoints"]
    build_sync_model(tmp_path, corpus, sync_settings(), None, {})

    def answers(device):
        model, gestsync = (
            jegal.load(f, "float32", device=device) for f in (model_folder, tmp_path)
        )
        assert model.device.type == device
        embedding = model.embed(clip)
        batch = model.collate(corpus.clips("train").__getitems__([0, 1]))
        points = torch.from_numpy(np.load(clip)[None, :20]).to(device)
        return {
            "embed and index": embedding.gesture,
            "search": model.embed(text="a big wave").content,
            "spot": [word.score for word in model.spot(clip).words],
            "speaker": [len(each.who_speaks(clip).turns) for each in (model, gestsync)],
            "sync": [each.sync(clip).frames or 0 for each in (model, gestsync)],
            "your own loop": model.losses(model(batch))["loss"].item(),
            "encode_motion": model.encode_motion(points).detach().cpu(),
        }

    with pretend_cuda() as gpu:
        found = answers("cuda")
    assert not gpu.mistakes
    np.testing.assert_equal(found.keys(), (wanted := answers("cpu")).keys())
    for tool, values in wanted.items():
        np.testing.assert_allclose(found[tool], values, atol=1e-4, err_msg=tool)


def test_the_frozen_encoders_stay_on_their_device(tmp_path_factory):
    image, speech = (
        str(write(tmp_path_factory.mktemp("encoder")))
        for write in (write_image_encoder, write_speech_encoder)
    )
    frames, network = np.zeros((1, *FRAME_SHAPE), np.uint8), GestSync(layers=1).eval()
    with pretend_cuda() as gpu:
        features = [
            VisualFeatures(network, CUDA, torch.bfloat16)(frames),
            ImageFeatures(image, current_revision(image), 56, CUDA, torch.bfloat16)(frames),
            SpeechFeatures(speech, current_revision(speech))(np.zeros(6400), CUDA),
        ]
    assert not gpu.mistakes
    assert [len(each) for each in features] == [1, 1, 10]
