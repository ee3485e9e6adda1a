"""The words of a sentence that has no times."""

import re
import unicodedata
from collections.abc import Iterable

# Han, kana and their marks: scripts that are written without spaces.
_UNSPACED = (
    "\u3005-\u3007\u3041-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U000323af"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_TOKEN = re.compile(rf"[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+")


def is_spoken(token: str) -> bool:
    """False for punctuation and symbols alone."""
    return any(character.isalnum() for character in token)


def is_unspaced(token: str) -> bool:
    """Whether `token` holds Chinese or Japanese characters."""
    return _UNSPACED_CHARACTER.search(token) is not None


def split_words(text: str) -> list[str]:
    """The words of `text` as they are spelt; Chinese and Japanese, one character at a time."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFC", text))
    return [token for token in tokens if is_spoken(token)]


def join_words(words: Iterable[str]) -> str:
    """As a sentence. Chinese and Japanese get no spaces."""
    spaced = "".join(word if is_unspaced(word) else f" {word} " for word in words)
    return spaced.replace("  ", " ").strip()
