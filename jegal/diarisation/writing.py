"""Who speaks when, as RTTM, JSON, ELAN or a video. docs/speaker.md gives the layouts."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jegal.backups import write_output, writing_output
from jegal.diarisation.results import NOBODY, UNKNOWN, Place, Speaking
from jegal.media.clock import to_frames
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.tiers import printable

TURN_SUFFIXES = (".rttm", ".json", ".eaf", ".mp4")
_SPEAKING_COLOUR, _LISTENING_COLOUR, _TEXT_COLOUR = (0, 230, 90), (170, 170, 170), (255, 255, 255)


def turns_document(speaking: Speaking, name: str) -> dict[str, Any]:
    turns = [turn._asdict() for turn in speaking.turns]
    return {"video": name, "people": speaking.people, "turns": turns}


def write_json(out: Location, document: dict[str, Any]) -> None:
    write_output(out, json.dumps(document, indent=2).encode())


def write_rttm(out: Location, by_name: Mapping[str, Speaking]) -> None:
    """RTTM splits its fields at spaces, so none may hold one. Silences are left out."""
    files = {name: re.sub(r"\s", "_", printable(name)) for name in by_name}
    lines = [
        f"SPEAKER {files[name]} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> "
        f"{turn.speaker.replace(' ', '_')} {turn.confidence or '<NA>'} <NA>\n"
        for name, speaking in by_name.items()
        for turn in speaking.turns
        if turn.speaker != NOBODY
    ]
    write_output(out, "".join(lines).encode())


def write_tiers(out: Location, speaking: Speaking, media: list[Location]) -> None:
    tiers = {
        f"{name} speech": [(t.start, t.end, name) for t in speaking.turns if t.speaker == name]
        for name in (*speaking.people, UNKNOWN)
    }
    write_elan(out, tiers, media)


def write_video(
    out: Location,
    speaking: Speaking,
    frames: Iterator[np.ndarray],
    audio: np.ndarray | None,
    faces: bool,
) -> None:
    """A box around each person, with the speaker marked. Faces are masked unless `faces`."""
    from jegal.media.clips import with_sound, write_clip
    from jegal.tracking.face_masks import without_faces

    if not faces:
        heads = (
            np.reshape([place.heads[row] for place, row in present], (-1, 3))
            for _, present in _by_frame(speaking)
        )
        frames = without_faces(zip(frames, heads, strict=False))
    drawn = (_drawn(frame, *now) for frame, now in zip(frames, _by_frame(speaking), strict=False))
    with writing_output(out) as path:
        write_clip(path, with_sound(drawn, audio))


def _by_frame(speaking: Speaking) -> Iterator[tuple[str, list[tuple[Place, int]]]]:
    """Each frame's speaker, and the places and rows of those in view."""
    coming = sorted(speaking.places, key=lambda place: -place.first)
    present: list[Place] = []
    for turn in speaking.turns:
        for now in range(to_frames(turn.start), to_frames(turn.end)):
            while coming and coming[-1].first <= now:
                present.append(coming.pop())
            present = [place for place in present if now < place.first + len(place.boxes)]
            yield turn.speaker, [(place, now - place.first) for place in present]


def _drawn(frame: np.ndarray, speaker: str, present: list[tuple[Place, int]]) -> np.ndarray:
    from jegal.tracking.opencv import cv2

    frame, (height, width) = frame.copy(), frame.shape[:2]
    scale = max(0.35, min(height, width) / 720)
    line = max(1, round(2 * scale))

    def label(text: str, left: int, top: int, colour: tuple[int, int, int]) -> None:
        (across, down), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, line)
        cv2.rectangle(frame, (left, top), (left + across + down, top + 2 * down), (0, 0, 0), -1)
        corner = left + down // 2, top + 3 * down // 2
        cv2.putText(frame, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, line, cv2.LINE_AA)

    for place, row in sorted(present, key=lambda pair: pair[0].person == speaker):
        box = place.boxes[row].clip(line, [width - line, height - line] * 2)
        left, top, right, bottom = box.astype(int).tolist()
        speaks = place.person == speaker
        colour = _SPEAKING_COLOUR if speaks else _LISTENING_COLOUR
        label(place.person, left, top, colour)
        cv2.rectangle(frame, (left, top), (right, bottom), colour, 2 * line if speaks else line)
    label(f"speaking: {speaker}", 0, height - round(46 * scale), _TEXT_COLOUR)
    return frame
