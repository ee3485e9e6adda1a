"""What annotators write about movement, as opposed to what speakers say."""

import re
from collections.abc import Sequence

_MOVEMENT = r"(?:gest\w*|move\w*|moving|motion|stroke|beat|action|activity|sign\w*)"
_REST = re.compile(
    rf"(?:no|non|not|without|kein|keine|geen|sin|sem|pasde){_MOVEMENT}|notvisible|cannottell"
    r"|(?:at|in|hands?|hands?at|full|partial)?(?:rest|resting)(?:position|pose|phase|state)?"
    r"|(?:home|neutral)(?:position|pose)|motionless|ruhe|ruheposition|repos|reposo|descanso|rust"
)
# These also occur as the spoken word that a gesture goes with.
_REST_OR_WORD = frozenset({
    "no", "none", "nothing", "still", "idle", "home", "neutral", "static", "inactive", "false",
    "0", "na", "null", "absent",
})  # fmt: skip
_CODE = re.compile(
    r"gest(?:ure\w*|e|o|ik)|movements?|move|moving|motion|strokes?|prep\w*|retract\w*|recovery"
    r"|holds?|(?:pre|post)stroke|apex|beats?|iconic|deictic|metaphoric|emblems?|emblematic"
    r"|(?:self)?adapt[eo]rs?|pragmatic|(?:non)?referential|representational|point(?:ing)?|nods?|shrug"
    r"|wave|waving|lh|rh|bh|2h|handed|palm|sounding|silent|speaker|person|shot|scene"
)
_MAX_CODES = 8


def is_rest(label: str, among_words: bool = False) -> bool:
    """Whether it marks the absence of a gesture. `among_words`: other labels are spoken words."""
    letters = "".join(filter(str.isalnum, label.casefold()))
    return bool(_REST.fullmatch(letters)) or (not among_words and letters in _REST_OR_WORD)


def are_codes(values: Sequence[str]) -> bool:
    """Whether they come from a coding scheme: its usual terms, numbers, or a few that recur."""
    distinct = len({value.casefold() for value in values})
    recur = len(values) >= 12 and distinct <= min(_MAX_CODES, len(values) / 4)
    return recur or 2 * sum(map(_is_code, values)) > len(values)


def _is_code(value: str) -> bool:
    words = re.findall(r"2h|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", value).casefold())
    known = sum(bool(_CODE.fullmatch(word)) for word in words)
    return is_rest(value, among_words=True) or 3 * known >= len(words)
