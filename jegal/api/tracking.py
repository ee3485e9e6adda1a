"""Keypoints from recordings. This needs no model."""

from collections.abc import Iterable
from typing import Unpack

from jegal.calls import File, as_paths, public
from jegal.jobs.track import Tracking, TrackOptions, track_all
from jegal.recordings.options import ReadingOptions


@public
def track(
    source: File | Iterable[File],
    out: File | Iterable[File] = (),
    *,
    show_faces: bool = False,
    audio: File | None = None,
    start: float | None = None,
    end: float | None = None,
    **options: Unpack[ReadingOptions],
) -> Tracking:
    """Track everyone's body and hands, and say how often each hand was found.

    `source` is videos, keypoints, folders or manifests. Each of `out` is a .csv table, a .npy array
    or an .mp4 video, and `{name}` in it stands for each recording's name.
    """
    return track_all(
        TrackOptions(
            sources=as_paths(source), out=as_paths(out), show_faces=show_faces,
            audio=str(audio) if audio else None, start=start, end=end, reading=options,
        )
    )  # fmt: skip
