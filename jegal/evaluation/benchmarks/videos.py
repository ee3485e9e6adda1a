"""Downloading a video with yt-dlp, and cutting clips from it. Neither needs an ffmpeg program."""

import logging
from itertools import chain
from pathlib import Path

from jegal.errors import JegalError
from jegal.media.audio import read_audio
from jegal.media.clips import with_sound, write_clip
from jegal.media.clock import FRAME_RATE
from jegal.media.video import probe, read_frames

log = logging.getLogger(__name__)

YOUTUBE = "https://www.youtube.com/watch?v={id}"
_TIMEOUT_SECONDS = 30  # of silence
_MAY_END_EARLY_FRAMES = FRAME_RATE


class Downloader:
    def __init__(self, mirror: str | None = None) -> None:
        """`mirror` is an address with `{id}` in it, or that of a folder of files named `ID.mp4`."""
        if mirror is not None and not mirror.startswith(("http://", "https://")):
            raise JegalError(f"--mirror must be an http or https address, not {mirror!r}")
        try:
            import yt_dlp
        except ImportError as error:
            raise JegalError("downloading needs yt-dlp: pip install 'jegal[download]'") from error
        self._yt_dlp, self._extractor = yt_dlp, "generic" if mirror else "youtube"
        address = mirror or YOUTUBE
        self._address = address if "{id}" in address else address.rstrip("/") + "/{id}.mp4"

    def download(self, video_id: str, folder: Path) -> list[Path]:
        """The video's file, or one for each stream. It carries on from what `folder` holds."""
        options = {
            "allowed_extractors": [self._extractor],
            "format": "(bv,ba)/b",  # apart, as joining them takes ffmpeg
            "format_sort": ["res:1080", "vcodec:h264"],
            "fixup": "never",
            "paths": {"home": str(folder)},
            "outtmpl": "%(format_id)s.%(ext)s",
            "noplaylist": True,
            "skip_unavailable_fragments": False,  # a gap would shift every later clip
            "retries": 3,
            "fragment_retries": 3,
            "socket_timeout": _TIMEOUT_SECONDS,
            "color": "never",
            "noprogress": True,
            "logger": _Quiet(),
        }
        try:
            with self._yt_dlp.YoutubeDL(options) as client:
                found = client.extract_info(self._address.replace("{id}", video_id))
        except self._yt_dlp.utils.YoutubeDLError as error:
            raise JegalError(" ".join(str(error).split()).removeprefix("ERROR: ")[:300]) from error
        return [Path(part["filepath"]) for part in found.get("requested_downloads", [])]


class _Quiet:
    """Errors are raised as well, and so reported once, with their clips."""

    debug = warning = error = staticmethod(log.debug)


def cut_clip(streams: list[Path], first: int, stop: int, target: Path) -> None:
    """Write frames `first` to `stop` and their sound as an MP4 that starts exactly there."""
    picture = next((path for path in streams if probe(path).has_video), None)
    heard = next((path for path in streams if probe(path).has_audio), None)
    if picture is None or heard is None:
        raise JegalError(f"the download has no {'sound' if picture else 'picture'}")
    sound, frames = read_audio(heard, first, stop), read_frames(picture, first, stop)
    too_short = JegalError(f"the video ends before {stop / FRAME_RATE:g} s")
    if (head := next(frames, None)) is None or sound is None or not len(sound):
        raise too_short
    # Cropped, since scaling to an even size would blur every pixel.
    height, width = (side - side % 2 for side in head.shape[:2])
    content = with_sound((frame[:height, :width] for frame in chain([head], frames)), sound)
    written = write_clip(target, content, crf=16, audio_bit_rate=96_000)
    if written < stop - first - _MAY_END_EARLY_FRAMES:
        raise too_short
