import json
import shutil

import pytest

from jegal.corpus.reading import Corpus
from jegal.errors import JegalError
from jegal.keypoints.layouts import MEDIAPIPE, unnamed
from jegal.models.folder import read_description
from jegal.models.released import RELEASED_INPUTS
from jegal.settings import with_values
from jegal.training.build import build_model, build_sync_model, check_fine_tuning
from jegal.training.compatibility import check_fits
from tests.small import tiny_settings

HANDS = r"trained with preprocess\.hands=true, but .* was made with preprocess\.hands=false"


@pytest.fixture
def made_with(corpus, tmp_path):
    def copy(**settings):
        root = shutil.copytree(corpus.root.path, tmp_path / "corpus", dirs_exist_ok=True)
        described = json.loads((root / "corpus.json").read_text())
        described["settings"]["preprocess"] |= settings
        (root / "corpus.json").write_text(json.dumps(described))
        return Corpus(root)

    return copy


@pytest.mark.parametrize(
    "command", [["evaluate"], ["embed", "--out", "out.npz"], ["index", "--out", "index"]], ids=str
)
def test_a_corpus_without_hands_is_refused_by_each_command(model_folder, made_with, cli, command):
    error = cli(command[0], model_folder, made_with(hands=False).root, *command[1:], status=2).err
    assert "trained with preprocess.hands=true" in error
    assert "was made with preprocess.hands=false" in error


def test_and_for_fine_tuning(model_folder, made_with):
    with pytest.raises(JegalError, match=HANDS):
        settings = read_description(model_folder).settings
        check_fine_tuning(model_folder, settings, made_with(hands=False))


def test_a_backbone_is_refused_only_if_it_reads_hands(corpus, made_with, text_encoder, tmp_path):
    settings, other = tiny_settings(text_encoder), made_with(hands=False)
    build_sync_model(tmp_path / "arms", corpus, settings, None, {})
    build_sync_model(
        tmp_path / "hands", corpus, with_values(settings, {"sync.hands": True}), None, {}
    )
    build_model(tmp_path / "model", other, settings, None, tmp_path / "arms", {})
    with pytest.raises(JegalError, match=HANDS):
        build_model(tmp_path / "model", other, settings, None, tmp_path / "hands", {})


@pytest.mark.parametrize(("trained", "given"), [(True, "steady"), ("steady", True)])
def test_an_rgb_model_needs_the_mask_that_it_was_trained_on(
    model_folder, made_with, trained, given
):
    model = read_description(model_folder)
    settings = with_values(model.settings, {"preprocess.crops": trained})
    model = model.model_copy(update={"inputs": RELEASED_INPUTS, "settings": settings})
    check_fits(model, made_with(crops=trained, hands=False))
    with pytest.raises(JegalError, match=f"crops={trained}, but .*crops={given}".lower()):
        check_fits(model, made_with(crops=given))
    if given == "steady":
        check_fits(model, made_with(crops=given), tuned=True)


def test_keypoints_fit_by_their_names_and_not_by_their_number(model_folder, corpus):
    model = read_description(model_folder)

    def reading(layout):
        changed = {"layout": layout, "visual_shape": (len(layout), 3)}
        return model.model_copy(update={"inputs": model.inputs.model_copy(update=changed)})

    check_fits(reading(MEDIAPIPE[:33]), corpus)
    with pytest.raises(JegalError, match="other names"):
        check_fits(reading(unnamed(75)), corpus)
