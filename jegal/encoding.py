"""Bytes to text."""

from contextlib import suppress

import charset_normalizer

from jegal.errors import JegalError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(content: bytes) -> str:
    """The text of a file, with Unix line ends and no byte-order mark."""
    if bytes(4) in content:  # a crash or an unfinished copy leaves zeros in place of the rest
        raise JegalError("it has a run of zero bytes, so it is damaged or is not text")
    return _text(content).replace("\r\n", "\n").replace("\r", "\n")


def _text(content: bytes) -> str:
    # A guess would take UTF-8 with many symbols, such as ♪ or €, for Windows-1252.
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig")
    # The default threshold for odd characters refuses files that are mostly markup.
    match = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise JegalError("it is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8")
    return str(match)
