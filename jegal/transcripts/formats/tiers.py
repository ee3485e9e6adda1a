"""Praat TextGrids and ELAN files, and the choice among their tiers."""

import re
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

from jegal.errors import JegalError
from jegal.transcripts.cues import Cue, Transcript, are_words

Tiers = dict[str, list[Cue]]

_WORD_NAMES = {
    "word", "words", "wrd", "token", "tokens", "ort", "wort", "wörter", "woord", "woorden",
    "mot", "mots", "palabra", "palabras", "palavra", "palavras", "parola", "parole",
}  # fmt: skip
_SENTENCE_NAMES = {
    "text", "tx", "sentence", "sentences", "utterance", "utterances", "transcript",
    "transcription", "speech", "ortho", "phrase", "phrases",
}  # fmt: skip
_OTHER_NAMES = re.compile(r"gest|stroke|hand|gaze|phon|syll|pitch|tone|gloss|transla|pos$|count")
# What aligners and annotators write for a pause or a noise.
_NO_WORD = re.compile(r"sil|sp|spn|<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}")


def read_textgrid(text: str, tier: str | None) -> Transcript:
    return _read_tier(textgrid_tiers(text), tier)


def read_elan(path: Path, tier: str | None) -> Transcript:
    return _read_tier(elan_tiers(path), tier)


def textgrid_tiers(text: str) -> Tiers:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    tiers: Tiers = {}
    try:
        for found in parseTextgridStr(text.rstrip() + "\n")["tiers"]:
            if found["class"] == "IntervalTier":
                name = found["name"]
                while name in tiers:  # Praat lets tiers share a name
                    name += "+"
                tiers[name] = [Cue(label, float(a), float(b)) for a, b, label in found["entries"]]
    except (PraatioException, ValueError, LookupError, AttributeError, OverflowError):
        raise JegalError("it is damaged, or is not a TextGrid that Praat saved as text") from None
    return tiers


def elan_tiers(path: Path) -> Tiers:
    from pympi.Elan import Eaf

    try:
        document = Eaf(str(path), suppress_version_warning=True)
        document.timeslots = {k: time and float(time) for k, time in document.timeslots.items()}
        tiers = {name: _annotations(document, name) for name in document.tiers}
    except Exception as error:  # pympi raises a bare Exception
        raise JegalError("it is damaged, or is not an ELAN file") from error
    origin = time_origin(document.media_descriptors, path.stem)

    def seconds(milliseconds: float | None) -> float | None:
        return None if milliseconds is None else (milliseconds + origin) / 1000

    return {
        name: [Cue(t, seconds(a), seconds(b)) for t, a, b in cues] for name, cues in tiers.items()
    }


def _annotations(document: Any, tier: str) -> list[Cue]:
    """Times are in milliseconds; None where a subdivision was never aligned."""
    aligned, referring, *_ = document.tiers[tier]
    slots = document.timeslots

    def span(annotation: str) -> tuple[float | None, float | None]:
        own_aligned, own_referring, *_ = document.tiers[document.annotations[annotation]]
        if annotation in own_referring:
            return span(own_referring[annotation][0])
        return slots[own_aligned[annotation][0]], slots[own_aligned[annotation][1]]

    cues = [Cue(value, slots[start], slots[end]) for start, end, value, _ in aligned.values()]
    # A symbolic subdivision has only its parent's times, so its parts make one cue.
    for times, parts in groupby(referring, key=span):
        cues.append(Cue(" ".join(referring[part][1] for part in parts), *times))
    return cues


def time_origin(media: list[dict[str, str]], stem: str) -> int:
    """ELAN counts from an offset into the video when several recordings were synchronised."""
    videos = [item for item in media if not item.get("MIME_TYPE", "").startswith("audio")] or media
    namesakes = [item for item in videos if PurePosixPath(item.get("MEDIA_URL", "")).stem == stem]
    written = [item.get("TIME_ORIGIN", "0") for item in namesakes or videos]
    if not all(re.fullmatch(r"\s*[-+]?\d{1,15}\s*", origin) for origin in written):
        raise JegalError("a video's time offset is not a number of milliseconds")
    origins = set(map(int, written))
    if len(origins) > 1:
        raise JegalError(
            "its videos have different time offsets: give it the name of the video it is for"
        )
    return origins.pop() if origins else 0


def _read_tier(tiers: Tiers, name: str | None) -> Transcript:
    tiers = {
        key: [cue for cue in cues if cue.text.strip() and not _NO_WORD.fullmatch(cue.text.strip())]
        for key, cues in tiers.items()
    }
    if name is None:
        name = _plain_choice(tiers)
    elif name not in tiers:
        raise JegalError(f"it has no tier {name!r}; its tiers are {_listed(tiers)}")
    cues = tiers[name]
    one_by_one = _name_parts(name) & _WORD_NAMES and all(len(c.text.split()) == 1 for c in cues)
    return (Transcript.of_words if one_by_one or are_words(cues) else Transcript.of_cues)(cues)


def _plain_choice(tiers: Tiers) -> str:
    used = [name for name, cues in tiers.items() if cues]
    if not used:
        raise JegalError("none of its tiers holds any text")
    possible = [name for name in used if not any(map(_OTHER_NAMES.match, _name_parts(name)))]
    candidates = (
        [name for name in possible if _name_parts(name) & _WORD_NAMES]
        or [name for name in possible if _name_parts(name) & _SENTENCE_NAMES]
        or (possible if len(used) == 1 else [])
    )
    if len(candidates) != 1:
        raise JegalError(
            f"it is not plain which tier holds the words; choose one with `tier`: {_listed(tiers)}"
        )
    return candidates[0]


def _name_parts(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _listed(tiers: Tiers) -> str:
    return ", ".join(map(repr, tiers))
