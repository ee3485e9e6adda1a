import numpy as np
import pytest

from jegal.inference.visual import VisualInput
from jegal.models.folder import read_description
from jegal.recordings.tracks import PersonTrack
from jegal.settings import with_values


class Blurring:
    """Stands for a frozen encoder. A frame's feature is the sum of the five frames around it."""

    context_frames = 2

    def stream(self, frames):
        yield np.convolve(np.pad(list(frames), 2, "edge"), np.ones(5), "valid")[:, None]


def visual_input(model_folder, crops):
    described = read_description(model_folder)
    changes = {
        "settings": with_values(described.settings, {"preprocess.crops": crops}),
        "inputs": described.inputs.model_copy(update={"visual": "rgb", "layout": None}),
    }
    return VisualInput(described.model_copy(update=changes), Blurring())


def filmed(frames, masks):
    def crops(wanted, steady_mask):
        masks.append(steady_mask)
        return np.array(wanted) ** 2

    return PersonTrack(
        person="", first=frames.start, motion=np.zeros((len(frames), 0)), crops=crops
    )


@pytest.mark.parametrize(("crops", "steady"), [("steady", True), (True, False)])
def test_a_model_sees_the_mask_that_it_was_trained_on(model_folder, crops, steady):
    visual_input(model_folder, crops).read(filmed(range(9), masks := []), range(9))
    assert masks == [steady]


def test_a_frozen_encoders_features_do_not_depend_on_the_range(model_folder):
    visual, track = visual_input(model_folder, True), filmed(range(37, 1200), [])

    def centred(window):
        return window - window.mean()

    whole, wanted = visual.embed(track, track.frames, centred), range(600, 610)
    near = filmed(range(wanted.start - visual.margin, wanted.stop + visual.margin), [])
    np.testing.assert_array_equal(visual.embed(near, wanted, centred), whole[track.rows(wanted)])
