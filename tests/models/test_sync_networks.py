import numpy as np
import pytest
import torch

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.models.gestsync import inputs
from jegal.models.gestsync.augmentation import augment, draw_augmentation
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.gestsync.inputs import describe_points, draw_skeleton, shown_points
from jegal.models.gestsync.masking import steady_mask
from jegal.models.gestsync.networks import RELEASED, sync_network
from jegal.recordings.synthetic import monologue, new_speaker
from jegal.settings import SyncSettings
from tests.syncing import CPU, filmed


def prepare(clip, settings, rng=None):
    clips = inputs.prepare(torch.from_numpy(clip), MEDIAPIPE, settings)[None]
    if rng is not None:
        clips = augment(clips, draw_augmentation(clips, MEDIAPIPE, settings, [rng]), settings)
    return clips[0]


@pytest.fixture(scope="module")
def spoken():
    rng = np.random.default_rng(0)
    spoken = monologue(new_speaker(rng), rng, 60)
    spoken.keypoints[:, skeleton.HEAD] = spoken.keypoints[:, :11] * 0 + [300, 80, 1]
    return spoken


@pytest.mark.parametrize(
    ("network", "kind", "window"),
    [(n, "keypoint_vector", w) for n in ("rhythm", "light", "paper") for w in (5, 15, 25, 50)]
    + [(n, kind, 15) for n in ("light", "paper") for kind in ("keypoint_image", "rgb")],
)
def test_a_vector_depends_on_its_window_and_on_nothing_further(spoken, network, kind, window):
    settings = SyncSettings(network=network, input=kind, window_frames=window, width=32, layers=1)
    torch.manual_seed(0)
    model, frames = sync_network(settings, MEDIAPIPE).eval(), window + 10
    for name, buffer in model.named_buffers():
        if name.endswith("running_var"):  # or an untrained stack lets next to nothing through
            buffer.fill_(0.05)
    visual = spoken.keypoints[:frames]
    if kind == "rgb":
        visual = filmed(visual, np.random.default_rng(0), (270, 480))
    seen, centre = prepare(visual, settings)[None], torch.tensor([frames // 2])
    near, far = seen.clone(), seen.clone()
    near[:, centre] //= 2
    far[:, [0, 1, 2, -2, -1]] //= 2
    with torch.no_grad():
        plain, moved, same = (model.encode_motion(clip, centre) for clip in (seen, near, far))
        heard = model.encode_audio(model.describe_sound(torch.tensor(spoken.audio)[None]), centre)
    assert heard.shape[-1] == plain.shape[-1]
    assert not torch.equal(moved, plain)
    torch.testing.assert_close(same, plain)


@pytest.mark.parametrize(("hands", "head", "count"), [(0, 0, 22), (1, 0, 64), (0, 1, 30)])
def test_the_points_that_are_read_never_include_the_nose_or_the_mouth(hands, head, count):
    shown = shown_points(MEDIAPIPE, SyncSettings(hands=hands, upper_head=head))
    assert len(shown) == count
    assert not {0, 9, 10} & set(shown)


def test_where_a_person_stands_and_how_large_changes_nothing(spoken):
    elsewhere = spoken.keypoints * [2, 2, 1] + [100, -30, 0]
    here, there = (prepare(k, SyncSettings()) for k in (spoken.keypoints, elsewhere))
    torch.testing.assert_close(here, there, atol=1e-4, rtol=0)


@pytest.mark.parametrize("change", [{"shift": 0.5}, {"rotation_degrees": 10}, {"scaling": 0.3}])
@pytest.mark.parametrize("kind", ["keypoint_vector", "rgb"])
def test_each_augmentation_acts_in_training_alone(spoken, kind, change):
    visual = spoken.keypoints[:5]
    visual = filmed(visual, np.random.default_rng(0)) if kind == "rgb" else visual
    plain, varied = (SyncSettings(input=kind, mirror=False, **more) for more in ({}, change))
    assert torch.equal(prepare(visual, plain), prepare(visual, varied))
    still, moved = (
        torch.stack([prepare(visual, settings, np.random.default_rng(seed)) for seed in range(4)])
        for settings in (plain, varied)
    )
    assert (still.float() - moved.float()).abs().max() > 0.02 * still.max()


def test_a_mirrored_body_has_its_sides_swapped(spoken):
    settings = SyncSettings(hands=True, upper_head=False)
    plain = prepare(spoken.keypoints, settings)
    mirrored = prepare(spoken.keypoints, settings, np.random.default_rng(2))
    flipped = plain * torch.tensor([-1, 1, 1])
    torch.testing.assert_close(mirrored[:, [4, 5, 22, 43]], flipped[:, [5, 4, 43, 22]])


def test_a_picture_is_mirrored_exactly_and_a_move_does_not_darken_it():
    rng = np.random.default_rng
    pictures = rng(0).integers(0, 256, (2, 45, 80, 3), np.uint8)
    settings = SyncSettings(input="rgb", network="paper", steady_mask=False)
    np.testing.assert_array_equal(prepare(pictures, settings, rng(2)), pictures[:, :, ::-1])
    np.testing.assert_array_equal(prepare(pictures, settings, rng(0)), pictures)
    grey, turning = np.full_like(pictures, 200), settings.model_copy(update={"rotation_degrees": 5})
    assert (prepare(grey, turning, rng(0))[:, 10:-10, 10:-10] == 200).all()


def test_a_point_that_is_not_seen_neither_moves_nor_is_drawn(spoken):
    hidden = spoken.keypoints.copy()
    hidden[20:30, [13, 15, 17, 19, 21], 2] = 0
    settings = SyncSettings(upper_head=False, hands=False)
    points = prepare(hidden, settings)
    assert not describe_points(points[None])[0, 19:31, 4, 2:5].any()
    left_arm = draw_skeleton(points, shown_points(MEDIAPIPE, settings), (45, 80))[..., 0]
    assert left_arm[10].any()
    assert not left_arm[25].any()


def test_a_steady_mask_leaves_no_trace_of_the_jaw():
    crops = np.full((20, 270, 480, 3), 120, np.uint8)
    for crop, chin in zip(crops, np.random.default_rng(0).integers(90, 110, 20), strict=True):
        crop[:chin] = 0
    steady = steady_mask(crops)
    assert (steady == steady[0]).all()
    assert steady[0, 116:].all()


@pytest.mark.parametrize("steady", [False, True])
def test_the_trainable_rgb_network_equals_its_fast_frozen_form(spoken, steady):
    torch.manual_seed(0)
    network = sync_network(RELEASED.model_copy(update={"steady_mask": steady}), None).eval()
    network.steady_mask = steady
    frames = filmed(spoken.keypoints[10:16], np.random.default_rng(0), (270, 480))
    frames[2, :60] = 0
    with torch.no_grad():
        ours = network.features(prepare(frames, network.settings)[None], torch.arange(6))[0]
    fast = VisualFeatures(network, CPU, torch.float32)(frames)
    assert np.linalg.norm(ours.numpy() - fast) < 1e-4 * np.linalg.norm(fast)


def test_frames_with_nobody_do_not_move_the_body_in_the_others():
    body = np.random.default_rng(0).uniform(400, 600, (40, 75, 3)).astype(np.float32)
    body[..., 2] = 1
    with_gap = prepare(np.concatenate([body, 0 * body]), SyncSettings())
    torch.testing.assert_close(with_gap[:40], prepare(body, SyncSettings()))
