import errno
import random
import shutil
from pathlib import Path

import pytest

from jegal.backups import write_output, writing_output
from jegal.errors import StorageError
from jegal.recordings.sources import list_sources
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.textgrid import write_textgrid
from tests.folder_buckets import folders_as_buckets

TIERS = {"words": [(0.0, 1.0, "big")]}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path, monkeypatch):
    """A folder, and the address by which jegal is given it."""
    (folder := tmp_path / request.param).mkdir()
    if request.param == "local":
        return folder, Location.of(folder)
    folders_as_buckets(monkeypatch, tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return folder, Location.of("s3://s3")


@pytest.mark.parametrize("write", [write_elan, write_textgrid])
def test_a_corrected_file_is_kept_and_its_copy_is_named(place, write, caplog):
    folder, address = place
    write(address / "talk.out", TIERS)
    corrected = (folder / "talk.out").read_bytes().replace(b"big", b"bag")
    (folder / "talk.out").write_bytes(corrected)
    write(address / "talk.out", TIERS)
    assert (folder / "talk.out.1.bak").read_bytes() == corrected
    assert b"big" in (folder / "talk.out").read_bytes()
    assert str(address / "talk.out.1.bak") in caplog.text


def test_every_version_by_a_person_is_kept_and_none_by_jegal(place):
    (folder, address), rng, theirs, edited = place, random.Random(0), [], None
    for step in range(40):
        if rng.random() < 0.4:
            (folder / "a.csv").write_bytes(edited := f"person {step:02}".encode())
        write_output(address / "a.csv", last := f"output {step:02}".encode())
        theirs, edited = theirs + [edited] * bool(edited), None
    backups = {f"a.csv.{number}.bak": content for number, content in enumerate(theirs, 1)}
    assert len(backups) > 5
    assert contents(folder) == {"a.csv": last} | backups


def test_without_a_record_only_a_different_file_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null")
    for content in (b"same", b"same", b"other"):
        write_output(Location.of(tmp_path / "a.csv"), content)
    assert contents(tmp_path) == {"a.csv": b"other", "a.csv.1.bak": b"same"}


def test_an_output_that_holds_a_persons_tiers_outlives_their_file(tmp_path):
    own, out = Location.of(tmp_path / "mine.eaf"), Location.of(tmp_path / "both.eaf")
    write_elan(own, {"my notes": [(0.0, 1.0, "a shrug")]})
    write_elan(out, TIERS, own=own)
    write_elan(out, {"words": [(0.0, 2.0, "large")]}, own=own)
    assert contents(tmp_path).keys() == {"mine.eaf", "both.eaf"}
    own.delete()
    write_elan(out, TIERS)
    assert b"a shrug" in (tmp_path / "both.eaf.1.bak").read_bytes()


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_linked_file_is_not_written_through(tmp_path, link):
    (tmp_path / "theirs").write_bytes(b"work")
    link(tmp_path / "a.csv", tmp_path / "theirs")
    write_output(Location.of(tmp_path / "a.csv"), b"new")
    assert contents(tmp_path) == {"theirs": b"work", "a.csv": b"new", "a.csv.1.bak": b"work"}


def test_a_failed_writer_changes_nothing(place):
    folder, address = place
    (folder / "a.csv").write_bytes(b"work")
    with pytest.raises(ZeroDivisionError), writing_output(address / "a.csv") as path:
        path.write_bytes(b"half" * (1 // 0))
    assert contents(folder) == {"a.csv": b"work"}


@pytest.mark.parametrize("failing", ["a.csv", ".partial"])
def test_a_disk_that_fails_at_either_move_changes_nothing(tmp_path, monkeypatch, failing):
    def replace(self, target, working=Path.replace):
        if self.name.endswith(failing):
            raise OSError(errno.ENOSPC, "No space left on device")
        return working(self, target)

    (tmp_path / "a.csv").write_bytes(b"work")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(StorageError, match="the disk is full"):
        write_output(Location.of(tmp_path / "a.csv"), b"new")
    assert contents(tmp_path) == {"a.csv": b"work"}


def test_a_file_with_the_longest_name_is_kept(tmp_path):
    (file := tmp_path / f"a{'é' * 125}.csv").write_bytes(b"work")
    write_output(Location.of(file), b"new")
    assert sorted(contents(tmp_path).values()) == [b"new", b"work"]


def test_copies_are_not_taken_for_inputs(tmp_path, manifest):
    for file in manifest.parent.glob("synthetic-00-0.*"):
        shutil.copy(file, tmp_path)
    before = list_sources(str(tmp_path))
    for name in ("other.mp4", "other.npy", "synthetic-00-0.TextGrid", "manifest.csv"):
        (tmp_path / name).write_bytes(b"work")
        write_output(Location.of(tmp_path / name), b"new")
        (tmp_path / name).unlink()
    assert list_sources(str(tmp_path)) == before
