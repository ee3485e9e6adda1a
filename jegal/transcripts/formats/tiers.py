"""Choosing the tier that holds the words, in a TextGrid, an ELAN file or a table."""

import re
from dataclasses import replace

from jegal.errors import JegalError
from jegal.transcripts.cues import CuesByTier, NotATranscriptError, Transcript, are_words
from jegal.transcripts.speakers import with_speakers
from jegal.transcripts.vocabulary import are_codes

_WORD_NAMES = {
    "word", "words", "wrd", "token", "tokens", "ort", "wort", "wörter", "woord", "woorden",
    "mot", "mots", "palabra", "palabras", "palavra", "palavras", "parola", "parole",
}  # fmt: skip
_SENTENCE_NAMES = {
    "text", "tx", "sentence", "sentences", "utterance", "utterances", "transcript",
    "transcription", "speech", "ortho", "phrase", "phrases",
}  # fmt: skip
_OTHER_NAMES = re.compile(r"gest|stroke|hand|gaze|phon|syll|pitch|tone|gloss|transla|pos$|count")
# These rule a tier out only if its name does not also say that it holds speech.
_UNLIKELY_NAMES = re.compile(
    r"(?:arm|head|face|body|torso|eyebrow|posture|movement|motion|phase|beat|nod|lh|rh|meaning"
    r"|function|type|form|shape|referent|description|comment|note|language|silence|event|trial)s?"
)
# The tiers that `annotate` and `spot` write for a person, as in `person 1 words`.
OWN_KINDS = ("words", "verdicts", "scores", "gestures", "strokes", "apexes", "corrected")
_SPOTTED = re.compile(rf"(person \d+|unknown) ({'|'.join(OWN_KINDS)})( \(\d+\))?")
# What aligners and annotators write for a pause or a noise.
_NO_WORD = re.compile(r"sil|sp|spn|<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}")

PROVENANCE_TIER = "jegal spot"  # it names the model and the threshold
CHOOSE_TIER = "choose one with `tier`, which is a column of a manifest"
SPOT_OUTPUT = "it holds the results of `jegal spot`"


def read_tier(tiers: CuesByTier, name: str | None) -> Transcript:
    tiers = {
        key: [cue for cue in cues if cue.text.strip() and not _NO_WORD.fullmatch(cue.text.strip())]
        for key, cues in tiers.items()
    }
    doubt = None
    if name is None or name not in tiers:
        spoken = speech_tiers(tiers)
        if name is not None:
            error = JegalError if spoken else NotATranscriptError
            raise error(f"it has no tier {name!r}; its tiers are {_listed(tiers)}")
        spotted = _spotted_tiers(tiers)
        users = [key for key in spoken if key not in spotted]
        if spoken and not users and len(spoken) > 1:
            raise NotATranscriptError(f"{SPOT_OUTPUT}; {CHOOSE_TIER}: {_listed(tiers)}")
        name = _plain_choice(users or spoken, tiers)
        doubt = None if users else SPOT_OUTPUT
    cues = tiers[name]
    one_by_one = _name_parts(name) & _WORD_NAMES and all(len(c.text.split()) == 1 for c in cues)
    if one_by_one or are_words(cues):
        transcript = Transcript.of_words(cues)
    else:
        transcript = Transcript.of_cues(with_speakers(cues))
    return replace(transcript, has_tiers=True, doubt=doubt)


def speech_tiers(tiers: CuesByTier) -> list[str]:
    """Those that may hold speech, by their names and their texts."""
    return [
        name
        for name, cues in tiers.items()
        if cues and not name.startswith(PROVENANCE_TIER)
        if _may_be_speech(_name_parts(name), [cue.text for cue in cues])
    ]


def _may_be_speech(name_parts: set[str], texts: list[str]) -> bool:
    if any(map(_OTHER_NAMES.match, name_parts)) or name_parts & {"verdicts", "scores"}:
        return False
    if name_parts & _WORD_NAMES:
        return True
    if name_parts & _SENTENCE_NAMES:  # `jegal speaker` writes the speaker's name in each turn
        return not all(re.fullmatch(r"person \d+|unknown", text) for text in texts)
    return not any(map(_UNLIKELY_NAMES.fullmatch, name_parts)) and not are_codes(texts)


def _spotted_tiers(tiers: CuesByTier) -> set[str]:
    matches = list(filter(None, map(_SPOTTED.fullmatch, tiers)))
    return {match[0] for match in matches if f"{match[1]} verdicts" in tiers}


def _plain_choice(spoken: list[str], tiers: CuesByTier) -> str:
    if not any(tiers.values()):
        raise NotATranscriptError("none of its tiers holds any text")
    if not spoken:
        raise NotATranscriptError(
            f"none of its tiers seems to hold speech; if one does, {CHOOSE_TIER}: {_listed(tiers)}"
        )
    candidates = (
        [name for name in spoken if _name_parts(name) & _WORD_NAMES]
        or [name for name in spoken if _name_parts(name) & _SENTENCE_NAMES]
        or (spoken if sum(map(bool, tiers.values())) == 1 else [])
    )
    if len(candidates) != 1:
        raise JegalError(
            f"it is not plain which tier holds the words; {CHOOSE_TIER}: {_listed(tiers)}"
        )
    return candidates[0]


def _name_parts(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _listed(tiers: CuesByTier) -> str:
    return ", ".join(map(repr, tiers))
