"""No command destroys a file that a person made."""

import shutil

import pytest

from jegal.errors import JegalError
from jegal.recordings.sources import list_sources, one_source
from jegal.recordings.speech import given_transcript


@pytest.fixture
def talks(manifest, tmp_path):
    for name, take in (("talk", 0), ("other", 1)):
        for file in manifest.parent.glob(f"synthetic-00-{take}.*"):
            shutil.copy(file, tmp_path / f"{name}{file.suffix}")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "out"),
    [
        *(("spot", f"mine.{kind}") for kind in ("eaf", "TextGrid", "csv", "json")),
        *(("speaker", f"mine.{kind}") for kind in ("eaf", "rttm", "json")),
        *(("embed", f"mine.{kind}") for kind in ("npz", "parquet")),
        ("evaluate", "mine.csv"),
        ("inspect", "mine.html"),
    ],
)
def test_a_persons_file_is_kept_once(cli, talks, request, corpus, model_folder, command, out):
    model = request.getfixturevalue("sync_model_folder") if command == "speaker" else model_folder
    inputs = {"evaluate": [model, corpus.root], "inspect": [corpus.root]}
    arguments = [command, *inputs.get(command, [model, "talk.npy"]), "--out", out]
    (talks / out).write_text("a day's work")
    assert f"{out}.1.bak" in cli(*arguments).err
    assert ".bak" not in cli(*arguments).err
    assert [file.read_text() for file in talks.glob("*.bak")] == ["a day's work"]


@pytest.mark.parametrize("kind", ["json", "eaf", "TextGrid", "csv"])
def test_results_never_become_a_neighbours_words(cli, talks, model_folder, kind):
    (out := talks / f"other.{kind}").write_text("a day's work")
    (talks / "other.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\nits own words\n")
    if kind != "json":
        (talks / "other.json").unlink()
    cli("spot", model_folder, "talk.npy", "--out", out)
    assert (talks / f"{out.name}.1.bak").read_text() == "a day's work"
    assert given_transcript(one_source(talks / "other.npy")).cues[0].text == "its own words"

    (talks / "list.csv").write_text(f"keypoints,transcript\nother.npy,{out.name}\n")
    with pytest.raises(JegalError, match=f"give {out.name}.1.bak its name back"):
        given_transcript(list_sources(str(talks / "list.csv"))[0])
