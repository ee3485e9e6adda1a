"""Speakers' names in running text, such as `Ann Lee: so`, which are not spoken words."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from jegal.errors import JegalError
from jegal.transcripts.cues import Cue
from jegal.transcripts.text import is_spoken

# A name is held between two private-use characters, so that it survives other edits of the text.
_MARK = re.compile("\ue002([^\ue002\ue003]*)\ue003")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?[^\S\n]([^<>\n]*)>|</v>")
_STYLE = r"(?:[ \t]|</?[a-zA-Z][^<>\n]{0,80}>|\{[^{}\n]{0,80}\})*+"
_TURN = r"(?:(?:>|&gt;){2,}+|[-\u2013\u2014])"
_NUMBERED = r"(?i:speaker|spk)[ _]?(?:\d{1,4}|[A-Z])"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?"
# WhisperX's `[SPEAKER_00]:`, which cannot be speech.
_BRACKETED = re.compile(
    rf"^{_STYLE}{_TURN}?{_STYLE}(?:\[([^\[\]\n]{{1,60}})\]:|[\[(]({_NUMBERED})[\])])", re.MULTILINE
)
_LABEL = re.compile(
    rf"^{_STYLE}(?:\[?{_CLOCK}\]?[ \t]+)?(?P<turn>{_TURN})?{_STYLE}"
    r"(?P<name>\w[^:\uff1a<>\[\]()\n\ue000-\ue003]{0,59})(?:[(\[][^()\[\]\n]{0,40}[)\]] ?){0,2}"
    r"(?::(?=[\s<]|$)|\uff1a)",
    re.MULTILINE,
)
# Zoom's, Teams' and Otter's text files put the name and the time on a line of their own.
_HEADING = re.compile(rf"^\[?(\w[^\[\]\n:]{{0,59}}?)(?:\][ \t]|[ \t]{{2,40}}){_CLOCK}[ \t]*$", re.M)
_NEW_TURN = re.compile(rf"^{_STYLE}{_TURN}(?!\d)", re.MULTILINE)
_PARTICLES = frozenset({
    "al", "bin", "da", "de", "del", "della", "den", "der", "di", "dos", "du", "el", "la", "le",
    "van", "von", "iphone", "ipad",
})  # fmt: skip
# Speech that is often followed by a colon starts with one of these.
_OPENERS = frozenset({
    "again", "also", "and", "answer", "attention", "but", "chapter", "conclusion", "das", "der",
    "die", "example", "fact", "finally", "first", "i", "imagine", "important", "lesson", "listen",
    "look", "my", "next", "no", "note", "now", "number", "ok", "okay", "one", "option", "part",
    "point", "problem", "question", "quote", "reason", "remember", "result", "rule", "second",
    "so", "solution", "step", "the", "third", "three", "tip", "two", "warning", "well", "yes",
})  # fmt: skip
_MOST = 0.8


def with_speakers(cues: Sequence[Cue]) -> list[Cue]:
    """The cues without the names in them. A cue with two speakers becomes two."""
    return split_at_marks(mark_speakers(cues))


def mark_speakers(cues: Sequence[Cue]) -> list[Cue]:
    """Put a mark in place of each name, for `split_at_marks`."""
    texts = [_BRACKETED.sub(_mark_match, _VOICE.sub(_mark_match, cue.text)) for cue in cues]
    texts = [_HEADING.sub(_mark_match, text) for text in texts]
    names = _names(texts)

    def mark_label(label: re.Match[str]) -> str:
        if label["name"].strip() not in names:
            return label[0]
        return _mark(label["name"])

    texts = [_NEW_TURN.sub(_mark(""), _LABEL.sub(mark_label, text)) for text in texts]
    if not any(name for text in texts for name in _MARK.findall(text)):
        return list(cues)
    return [cue._replace(text=text) for cue, text in zip(cues, texts, strict=True)]


def split_at_marks(cues: Sequence[Cue]) -> list[Cue]:
    """Where a file gives a name only when the speaker changes, it holds until the next one."""
    holds = sum(bool(_MARK.search(cue.text)) for cue in cues) < _MOST * len(cues)
    pieces, speaker = [], None
    for cue in cues:
        before, *parts = _MARK.split(cue.text)
        speaker = cue.speaker or (speaker if holds else None)
        if not parts or is_spoken(before):
            pieces.append(cue._replace(text=before, speaker=speaker))
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            speaker = cue.speaker or name or None
            if is_spoken(text):
                pieces.append(cue._replace(text=text, speaker=speaker))
        speaker = None if cue.speaker else speaker
    return pieces


def spoken_by(cues: Sequence[Cue], speaker: str | None) -> list[Cue]:
    """That speaker's cues. All of them, if no speaker is wanted or none is named."""
    if not is_chosen(speaker, (cue.speaker for cue in cues)):
        return list(cues)
    return [cue for cue in cues if cue.speaker == speaker]


def is_chosen(speaker: str | None, speakers: Iterable[str | None]) -> bool:
    """Whether `speaker` is among `speakers`. It is an error if there are only others."""
    named = list(dict.fromkeys(filter(None, speakers)))
    if speaker is not None and named and speaker not in named:
        listed = ", ".join(map(repr, named))
        raise JegalError(f"it has no speaker {speaker!r}; its speakers are {listed}")
    return speaker in named


def _names(texts: Sequence[str]) -> set[str]:
    """Which of the phrases before a colon are names. In doubt a phrase stays, as speech."""
    labels = [label for text in texts for label in _LABEL.finditer(text)]
    counts = Counter(label["name"].strip() for label in labels)
    opening = [label["name"].strip() for text in texts if (label := _LABEL.match(text))]
    likely = {name for name in counts if _is_name_like(name) and not _is_opener(name)}
    names = {label["name"].strip() for label in labels if _is_plainly_a_name(label)}
    if len(opening) >= max(2, _MOST * len(texts)):  # a meeting's captions name every cue's speaker
        recurring = {name for name in opening if counts[name] > 1 and len(name.split()) <= 5}
        meeting = recurring and len(opening) >= 5
        names |= set(opening) if meeting else recurring | (likely & set(opening))
    named = sum(name in likely or name in names for name in opening)
    if 2 * named >= len(texts) and (named > 1 or any(" " in name for name in opening)):
        names |= likely & set(opening)
    recurring = {name for name in likely if counts[name] > 1}
    if names or len(recurring) > 1 or any(_label(text) in recurring for text in texts[:1]):
        names |= recurring
    dashed = {label["name"].strip() for label in labels if label["turn"]} & likely
    return names | (dashed if names or len(dashed) > 1 else set())


def _label(text: str) -> str | None:
    label = _LABEL.match(text)
    return label["name"].strip() if label else None


def _is_plainly_a_name(label: re.Match[str]) -> bool:
    name = label["name"].strip()
    if re.fullmatch(_NUMBERED, name):
        return True
    after = label.string[label.end() : label.end() + 80]
    capitals = name.isupper() and any(map(str.islower, after))
    arrows = bool(label["turn"]) and len(label["turn"]) > 1
    return (capitals or arrows) and _is_name_like(name) and not _is_opener(name)


def _is_name_like(name: str) -> bool:
    words = name.split()
    cased = name.lower() != name.upper()
    return (
        len(words) <= (5 if cased else 2)
        and len(name) <= (60 if cased else 12)
        and any(map(str.isalpha, name))
        and not re.search(r"[?!]", name)
        and not name.islower()
        and all(not word[0].islower() or word.lower() in _PARTICLES for word in words)
    )


def _is_opener(name: str) -> bool:
    return name.split()[0].lower().rstrip(",") in _OPENERS


def _mark_match(match: re.Match[str]) -> str:
    return _mark("".join(match.groups("")))


def _mark(name: str) -> str:
    return f"\ue002{' '.join(html.unescape(name).partition('(')[0].split())}\ue003"
