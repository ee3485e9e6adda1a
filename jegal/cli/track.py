"""Keypoints as a table, an array or a video."""

import jegal
from jegal.cli.options import Json, Reading, print_json, show
from jegal.errors import warn_rejected


def track(
    *sources: str,
    out: tuple[str, ...] = (),
    show_faces: bool = False,
    audio: str | None = None,
    start: float | None = None,
    end: float | None = None,
    reading: Reading = Reading(),
    json: Json = False,
) -> None:
    """Track everyone's body and hands, and save the keypoints or draw them. It needs no model.

    Parameters
    ----------
    sources
        Videos, keypoints, folders or manifests.
    out
        A .csv table, a .npy array or an .mp4 video. May be repeated. In its name, {name} stands
        for each recording's name.
    show_faces
        Leave faces visible in the .mp4.
    audio
        A sound file for the .mp4, in place of the video's own sound.
    start
        Start at this many seconds.
    end
        End at this many seconds.
    """
    from jegal.transcripts.tiers import printable

    result = jegal.track(
        sources, out, show_faces=show_faces, audio=audio, start=start, end=end, **reading.options()
    )
    if json:
        print_json(result.document())
    else:
        lines = (
            f"{one.video}, {one.person}: {one.seconds:.1f} s in {one.tracks} track(s). Left hand "
            f"found in {one.left_hand:.0%} of frames (wrist {one.left_wrist:.0%}), "
            f"right hand in {one.right_hand:.0%} (wrist {one.right_wrist:.0%})."
            for one in result.people
        )
        show(*map(printable, lines))
    warn_rejected(*result.rejected)
