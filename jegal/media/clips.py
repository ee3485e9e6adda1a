"""Writing frames and sound as an MP4 that any player or browser opens."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from jegal.media.clock import FRAME_RATE, SAMPLE_RATE, SAMPLES_PER_FRAME
from jegal.media.container import open_media

_AUDIO_BIT_RATE = 32_000

SoundedFrame = tuple[np.ndarray, np.ndarray]  # uint8 RGB [H, W, 3], and the int16 sound under it


def with_sound(frames: Iterable[np.ndarray], audio: np.ndarray | None) -> Iterable[SoundedFrame]:
    """Each frame with its sound, or with silence."""
    sound = np.zeros(0, np.int16) if audio is None else audio
    for index, frame in enumerate(frames):
        heard = sound[index * SAMPLES_PER_FRAME :][:SAMPLES_PER_FRAME]
        yield frame, np.pad(heard, (0, SAMPLES_PER_FRAME - len(heard)))


def write_clip(
    path: Path,
    content: Iterable[SoundedFrame],
    max_side: int | None = None,
    crf: int = 20,
    audio_bit_rate: int = _AUDIO_BIT_RATE,
) -> int:
    """The size is the first frame's, or at most `max_side`. A higher `crf` gives a smaller file.

    Returns the number of frames.
    """
    converter, written = VideoReformatter(), 0
    with av.open(str(path), "w", "mp4", container_options={"movflags": "faststart"}) as container:
        options = {"preset": "veryfast", "crf": str(crf), "g": str(2 * FRAME_RATE)}
        video = container.add_stream("libx264", rate=FRAME_RATE, options=options)
        audio = container.add_stream(
            "aac", rate=SAMPLE_RATE, layout="mono", bit_rate=audio_bit_rate
        )
        video.pix_fmt, video.codec_context.thread_count = "yuv420p", 1
        for frame, samples in content:
            if not written:
                scale = min(1, (max_side or np.inf) / max(frame.shape[:2]))
                video.height, video.width = (
                    max(2, int(n * scale) // 2 * 2) for n in frame.shape[:2]
                )
            picture = av.VideoFrame.from_ndarray(frame, format="rgb24")
            picture = converter.reformat(picture, video.width, video.height, "yuv420p", threads=1)
            sound = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
            sound.sample_rate = SAMPLE_RATE
            picture.pts, sound.pts = written, written * SAMPLES_PER_FRAME
            container.mux([*video.encode(picture), *audio.encode(sound)])
            written += 1
        container.mux([*video.encode(None), *audio.encode(None)])
    return written


def write_sound(path: Path, blocks: Iterable[np.ndarray]) -> int:
    """int16 samples as AAC in an MP4. Returns the number of whole frames that they last."""
    written = 0
    with av.open(str(path), "w", "mp4", container_options={"movflags": "faststart"}) as container:
        options = {"aac_coder": "fast"}
        audio = container.add_stream(
            "aac", SAMPLE_RATE, options, layout="mono", bit_rate=_AUDIO_BIT_RATE
        )
        for samples in filter(len, blocks):
            sound = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
            sound.sample_rate, sound.pts = SAMPLE_RATE, written
            container.mux(audio.encode(sound))
            written += len(samples)
        container.mux(audio.encode(None))
    return written // SAMPLES_PER_FRAME


def plays_in_browsers(path: Path) -> bool:
    """Whether every browser plays the file as it is, on the same clock as `read_frames`."""
    with open_media(path) as container:
        videos, sounds = container.streams.video, container.streams.audio
        codecs = [s.codec_context.name if s.codec_context else None for s in (*videos, *sounds)]
        if path.suffix.lower() == ".wav":
            return codecs == ["pcm_s16le"] and sounds[0].channels <= 2
        return (
            path.suffix.lower() in (".mp4", ".m4v", ".m4a")
            and "mp4" in container.format.name
            and codecs in (["h264"], ["aac"], ["h264", "aac"])
            and all(video.codec_context.pix_fmt in ("yuv420p", "yuvj420p") for video in videos)
            and abs(container.start_time or 0) < av.time_base / (2 * FRAME_RATE)
        )
