"""What the manual of release 0.2.0 showed is still accepted. These lists may only grow."""

import inspect
import operator

import pytest

import jegal
from jegal.cli.commands import app
from jegal.settings import Settings, flatten

SETTINGS = "--preset=small --config=x --set=a=b"
RUN = f"{SETTINGS} --workspace=x --name=x --register-as=x --init=x --json"
MODEL = "--precision=float32 --workspace=x --json"
COMMANDS = [
    f"demo --shuffle-pairs --speakers=1 {RUN}",
    f"run SOURCE --asr=x {RUN}",
    f"preprocess SOURCE --out=x --asr=x {SETTINGS} --workspace=x --json",
    "inspect CORPUS --out=x --json",
    f"pretrain CORPUS {RUN}",
    f"train CORPUS {RUN}",
    *(
        f"sweep CORPUS --trials=1 --over=x --over=y --ablation={name} {RUN}"
        for name in ("losses", "fusion", "modality-drop")
    ),
    f"evaluate MODEL CORPUS --split=test --by=x --out=x --out=y {SETTINGS} --workspace=x --json",
    "evaluate MODEL OTHER --benchmark x y --videos=x",
    "fetch-benchmark LIST OTHER --videos=x --mirror=x --json",
    "embed MODEL SOURCE --out=x --audio=x --words=x --use=video --cropped --language=x --asr=x",
    f"embed MODEL --out=x --text=x {MODEL}",
    "spot MODEL VIDEO OTHER --out=x --out=y --word=x --word=y --words=x --tier=x --transcribe "
    "--audio=x --language=x --start=1 --end=2 --person=1 --threshold=1 --beats --labels=x "
    f"--label-tier=x --add-to=x --clips=x --asr=x {MODEL}",
    f"index MODEL SOURCE --out=x --threshold=1 --no-words --no-keypoints --asr=x {MODEL}",
    "search MODEL INDEX TEXT --find=words --top=1 --speaker=x --language=x --min-seconds=1 "
    f"--max-seconds=2 --keypoints=x --asr=x {MODEL}",
    "search MODEL INDEX --text=x --audio=x --video=x --start=1 --end=2 --find=clips",
    f"speaker MODEL VIDEO --out=x --out=y --audio=x --confidence=0.8 --show-faces {MODEL}",
    f"sync MODEL VIDEO --audio=x --reach=10 --out=x {MODEL}",
    "export MODEL --out=x --license=x --workspace=x --json",
    *(f"{name} MODEL VIDEO --out=x --cropped" for name in ("spot", "index", "sync", "speaker")),
    "import-released --gestsync=x --jegal=x --out=x --url=x --workspace=x --json",
    f"fetch-models --asr=x --language=x --language=y {SETTINGS} --json",
    "submit --cpus=1 --gpus=1 --memory=1 --hours=1 --kind=job --image=x --namespace=x "
    "--context=x --dry-run --detach -- python workflows/train.py",
    "submit --list",
    "submit --follow=x",
    "submit --cancel=x",
    "evaluate-new --workspace=x --json",
]
# Before the |, the parameters in their order; after it, those that are given by keyword.
FUNCTIONS = {
    "Word": "text start end |",
    "add_to_index": "model source index | threshold words keypoints asr precision workspace",
    "fit_threshold": "labelled |",
    "load": "model precision | device workspace",
    "open_index": "model index | asr precision workspace",
    "read_labels": "file tier |",
    "read_words": "path tier |",
    "save_spotting": "found out add_to |",
    "spot": "model video words | audio word threshold beats person language tier start end",
    "who_speaks": "model video audio | out evidence confidence show_faces precision workspace",
    "losses.coupling_loss": "gesture_words content_words word_counts temperature |",
    "Model.embed": "model video audio words | text cropped language use",
    "Model.sync": "model video audio reach_frames |",
    "Model.visual_features": "self frames |",
    "Index.search": "self text | audio video start end find top speaker language min_seconds "
    "max_seconds",
    "Index.keypoints": "self hit |",
    "Spotting.at": "self threshold |",
}
ATTRIBUTES = {
    "JegalError": "args",
    "Embedding": "gesture visible content words",
    "Offset": "frames seconds confidence",
    "Spotting": "words gestured",
    "SpottedWord": "text start end person verdict score gesture_start gesture_end stroke reason",
    "Speaking": "turns",
    "Turn": "start end speaker confidence evidence",
    "Hit": "video start end stroke score speaker person text",
}
KEYS = {
    "preprocess": "asr aligner min_activity hands crops",
    "model": "backbone tune_backbone width heads gesture_layers text_encoder text_depth "
    "text_layers last_word_includes_end audio_channels audio_norm audio_bands fusion sync_head "
    "shallow input_dropout dropout window_frames",
    "loss": "beta temperature padding_frames pooling symmetric sync_weight",
    "sync": "input network width layers window_frames hands upper_head steady_mask clip_frames "
    "stride_frames gap_frames mirror shift rotation_degrees scaling",
    "training": "epochs min_epochs batch_size micro_batch_size workers learning_rate weight_decay "
    "warmup_steps plateau_epochs plateau_divisor plateaus averaging_steps modality_drop "
    "min_clip_seconds max_clip_seconds precision seed",
    "evaluation": "max_clips max_validation_clips sync",
}


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_a_command_takes_its_options(line):
    command, *_ = app.parse_args(line.split(), print_error=False, exit_on_error=False)
    assert command.__name__ == line.split()[0].replace("-", "_")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_its_arguments(name):
    ordered, keywords = map(str.split, FUNCTIONS[name].split("|"))
    signature = inspect.signature(operator.attrgetter(name)(jegal))
    bound = signature.bind(*ordered, **{keyword: keyword for keyword in keywords})
    assert bound.arguments == {parameter: parameter for parameter in ordered + keywords}


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_result_has_its_attributes(name):
    cls = getattr(jegal, name)
    assert set(ATTRIBUTES[name].split()) <= {*dir(cls), *inspect.get_annotations(cls)}


def test_every_setting_is_still_there():
    keys = {f"{section}.{key}" for section, names in KEYS.items() for key in names.split()}
    assert keys <= flatten(Settings().model_dump()).keys()
