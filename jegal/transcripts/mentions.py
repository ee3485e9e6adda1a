"""Finding where a word or phrase is said, in any of its inflections."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from jegal.errors import JegalError
from jegal.transcripts.languages import language_code
from jegal.transcripts.text import is_unspaced, split_words
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

_EDGES = re.compile(r"^\W+|(?<=\w)[^\w\u0300-\u1dff]+$")  # the range spares combining vowels
_CLITIC = re.compile(r"(?<=\w)'s$|^(?:[cdjlmnst]|qu)'(?=\w)", re.IGNORECASE)
_MAX_PAUSE_SECONDS = 1.0  # within a phrase


def find_mentions(words: Sequence[Word], wanted: Iterable[str], language: str | None) -> list[Word]:
    """Each mention of anything `wanted`, in order. A mention of several `words` becomes one.

    With no `language`, the inflections are English.
    """
    language = language_code(language or "en")
    places: set[tuple[int, int]] = set()
    for query in wanted:
        if not split_words(query):
            raise JegalError(f"{query!r} is not a word to look for")
        places.update(
            _unspaced(words, query) if is_unspaced(query) else _spaced(words, query, language)
        )
    mentions = []
    for first, stop in sorted(places):
        said = words[first:stop]
        if all(b.start - a.end <= _MAX_PAUSE_SECONDS for a, b in pairwise(said)):
            text = ("" if is_unspaced(said[0].text) else " ").join(word.text for word in said)
            mentions.append(Word(text, said[0].start, max(word.end for word in said)))
    return mentions


def bare(token: str) -> str:
    """Without the punctuation around it, and in one spelling of accents and apostrophes."""
    return _EDGES.sub("", unicodedata.normalize("NFKC", token).replace("\u2019", "'"))


def _spaced(words: Sequence[Word], query: str, language: str) -> Iterator[tuple[int, int]]:
    wanted = [_forms(token, language) for token in split_words(query)]
    said = [_forms(word.text, language) for word in words]
    for first in range(len(said) - len(wanted) + 1):
        if all(forms & said[first + place] for place, forms in enumerate(wanted)):
            yield first, first + len(wanted)


def _unspaced(words: Sequence[Word], query: str) -> Iterator[tuple[int, int]]:
    """Transcripts cut Chinese and Japanese anywhere, so search the running text."""
    texts = [bare(word.text).casefold() for word in words]
    ends = np.cumsum([len(text) for text in texts])
    sought = "".join(map(bare, split_words(query))).casefold()
    for match in re.finditer(re.escape(sought), "".join(texts)):
        first, last = ends.searchsorted([match.start(), match.end() - 1], side="right").tolist()
        yield first, last + 1


@lru_cache(50_000)
def _forms(token: str, language: str) -> frozenset[str]:
    """The token and its dictionary forms."""
    import simplemma

    spelt = {bare(token), _CLITIC.sub("", bare(token))} - {""}
    forms = set(spelt)
    if _has_dictionary(language):
        for text in spelt:
            # A capital may only start a sentence, or may mark a German noun.
            forms |= {simplemma.lemmatize(case, language) for case in (text, text.lower())}
            # Simplemma's English has "biggest" but not "bigger".
            if language == "en" and text.lower().endswith("er"):
                superlative = text.lower()[:-1] + "st"
                forms |= {simplemma.lemmatize(superlative, language)} - {superlative}
    return frozenset(form.casefold() for form in forms)


@lru_cache
def _has_dictionary(language: str) -> bool:
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    if language not in SUPPORTED_LANGUAGES:
        log.warning("No inflections are known for %r, so only exact spellings are found.", language)
    return language in SUPPORTED_LANGUAGES
