"""CSV and TSV files with a word or a sentence on each row."""

import re
from statistics import median

from jegal.errors import JegalError
from jegal.tables import Row, Table, read_table
from jegal.transcripts.cues import Cue, Transcript, are_words

_UNIT = r"(_?time)?(_(s|sec|secs|seconds|ms|msec|milliseconds|ss_msec|hh_mm_ss_ms))?"
_START = re.compile(rf"(word_)?(start|begin|onset|tmin|xmin|from){_UNIT}")
_END = re.compile(rf"(word_)?(end|stop|offset|tmax|xmax|to){_UNIT}")
_MILLISECONDS = re.compile(r".*(?<!_ss)_(ms|msec|milliseconds)")
_AUDACITY_LABEL = re.compile(r"\d+[.,]\d+\t\d+[.,]\d+\t[^\t\n]*(\n|$)")
_TWO_TIMES = re.compile(r"\d[.,:]\d+[\s,;|>-]+\d+[.,:]\d")
_WORD_COLUMNS = ("word", "words", "token")
_TEXT_COLUMNS = (*_WORD_COLUMNS, "text", "label", "transcript", "sentence", "utterance")


def read_csv(text: str, tier: str | None) -> Transcript | None:
    """None if no row is a header with a text column, a start and an end."""
    if _AUDACITY_LABEL.match(text):
        text = f"start\tend\tlabel\n{text}"
    table = read_table(text, lambda keys: None not in find_columns(keys), _rejoin_word)
    if table is None:
        return None
    word, start, end = find_columns(list(table.titles))
    assert word and start and end
    entries = [read_cue(row, word, start, end) for row in _rows_of_tier(table, tier)]
    timed = [(e.start, e.end) for e in entries if e.start is not None and e.end is not None]
    if timed and all(time.is_integer() for times in timed for time in times):
        if table.delimiter == "\t" and list(table.titles) == ["start", "end", "text"]:
            entries = _from_milliseconds(entries)  # Whisper's TSV does not name its unit
        elif median(last - first for first, last in timed) > (3 if word in _WORD_COLUMNS else 60):
            raise JegalError(
                "its times are too long to be seconds: if they are milliseconds, "
                "call the columns start_ms and end_ms"
            )
    if word in _WORD_COLUMNS or are_words(entries):
        return Transcript.of_words(entries)
    return Transcript.of_cues(entries)


def has_times(text: str) -> bool:
    """Whether most lines hold a start and an end, which must not be taken for spoken numbers."""
    lines = [line for line in text.split("\n") if line.strip()]
    return len(lines) > 1 and 2 * sum(map(bool, map(_TWO_TIMES.search, lines))) > len(lines)


def find_columns(keys: list[str]) -> tuple[str | None, str | None, str | None]:
    return (
        next((name for name in _TEXT_COLUMNS if name in keys), None),
        next(filter(_START.fullmatch, keys), None),
        next(filter(_END.fullmatch, keys), None),
    )


def _rejoin_word(keys: list[str], cells: list[str]) -> list[str]:
    """Put back together `diseases,` or `$43,000`, written without quotes."""
    at = keys.index(find_columns(keys)[0] or "")
    while len(cells) > len(keys) and (
        not cells[at + 1] or re.fullmatch(r".*\d,\d{3}\W*", f"{cells[at]},{cells[at + 1]}")
    ):
        cells = [*cells[:at], f"{cells[at]},{cells[at + 1]}", *cells[at + 2 :]]
    return cells


def _rows_of_tier(table: Table, tier: str | None) -> list[Row]:
    column = next((name for name in ("tier", "speaker") if name in table.titles), None)
    if column is None or (tier is None and column == "speaker"):
        return table.rows
    names = list(dict.fromkeys(row.cells.get(column, "") for row in table.rows))
    if tier is None and len(names) <= 1:
        return table.rows
    if tier not in names:
        raise JegalError(f"choose one of its tiers with `tier`: {', '.join(names)}")
    return [row for row in table.rows if row.cells.get(column) == tier]


def read_cue(row: Row, word: str, start: str, end: str) -> Cue:
    cue = Cue(row.cells.get(word, ""), row.seconds(start), row.seconds(end))
    if cue.start is not None and cue.end is not None and cue.end < cue.start:
        raise row.error(f"it ends ({row.cells[end]}) before it starts ({row.cells[start]})")
    return _from_milliseconds([cue])[0] if _MILLISECONDS.fullmatch(start) else cue


def _from_milliseconds(cues: list[Cue]) -> list[Cue]:
    return [Cue(text, start and start / 1000, end and end / 1000) for text, start, end in cues]
