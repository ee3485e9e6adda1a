"""The converted stand-ins against the authors' outputs, and wrong or damaged files."""

import argparse
import pathlib

import numpy as np
import pytest
import torch
from scipy.io import wavfile

from jegal.corpus.samples import Sample
from jegal.errors import JegalError
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.gestsync.rgb import GestSync
from jegal.models.released import (
    _GESTSYNC_NAMES,
    _their_names,
    convert_gestsync,
    convert_released,
    read_checkpoint,
    released_settings,
)
from jegal.transcripts.reading import read_words
from jegal.transcripts.word import word_spans
from tests.stand_ins import expected, masked_sample, relative_error, stand_in, write_checkpoints

pytestmark = pytest.mark.slow
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def files(shared, tmp_path_factory):
    paths = write_checkpoints(shared, tmp_path_factory.mktemp("released"))
    yield paths
    for path in paths:
        path.unlink()


@pytest.fixture(scope="module")
def networks(files):
    return [network.requires_grad_(False) for network in convert_released(*files)]


@pytest.fixture(scope="module")
def words(shared):
    return read_words(shared / "data" / "cropped" / "sample2.txt")


def refusal(function, *paths):
    with pytest.raises(JegalError) as error:
        function(*paths)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("clip", ["clip", "sample2"])
def test_features_and_gestures_match(shared, networks, clip):
    network, backbone = networks
    frames = stand_in(shared).frames() if clip == "clip" else masked_sample(shared)
    wanted = expected(shared)[f"{clip}_features"]
    features = VisualFeatures(backbone, CPU, torch.float32)(frames)
    assert relative_error(features, wanted) < 1e-4
    gesture = network.embed_gestures(network.pack_gestures([Sample(visual=features)]))
    assert relative_error(gesture, expected(shared)[f"{clip}_gesture"]) < 1e-4


def test_features_in_bfloat16_stay_within_a_hundredth(shared, networks):
    features = VisualFeatures(networks[1], CPU, torch.bfloat16)(stand_in(shared).frames())
    assert relative_error(features, expected(shared)["clip_features"]) < 1e-2


def test_the_plain_video_branch_matches(shared, networks):
    features = networks[1].embed_video(torch.from_numpy(stand_in(shared).frames()[None, :25]))
    assert relative_error(features[0], expected(shared)["clip_features"][12]) < 1e-4


def test_the_audio_branch_matches(shared, networks):
    mel = torch.from_numpy(expected(shared)["sample2_mel"])
    seconds = torch.stack([mel[4 * frame : 4 * frame + 100] for frame in range(0, 33, 8)])
    wanted = expected(shared)["sample2_sync_audio"]
    assert relative_error(networks[1].embed_audio(seconds), wanted) < 1e-4


def test_word_frames_match(shared, words):
    assert np.array_equal(word_spans(words) - [0, 1], expected(shared)["sample2_word_frames"])


@pytest.mark.parametrize("given", ["audio", "text", "text_audio"])
def test_content_matches(shared, networks, words, given):
    _, audio = wavfile.read(shared / "data" / "cropped" / "sample2.wav")
    sample = Sample(
        spans=word_spans(words),
        text=[word.text for word in words] if "text" in given else None,
        audio=audio if "audio" in given else None,
    )
    content = networks[0].embed_content(networks[0].pack_content([sample]))
    assert relative_error(content, expected(shared)[f"sample2_content_{given}"]) < 1e-4


def test_the_networks_are_ready_to_use_with_the_released_quirks(networks):
    assert not any(network.training for network in networks)
    assert networks[0].settings == released_settings().model
    assert networks[0].settings.last_word_includes_end
    assert networks[0].settings.window_frames == 250


def test_swapped_files_are_recognised(files):
    gestsync, jegal = files
    assert "looks like the JEGAL one" in refusal(convert_released, jegal, gestsync)
    message = refusal(convert_released, gestsync, gestsync)
    assert "lacks proj_ip_rgb.0.weight and" in message
    assert "looks like the GestSync one" in message


@pytest.fixture(scope="module")
def generated():
    """A GestSync checkpoint whose tensors each hold one number, so that it is tiny on disk."""
    return {
        _their_names(name, _GESTSYNC_NAMES)[0]: torch.tensor(index + 1).expand(tensor.shape)
        for index, (name, tensor) in enumerate(GestSync().state_dict().items())
    }


def saved(folder, content, **options):
    torch.save(content, folder / "model.pth", **options)
    return folder / "model.pth"


def test_every_tensor_is_filled_from_one_of_its_own(generated, tmp_path):
    tensors = convert_gestsync(saved(tmp_path, generated)).state_dict().values()
    assert [(tensor.min(), tensor.max()) for tensor in tensors] == [
        (number, number) for number in range(1, len(tensors) + 1)
    ]


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (None, "it lacks ff_vid.2.bias"),
        (torch.zeros(7), "ff_vid.2.bias has shape [7], not [1024]"),
        (torch.full([1024], torch.nan), "ff_vid.2.bias holds values that are not finite"),
    ],
)
def test_a_bad_tensor_is_named(generated, tmp_path, tensor, cause):
    path = saved(tmp_path, {"state_dict": generated | {"ff_vid.2.bias": tensor}})
    message = refusal(convert_gestsync, path)
    assert message.startswith(str(path))
    assert message.endswith(cause)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("prefix", ["", "module."])
def test_optimiser_state_and_the_prefix_are_dropped(tmp_path, prefix, zipped):
    layer = torch.nn.Linear(2, 3)
    optimiser = torch.optim.Adam(layer.parameters())
    layer(torch.ones(2)).sum().backward()
    optimiser.step()
    content = {
        "state_dict": layer.state_dict(prefix=prefix),
        "optimizer": optimiser.state_dict(),
        "global_step": 1,
    }
    tensors = read_checkpoint(saved(tmp_path, content, _use_new_zipfile_serialization=zipped))
    torch.testing.assert_close(tensors, dict(layer.state_dict()))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_file_cut_anywhere_is_refused(tmp_path, zipped):
    content = {"state_dict": {"weight": torch.ones(1000)}}
    path = saved(tmp_path, content, _use_new_zipfile_serialization=zipped)
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 11), len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert f"cut off or of another kind ({size:,} bytes)" in refusal(read_checkpoint, path)


def test_other_files_are_refused(tmp_path):
    assert "does not exist" in refusal(convert_released, tmp_path / "a.pth", tmp_path / "b.pth")
    assert "is not a file" in refusal(read_checkpoint, tmp_path)
    assert "has no state_dict" in refusal(read_checkpoint, saved(tmp_path, [1, 2]))
    page = tmp_path / "page.pth"
    page.write_text("<html>Not found</html>")
    assert "of another kind" in refusal(read_checkpoint, page)


def test_python_objects_are_named_and_never_built(tmp_path):
    class Touch:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "touched",)

    assert "Python object" in refusal(read_checkpoint, saved(tmp_path, {"state_dict": Touch()}))
    assert not (tmp_path / "touched").exists()
    path = saved(tmp_path, {"state_dict": {}, "args": argparse.Namespace()})
    assert "argparse.Namespace" in refusal(read_checkpoint, path)
