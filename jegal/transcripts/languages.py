"""Language codes, and which languages can be aligned."""

import re

from whisperx.utils import LANGUAGES, TO_LANGUAGE_CODE  # plain tables: no torch

from jegal.errors import JegalError

# WhisperX's own defaults for these five are not on the Hugging Face hub; these are the same
# networks from there.
HUB_ALIGNERS = {
    "en": "facebook/wav2vec2-base-960h",
    "de": "facebook/wav2vec2-base-10k-voxpopuli-ft-de",
    "es": "facebook/wav2vec2-base-10k-voxpopuli-ft-es",
    "fr": "facebook/wav2vec2-base-10k-voxpopuli-ft-fr",
    "it": "facebook/wav2vec2-base-10k-voxpopuli-ft-it",
}
# Listed here because WhisperX's table takes seconds to import. A test keeps the two equal.
ALIGNED_LANGUAGES = frozenset({
    "ar", "ca", "cs", "da", "de", "el", "en", "es", "eu", "fa", "fi", "fr", "gl", "he",
    "hi", "hr", "hu", "it", "ja", "ka", "ko", "lv", "ml", "nl", "nn", "no", "pl", "pt",
    "ro", "ru", "sk", "sl", "sv", "te", "tl", "tr", "uk", "ur", "vi", "zh",
})  # fmt: skip


def language_code(language: str) -> str:
    """`en` for `EN`, `en-US` or `English`; a language that Whisper lacks is only lower-cased."""
    name = language.strip().lower()
    return TO_LANGUAGE_CODE.get(name) or re.split(r"[-_]", name)[0]


def language_named(name: str) -> str | None:
    """The code for an English name such as `French`, if it is one."""
    return TO_LANGUAGE_CODE.get(name.lower())


def likeliest_language(probabilities: dict[str, float]) -> str:
    """Whisper's best guess, unless that has no aligner and a plausible runner-up has.

    It takes some British English for Welsh, and then gives English a chance of 0.15 or more.
    """
    return max(
        probabilities,
        key=lambda code: probabilities[code] * (10 if code in ALIGNED_LANGUAGES else 1),
    )


def check_language(language: str | None, aligner: str | None = None) -> None:
    """Refuse a language whose words could not be timed, before any work is done on it."""
    if language is None or aligner is not None:
        return
    code = language_code(language)
    if code in ALIGNED_LANGUAGES:
        return
    way_out = (
        "name a wav2vec2 model for it in the `aligner` setting, or give transcripts with word times"
    )
    if code in LANGUAGES:
        raise JegalError(f"there is no aligner for {LANGUAGES[code].title()} ({code}): {way_out}")
    raise JegalError(
        f"there is no aligner for the language {language!r}: use its two-letter code, such as en, "
        f"or {way_out}"
    )
