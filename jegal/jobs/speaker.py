"""Who speaks when in one recording, and the files that say so."""

from collections.abc import Iterable
from typing import Unpack

import numpy as np

from jegal.diarisation import writing as turns
from jegal.diarisation.turns import DEFAULT_CONFIDENCE, Speaking, find_turns
from jegal.errors import JegalError
from jegal.inference.model import File
from jegal.inference.synchrony import open_synchrony
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.outputs import OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.recordings.source import Source, main_file
from jegal.recordings.sources import one_source
from jegal.recordings.speech import source_audio
from jegal.registry.loading import fetched
from jegal.storage import Location
from jegal.workspace import check_lasting, workspace_at


def who_speaks(
    model: File,
    video: File | np.ndarray,
    audio: File | None = None,
    *,
    out: File | Iterable[File] = (),
    confidence: float = DEFAULT_CONFIDENCE,
    show_faces: bool = False,
    precision: str = "auto",
    workspace: File | None = None,
    **options: Unpack[ReadingOptions],
) -> Speaking:
    """Who speaks when, from gestures and sound alone.

    `video` is a file, or an array or `.npy` file of keypoints [T, people, K, 3]. The sound is
    `audio`, or a `.wav` beside the file, or the video's own. A person is named where their chance
    is at least `confidence`. Each of `out` is written as its extension says.
    """
    if not 0 < confidence < 1:
        raise JegalError(f"the confidence is a chance between 0 and 1, not {confidence:g}")
    (source,) = with_options([one_source(video, audio)], options)
    targets = [_target(file, source) for file in ([out] if isinstance(out, File) else out)]
    with fetched(model, workspace_at(workspace)) as stored:
        synchrony = open_synchrony(stored.folder, precision)
    recording = synchrony.visual.open(source, video if isinstance(video, np.ndarray) else None)
    recording.require_sound()
    speaking = find_turns(synchrony, recording, confidence)
    for target in sorted(targets, key=lambda file: suffix(file) == ".mp4"):  # which is slow
        _write(target, speaking, source, show_faces)
    return speaking


def _target(out: File, source: Source) -> Location:
    target = Location.of(out)
    if suffix(target) not in turns.TURN_SUFFIXES:
        raise JegalError(f"--out must end in {' or '.join(turns.TURN_SUFFIXES)}, not {str(out)!r}")
    if suffix(target) == ".mp4" and not source.video:
        raise JegalError(f"{source.name} has no pictures to make {target.name} of")
    OutputGuard("speaker", [source]).check(target)
    check_lasting(target, "--out")
    return target


def _write(target: Location, speaking: Speaking, source: Source, show_faces: bool) -> None:
    if suffix(target) == ".rttm":
        turns.write_rttm(target, speaking, source.name)
    elif suffix(target) == ".json":
        turns.write_json(target, speaking, source.name)
    elif suffix(target) == ".eaf":
        turns.write_tiers(target, speaking, source.media)
    else:
        with main_file(source).local_copy() as path:
            turns.write_video(target, speaking, path, source_audio(source, 0, None), show_faces)
