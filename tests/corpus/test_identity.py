import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from jegal.corpus.identity import fingerprint, identify
from jegal.corpus.writing import open_for_writing, stored_layout
from jegal.keypoints import layouts
from jegal.recordings.source import Source
from jegal.settings import PreprocessSettings
from jegal.storage import Location

FORMATS = Path(__file__).parents[1] / "formats"


def openpose_folder(path, frames=40, shift=0):
    path.mkdir(parents=True)
    for frame in range(frames):
        people = [{"pose_keypoints_2d": [frame + shift, 1, 1] * 25}]
        (path / f"take_{frame:012}_keypoints.json").write_text(json.dumps({"people": people}))
    return Source(name=path.name, keypoints=Location.of(path))


def test_a_folder_of_openpose_frames_is_a_source(tmp_path):
    source = openpose_folder(tmp_path / "take")
    entry = identify(source)
    assert entry.reason is None
    (tmp_path / "take/.DS_Store").write_text("litter")
    assert identify(source) == entry
    copy = replace(
        source, keypoints=Location.of(shutil.copytree(tmp_path / "take", tmp_path / "b"))
    )
    other = openpose_folder(tmp_path / "other", shift=1)
    assert fingerprint(source) == fingerprint(copy) != fingerprint(other)
    (tmp_path / "take/take_000000000007_keypoints.json").write_text('{"people": []}')
    assert identify(source).source != entry.source


@pytest.mark.parametrize(
    "change",
    [{"fps": 30}, {"layout": "coco"}, {"frame_size": (4, 3)}, {"up": "y"}, {"channel": 2}],
)
def test_how_a_file_is_read_is_part_of_its_key(tmp_path, change):
    source = openpose_folder(tmp_path / "take", frames=1)
    assert identify(replace(source, **change)).source != identify(source).source


def test_a_corpus_has_a_layout_even_if_it_names_none(tmp_path):
    open_for_writing(Location.of(tmp_path), PreprocessSettings())
    assert json.loads((tmp_path / "corpus.json").read_text())["layout"] == list(layouts.MEDIAPIPE)
    assert stored_layout(Location.of(tmp_path)) == layouts.MEDIAPIPE
    assert stored_layout(Location.of(FORMATS / "corpus-1")) == layouts.MEDIAPIPE
