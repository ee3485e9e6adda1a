import pytest

from jegal.errors import JegalError
from jegal.settings import PRESETS, Settings, resolve_settings
from jegal.settings.reference import reference
from jegal.settings.space import search_space
from tests.small import ROOT


def test_each_layer_overrides_the_one_before(tmp_path):
    (file := tmp_path / "mine.yaml").write_text(
        "loss: {beta: 0.2, padding_frames: 4}\nmodel.width: 64"
    )
    settings = resolve_settings("small", file, ["loss.beta=0.3", "training.learning_rate=1e-5"])
    assert (settings.loss.beta, settings.loss.padding_frames, settings.model.width) == (0.3, 4, 64)
    assert (settings.training.learning_rate, settings.training.batch_size) == (1e-5, 32)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    (file := tmp_path / "mine.yaml").write_bytes(
        "model:\r\nloss:\r\n  beta: 0.2  # réglé\r\n".encode(encoding)
    )
    assert resolve_settings(config=file).loss.beta == 0.2


def test_none_clears_a_setting_in_a_file_as_it_does_after_set(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("preprocess: {asr: None}")
    assert resolve_settings(config=file).preprocess.asr is None


def test_a_section_that_is_given_twice_is_refused_and_not_half_lost(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("loss: {beta: 0.2}\nloss: {temperature: 0.1}")
    with pytest.raises(JegalError, match="loss is given again in line 2"):
        resolve_settings(config=file)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("loss.bta=0.3", "unknown setting 'loss.bta': the nearest is 'loss.beta'"),
        ("epochs=3", "the nearest is 'training.epochs'"),
        ("loss.beta=2", "loss.beta=2: .* less than or equal to 1"),
        ("loss.temperature=nan", "finite"),
        ("loss.beta", "KEY=VALUE"),
        ("loss.extra=mine", "loss.extra.NAME=0.1"),
        ("loss.extra.mine=-1", "loss.extra.mine=-1: .* greater than or equal to 0"),
        ("loss.extra.mine=inf", "finite"),
        ("loss.extra.phrase=1", "built-in loss"),
        ("preprocess.crops=Steady", "preprocess.crops=Steady: .*boolean.* or .*'steady'"),
        ("model.heads=7", "7 heads do not divide"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(JegalError, match=message):
        resolve_settings(assignments=[assignment])


def test_a_range_too_long_to_count_is_refused():
    with pytest.raises(JegalError, match="--over takes"):
        search_space([f"training.seed=0:{10**20}"], Settings())


def test_only_the_paper_preset_pools_literally():
    assert resolve_settings() == Settings()
    assert [name for name in PRESETS if resolve_settings(name).loss.pooling == "literal"] == [
        "paper"
    ]


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == reference()


def test_added_losses_are_set_cleared_and_swept_by_name(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("loss: {extra: {a: 1, b: 2}}")
    settings = resolve_settings("small", file, ["loss.extra.a=null", "loss.extra.c=0.5"])
    assert settings.loss.extra == {"b": 2, "c": 0.5}
    assert search_space(["loss.extra.d=0:1"], settings) == {"loss.extra.d": ("linear", [0.0, 1.0])}
