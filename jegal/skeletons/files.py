"""The files that `jegal track` writes. docs/keypoints.md gives their layouts."""

from jegal.backups import writing_output
from jegal.errors import JegalError
from jegal.keypoints.writing import write_keypoint_array, write_keypoint_table
from jegal.recordings.sidecars import suffix
from jegal.skeletons.spool import Spool
from jegal.storage import Location


def check_format(out: Location) -> None:
    if suffix(out) not in (".csv", ".npy", ".mp4"):
        raise JegalError(f"--out must end in .csv, .npy or .mp4, not {out.name!r}")


def save_tracks(spool: Spool, out: Location, show_faces: bool) -> None:
    with writing_output(out) as path:
        if suffix(out) == ".csv":
            write_keypoint_table(path, spool.blocks(), spool.labels())
        elif suffix(out) == ".npy":
            write_keypoint_array(path, spool.blocks(), spool.spans, spool.turns, spool.frames.stop)
        else:
            from jegal.skeletons.video import write_video

            write_video(path, spool, show_faces)
