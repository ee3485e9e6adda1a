"""How late a recording's sound is, and corrected copies."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack

from jegal.api.opening import for_inference, model_files, model_options
from jegal.calls import Array, File, ModelOrName, Precision, as_paths, public, without_tensor
from jegal.jobs.serialised import SerialisedModel
from jegal.jobs.sync import SyncOptions, apply_to_all, find_all, plan
from jegal.recordings.options import ReadingOptions
from jegal.sync.results import REACH_FRAMES, Evidence, Offset, Offsets


@public
def find_offset(
    model: ModelOrName,
    video: File | Array,
    audio: File | Array | None = None,
    reach_frames: int = REACH_FRAMES,
    *,
    evidence: Evidence = "all",
    precision: Precision = "auto",
    workspace: File | None = None,
    **options: Unpack[ReadingOptions],
) -> Offset:
    """How late one recording's sound is. As a method, this is `model.sync`.

    `video` may be keypoints. `audio` replaces the video's own sound, or the sound beside it. The
    jaw counts beside the gestures wherever a face shows, unless `evidence` is "gestures".
    """
    from jegal.sync import offset

    with for_inference(model, precision, workspace) as opened:
        return offset.find_offset(
            opened.synchrony, without_tensor(video), without_tensor(audio),
            reach_frames, evidence, **options,
        )  # fmt: skip


@public
def find_offsets(
    model: ModelOrName,
    source: File | Iterable[File],
    out: File | Iterable[File] = (),
    *,
    audio: File | None = None,
    reach_frames: int = REACH_FRAMES,
    evidence: Evidence = "all",
    precision: Precision = "auto",
    workspace: File | None = None,
    **options: Unpack[ReadingOptions],
) -> Offsets:
    """The offset of each recording of `source`: videos, keypoints, folders or manifests.

    `out` names a .csv report, or a corrected copy, in which `{name}` stands for each recording's
    name. A recording whose offset cannot be told gets no copy, and its `out` is None.
    """
    chosen = SyncOptions(
        sources=as_paths(source), out=as_paths(out), audio=str(audio) if audio else None,
        reach_frames=reach_frames, evidence=evidence, reading=options,
        precision=model_options(model, precision, None)[0],
    )  # fmt: skip
    planned = plan(chosen)
    with model_files(model, workspace) as stored:
        offsets = find_all(SerialisedModel(stored.folder), chosen, planned)
    return replace(offsets, model=stored.name)


@public
def apply_offset(source: File | Iterable[File], frames: int, out: File | Iterable[File]) -> Offsets:
    """Write corrected copies of videos whose sound is known to be `frames` of 1/25 s late.

    It needs no model. `source` and `out` are as in `find_offsets`.
    """
    return apply_to_all(frames, SyncOptions(sources=as_paths(source), out=as_paths(out)))
