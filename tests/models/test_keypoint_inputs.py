"""What keypoints may differ in without changing a network's vectors. All data is synthetic."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from jegal.corpus.samples import Sample
from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.models.folder import load_network, load_trainable, read_description
from jegal.models.jegal import Jegal
from jegal.models.packing import Packing
from jegal.recordings.synthetic import monologue, new_speaker
from jegal.training.build import build_model, build_sync_model
from tests.small import ingest, read_manifest, tiny_settings, write_manifest

FORMATS = Path(__file__).parents[1] / "formats"


def opened(folder):
    return load_trainable(folder, read_description(folder))


@pytest.fixture(scope="module", params=["jegal", "gestsync", "model-2", "gestsync-2"])
def embed(request, corpus, model_folder, text_encoder, tmp_path_factory):
    """Keypoints [T, 75, 3] → unit vectors [T, D], by new networks and by those of format 2."""
    folder = model_folder if request.param == "jegal" else FORMATS / request.param
    if request.param == "gestsync":
        folder = tmp_path_factory.mktemp("gestsync")
        build_sync_model(folder, corpus, tiny_settings(text_encoder), None, {})
    network = opened(folder)

    @torch.no_grad()
    def vectors(keypoints):
        points = torch.from_numpy(keypoints).float()
        if isinstance(network, Jegal):
            return network.encode_motion(points[None])[0]
        return network.features(network.prepare(points)[None], torch.arange(len(points)))[0]

    # An untrained network adds one large offset to everything, which would hide any change.
    offset = torch.cat([vectors(body(seed)) for seed in range(10, 14)]).mean(0)
    return lambda keypoints: F.normalize(vectors(keypoints) - offset, dim=1)


def body(seed):
    rng = np.random.default_rng(seed)
    return monologue(new_speaker(rng), rng, 100).keypoints


def cosines(embed, first, second):
    return (embed(first) * embed(second)).sum(1)


@pytest.mark.parametrize("seed", range(3))
def test_units_and_origin_change_nothing(embed, seed):
    rng, keypoints = np.random.default_rng(seed), body(seed)
    scale = 10 ** rng.uniform(-3, 3)
    moved = (keypoints + np.r_[rng.uniform(-900, 900, 2), 0]) * [scale, scale, 1]
    assert cosines(embed, keypoints, moved).min() > 0.999


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scattered", [False, True])
def test_a_shoulder_lost_in_a_fifth_of_the_frames_changes_little(embed, seed, scattered):
    rng, keypoints = np.random.default_rng(seed), body(seed)
    frames = rng.permutation(100)[:20] if scattered else rng.integers(80) + np.arange(20)
    lost, shoulder = keypoints.copy(), skeleton.SHOULDERS.start + seed % 2
    lost[frames, shoulder] = 0
    assert cosines(embed, keypoints, lost).mean() > 0.95
    lost[frames, shoulder, 2] = 1  # the test can fail: taken at its word, (0, 0) changes much
    assert cosines(embed, keypoints, lost).mean() < 0.9


def test_the_mouth_never_reaches_the_network(embed):
    talking = body(0)
    talking[:, skeleton.MOUTH] = np.random.default_rng(0).uniform(0.6, 1, (100, 2, 3))
    torch.testing.assert_close(embed(talking), embed(body(0)), atol=0, rtol=0)


@pytest.mark.parametrize(("folder", "at_the_mean"), [(None, True), (FORMATS / "model-2", False)])
def test_a_missing_point_gets_the_training_mean_except_in_an_older_model(
    model_folder, folder, at_the_mean
):
    encoder, standardised = opened(folder or model_folder).visual_encoder, []
    encoder.frame.register_forward_pre_hook(lambda _, given: standardised.extend(given))
    lost = torch.from_numpy(body(0))
    lost[:, skeleton.HIPS] = 0
    encoder(encoder.prepare(lost), Packing.of([100]))
    hips = standardised[0][:, 24:28]  # x and y of the upper body's last two points
    assert (hips.abs().max() == 0) == at_the_mean


@pytest.fixture(scope="module")
def without_hands(manifest, tmp_path_factory):
    """The same corpus from files of MediaPipe's 33 pose points."""
    folder, rows = tmp_path_factory.mktemp("arms"), read_manifest(manifest)[::2]
    for number, row in enumerate(rows):
        np.save(folder / f"{number}.npy", np.load(row["keypoints"])[:, :33])
        row["keypoints"] = folder / f"{number}.npy"
    return ingest(write_manifest(folder / "list.csv", rows), folder / "corpus")


def test_joints_that_training_never_showed_are_ignored_later(without_hands, text_encoder, tmp_path):
    build_model(tmp_path, without_hands, tiny_settings(text_encoder), None, None, {})
    network = load_network(tmp_path, read_description(tmp_path))
    assert tuple(filter(None, network.inputs.layout)) == MEDIAPIPE[skeleton.UPPER_BODY]
    samples = [Sample(visual=body(0)[:, :count], layout=MEDIAPIPE[:count]) for count in (75, 33)]
    with_hands, without = network.embed_gestures(network.pack_gestures(samples)).chunk(2)
    torch.testing.assert_close(with_hands, without)


def test_encode_motion_is_the_batched_embedding_with_gradients(model_folder):
    network, clips = opened(model_folder), [body(0), body(1)]
    points = torch.from_numpy(np.stack(clips)).requires_grad_()
    vectors = network.encode_motion(points)
    packed = network.embed_gestures(network.pack_gestures([Sample(visual=c) for c in clips]))
    torch.testing.assert_close(vectors, packed.view(2, 100, -1))
    vectors[0, 50, 0].backward()
    assert network.visual_encoder.frame[0].weight.grad.any()
    assert not points.grad[1].any()
    wrist, step = (0, slice(None), skeleton.WRISTS.start, 1), torch.zeros_like(points)
    step[wrist] = 0.05
    ahead, behind = (network.encode_motion(points + s)[0, 50, 0].item() for s in (step, -step))
    assert points.grad[wrist].sum() == pytest.approx((ahead - behind) / 0.1, rel=0.1)
    with pytest.raises(JegalError, match=r"\[clips, frames, 75, 3\], not \[100, 75, 3\]"):
        network.encode_motion(points[0])
