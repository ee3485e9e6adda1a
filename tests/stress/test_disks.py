"""A full disk and a read-only folder end a command in one line, and cost nothing that was there."""

import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from jegal.errors import StorageError
from jegal.jobs.executor import Work, execute
from jegal.storage import Location
from tests.servers import need

FULL = "mount -t tmpfs -o size=16k none $0"
READ_ONLY = "mount --bind $0 $0 && mount -o remount,bind,ro $0"


@pytest.fixture
def mounted(tmp_path):
    """Mounts in a namespace of its own, which goes with the shell that holds it."""

    def mount(how):
        (folder := tmp_path / "disk").mkdir()
        command = ["unshare", "--mount", "sh", "-c", f"{how} && echo ready && cat", folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        shell = stack.enter_context(subprocess.Popen(command, **pipes))
        need(shell.stdout.readline(), "root, to mount a file system")
        return Path(f"/proc/{shell.pid}/root{folder}")

    with ExitStack() as stack:
        yield mount


def test_a_full_disk_leaves_the_earlier_output(cli, mounted, model_folder, manifest):
    (out := mounted(FULL) / "out.npz").write_bytes(b"earlier")
    recording = manifest.with_name("synthetic-00-0.npy")
    said = cli("embed", model_folder, recording, "--use=video", "--out", out, status=3).err
    assert said == f"jegal: cannot write {out}: the disk is full\n"
    assert [file.read_bytes() for file in out.parent.iterdir()] == [b"earlier"]


def test_the_demo_names_a_full_disk(cli, mounted):
    said = cli("demo", "--workspace", mounted(FULL) / "workspace", status=3).err
    assert said.splitlines()[-1].startswith("jegal: the disk is full")


def save(file, values):
    with file.writing() as path, path.open("wb") as stream:
        np.save(stream, np.zeros(values))


def test_a_full_disk_ends_a_batch_and_rejects_no_recording(mounted, capfd):
    file = Location.of(mounted(FULL) / "a.npy")
    with pytest.raises(StorageError, match=f"cannot write {file}: the disk is full"):
        list(execute(Work("Saving", partial(partial, save, file), [100_000] * 2)))
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "demo --workspace {}/new",
        "train corpus --workspace {}",
        "preprocess videos --out {}/corpus",
        "embed model video --out {}/a.npz",
        "index model video --out {}/index",
    ],
)
def test_a_read_only_folder_is_refused_before_any_work(cli, mounted, command):
    folder = mounted(READ_ONLY)
    said = cli(*command.format(folder).split(), status=2).err
    assert said == f"jegal: {folder} is read-only, so give another {command.split()[-2]}\n"


@pytest.mark.parametrize("option", [["--out", "notes/talk.csv"], ["--clips", "notes"]])
def test_a_file_in_place_of_a_folder_is_refused_before_any_work(
    cli, model_folder, manifest, option
):
    Path("notes").write_text("mine")
    said = cli("spot", model_folder, next(manifest.parent.glob("*.npy")), *option, status=2).err
    assert said.endswith(f"notes is a file and not a folder, so give another {option[0]}\n")
