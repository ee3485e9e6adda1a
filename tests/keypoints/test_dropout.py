import numpy as np
import pytest

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import SampleReader
from jegal.keypoints import skeleton
from jegal.keypoints.dropout import drop_points
from jegal.keypoints.layouts import MEDIAPIPE, unnamed
from jegal.settings import TrainingSettings


def missing(layout, probability=0.5):
    """bool [clips, frames, points], after dropout on 400 whole clips."""
    whole, rng = np.ones((20, len(layout), 3), np.float32), np.random.default_rng(0)
    clips = np.stack([drop_points(whole, layout, probability, rng) for _ in range(400)])
    assert whole.all()
    assert (clips.all(3) == clips.any(3)).all()
    return ~clips.any(3)


@pytest.mark.parametrize(
    "part", [slice(33, 75), skeleton.LEFT_HAND, skeleton.HIPS, skeleton.ELBOWS], ids=str
)
def test_a_part_is_lost_for_whole_clips_and_for_spans(part):
    frames = missing(MEDIAPIPE)[:, :, part].all(2)
    assert 0.03 < frames.all(1).mean() < 0.3
    assert (frames.any(1) & ~frames.all(1)).mean() > 0.01


@pytest.mark.parametrize("layout", [MEDIAPIPE, MEDIAPIPE[:33], unnamed(60)], ids=len)
def test_any_point_can_be_lost_and_the_setting_is_the_share_of_clips(layout):
    assert missing(layout).any((0, 1)).all()
    assert missing(layout).any((1, 2)).mean() == pytest.approx(0.5, abs=0.08)
    assert not missing(layout, probability=0).any()


def test_a_training_clip_loses_the_same_points_in_any_batch_and_others_lose_none(corpus):
    given = corpus.tracks("train"), SampleReader(corpus.root, None), TrainingSettings()
    training, plain = ClipDataset(*given, augment=True), ClipDataset(*given)
    together = training.__getitems__(range(len(training)))
    for index in reversed(range(len(training))):
        np.testing.assert_array_equal(training[index].visual, together[index].visual)
    assert 0 < np.mean([not s.visual[:, 33:, 2].all() for s in together]) < 1
    assert all(sample.visual[:, 33:, 2].all() for sample in plain)
