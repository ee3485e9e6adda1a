"""How much work a recording is likely to be, estimated without decoding it."""

from jegal.recordings.source import Source
from jegal.recordings.speech import transcript_file

_BYTES_PER_SECOND = 20_000  # a low rate, to guess a generous time limit from a file's size


def likely_seconds(source: Source) -> float:
    files = filter(None, (source.video, source.audio, source.keypoints, source.features))
    return 1 + max((file.info().size or 0 for file in files), default=0) / _BYTES_PER_SECOND


def is_light(source: Source) -> bool:
    """Whether there is no video to decode and no speech to transcribe."""
    if source.video or not source.audio or not source.transcript:
        return not source.video and not source.audio
    # The file beside it may be no transcript. On S3, finding out is not worth a request.
    return not source.transcript.is_local or transcript_file(source) is not None


def is_tracked(source: Source) -> bool:
    return bool(source.video and not source.keypoints and not source.features)
