"""CSV and TSV files with a word or a sentence on each row."""

import re
from dataclasses import replace
from statistics import median

from jegal.errors import JegalError
from jegal.tables import DELIMITERS, Row, Table, column_key, read_table, split_rows
from jegal.transcripts.cues import Cue, CuesByTier, NotATranscriptError, Transcript, are_words
from jegal.transcripts.formats.tiers import CHOOSE_TIER, SPOT_OUTPUT, speech_tiers
from jegal.transcripts.speakers import spoken_by, with_speakers
from jegal.transcripts.vocabulary import are_codes

_UNIT = r"(_?time)?(_(s|sec|secs|seconds|ms|msec|milliseconds|ss_msec|hh_mm_ss_ms))?"
_START = re.compile(rf"(word_)?(start|begin|onset|tmin|xmin|from){_UNIT}")
_END = re.compile(rf"(word_)?(end|stop|offset|tmax|xmax|to){_UNIT}")
_MILLISECONDS = re.compile(r".*(?<!_ss)_(ms|msec|milliseconds)")
_DECIMAL = r"\d+[.,]\d+(?:[eE][-+]?\d+)?"
_AUDACITY_LABEL = re.compile(rf'("?){_DECIMAL}\1\t\1{_DECIMAL}\1\t[^\t\n]*\t*(\n|$)')
_TWO_TIMES = re.compile(r'\d[.,:]\d+(?:[eE][-+]?\d+)?[\s",;|>-]+\d+[.,:]\d')
_NUMBER = re.compile(r"[-+]?[\d.: ]+(?:e[-+]?\d+)?|nan", re.IGNORECASE)
_TIME = re.compile(r"(?:\d+:)*\d+(?:[.,]\d+)?")
_GESTURE_COLUMN = re.compile(r"gestur|stroke|apex|^hand$")
_SAMPLED_CHARACTERS = 200_000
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
    rows = _rows_of_tier(table, word, tier)
    doubt = _doubt(table, word, rows, tier)
    try:
        check_whole(table, text)
        entries = _entries(table, rows, word, start, end)
    except JegalError as error:
        raise (NotATranscriptError if doubt else JegalError)(str(error)) from None
    by_word = word in _WORD_COLUMNS or are_words(entries)
    entries = entries if by_word else with_speakers(entries)
    has_tiers = "tier" in table.titles
    entries = spoken_by(entries, None if has_tiers else tier)
    transcript = Transcript.of_words(entries) if by_word else Transcript.of_cues(entries)
    return replace(transcript, has_tiers=has_tiers or transcript.has_tiers, doubt=doubt)


def check_whole(table: Table, text: str) -> None:
    """Refuse a table with a start and an end column if it shows that rows or cells were lost."""
    _check_above_header(table, text)
    # Some programs leave out a row's last cells if they are empty, so a short row may be sound.
    last = list(table.titles)[-1]
    short = [row for row in table.rows if last not in row.cells]
    if len(short) != 1:
        return
    (row,) = short
    is_cut = row is table.rows[-1] and not text.endswith("\n")
    lacks_one = len(table.rows) > 1 and len(row.cells) == len(table.titles) - 1
    if is_cut or (lacks_one and last not in _TEXT_COLUMNS):
        raise row.error(
            f"it has {len(row.cells)} of the {len(table.titles)} cells, so some may be lost: "
            "write them all, even if they are empty"
        )


def _check_above_header(table: Table, text: str) -> None:
    """A spreadsheet sorts the header down with the rows, unless it is told not to."""
    above = []
    for _, cells in split_rows(text, table.delimiter, strict=False):
        keys = list(map(column_key, cells))
        if table.titles.keys() <= set(keys):
            break
        above.append(cells)
    edges = find_columns(keys)[1:]
    for cells in above:
        times = [cell for key, cell in zip(keys, cells, strict=False) if key in edges]
        if len(times) == 2 and all(map(_TIME.fullmatch, times)):
            raise JegalError("rows with times lie above its header: move the header to the top")


def may_hold_speech(text: str) -> bool:
    """Whether a table that has no transcript's header looks like a transcript all the same."""
    lines = [line for line in text[:_SAMPLED_CHARACTERS].split("\n") if line.strip()][:30]
    rows = [[cell.strip('" ') for cell in re.split(f"[{DELIMITERS}]", line)] for line in lines]
    keys = {column_key(cell) for row in rows[:3] for cell in row}
    if keys & set(_TEXT_COLUMNS) - {"label"}:
        return True
    if rows and len(rows[0]) > 1 and not any(map(_NUMBER.fullmatch, rows[0])):  # another header
        return False
    texts = [[cell for cell in row if cell and not _NUMBER.fullmatch(cell)] for row in rows]
    last = [cells[-1] if cells else "" for cells in texts]
    return not are_codes(last)


def _entries(table: Table, rows: list[Row], word: str, start: str, end: str) -> list[Cue]:
    entries = [
        read_cue(row, word, start, end)._replace(speaker=row.cells.get("speaker") or None)
        for row in rows
    ]
    timed = [(e.start, e.end) for e in entries if e.start is not None and e.end is not None]
    if timed and all(time.is_integer() for times in timed for time in times):
        if table.delimiter == "\t" and list(table.titles) == ["start", "end", "text"]:
            entries = _from_milliseconds(entries)  # Whisper's TSV does not name its unit
        elif median(last - first for first, last in timed) > (3 if word in _WORD_COLUMNS else 60):
            raise JegalError(
                "its times are too long to be seconds: if they are milliseconds, "
                "call the columns start_ms and end_ms"
            )
    return entries


def _doubt(table: Table, word: str, rows: list[Row], tier: str | None) -> str | None:
    if "verdict" in table.titles:
        return SPOT_OUTPUT
    if word not in ("label", "text") or (tier and "tier" in table.titles):
        return None
    if any(_GESTURE_COLUMN.search(key) for key in table.titles) and word == "label":
        return "it holds labels of gestures"
    return (
        "it holds labels, not speech" if are_codes([r.cells.get(word, "") for r in rows]) else None
    )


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


def _rows_of_tier(table: Table, word: str, tier: str | None) -> list[Row]:
    if "tier" not in table.titles:
        return table.rows
    tiers: CuesByTier = {}
    for row in table.rows:
        tiers.setdefault(row.cells.get("tier", ""), []).append(Cue(row.cells.get(word, "")))
    if tier is None and len(tiers) <= 1:
        return table.rows
    if tier not in tiers:
        error = JegalError if speech_tiers(tiers) else NotATranscriptError
        problem = "it has several tiers" if tier is None else f"it has no tier {tier!r}"
        raise error(f"{problem}; {CHOOSE_TIER}: {', '.join(tiers)}")
    return [row for row in table.rows if row.cells.get("tier") == tier]


def read_cue(row: Row, word: str, start: str, end: str) -> Cue:
    cue = Cue(row.cells.get(word, ""), row.seconds(start), row.seconds(end))
    if cue.start is not None and cue.end is not None and cue.end < cue.start:
        raise row.error(f"it ends ({row.cells[end]}) before it starts ({row.cells[start]})")
    return _from_milliseconds([cue])[0] if _MILLISECONDS.fullmatch(start) else cue


def _from_milliseconds(cues: list[Cue]) -> list[Cue]:
    return [c._replace(start=c.start and c.start / 1000, end=c.end and c.end / 1000) for c in cues]
