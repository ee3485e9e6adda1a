"""A damaged file gives a result or a JegalError, and soon.

JEGAL_FUZZ_CASES=500 tries that many new cases of each kind, in place of a few fixed ones.
"""

import os
import re
import signal
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jegal.errors import JegalError
from tests.fuzz.valid_files import VALID

CASES = int(os.environ.get("JEGAL_FUZZ_CASES", 0))
CPU_SECONDS = 5  # a sound reader needs a hundredth of it
MANY = 20_000
ODD = [
    *["", " ", "\n", "\n\n", "\t", "\r", "\0", "\x85", "\ufeff", "\ue000", "\ue001", "é", "٣", "²"],
    *"\"'\\,;:.|-/~*&!<>[]{}()0a",
    *"-1 1e307 1e999 -1e999 nan NaN Infinity .inf null true [] {} [[]] 1j 2001-13-45".split(),  # noqa: SIM905
    *["9" * 18, "9" * 400, "9" * 5000, "\\ud800", "~nobody-here/", "-->", "<u>", "<rt>", "{a: "],
]
PLACE = st.integers(0, 10_000)
EDITS = st.lists(
    st.tuples(
        st.sampled_from(
            ["replace", "insert", "number", "number", "flood", "repeat", "copy", "cut"]
        ),
        PLACE,
        PLACE,
        st.sampled_from(ODD),
    ),
    min_size=1,
    max_size=3,
)
ENCODINGS = st.sampled_from(["utf-8"] * 6 + ["utf-16", "cp1252"])


def mutated(text, edits):
    parts = re.findall(r"\d+(?:\.\d+)?|\w+|\s+|.", text)
    for kind, one, other, odd in edits:
        numbers = [place for place, part in enumerate(parts) if part[:1].isdigit()] or [0]
        at, source = one % len(parts), other % len(parts)
        if kind == "number":
            parts[numbers[one % len(numbers)]] = odd
        else:
            parts[at] = {
                "replace": odd,
                "insert": odd + parts[at],
                "flood": odd[:5] * MANY + parts[at],
                "repeat": "".join(parts[at : at + 1 + other % 4])[:20] * MANY,
                "copy": "".join(parts[source : source + 1 + one % 9]),
                "cut": "",
            }[kind]
        parts = parts[: at + 1] if kind == "cut" else parts
    return "".join(parts)


def read(name, content, folder):
    def give_up(*_):
        pytest.fail(f"no answer after {CPU_SECONDS} s of work")

    (path := folder / name.partition("/")[2]).write_bytes(content)
    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        return VALID[name][0](path)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("name", VALID)
def test_mutations_of_a_valid_file(name, tmp_path):
    assert read(name, VALID[name][1].encode(), tmp_path)

    @settings(
        max_examples=CASES or 12,
        derandomize=not CASES,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(EDITS, ENCODINGS)
    def check(edits, encoding):
        with suppress(JegalError):
            read(name, mutated(VALID[name][1], edits).encode(encoding, "replace"), tmp_path)

    check()


HUGE, ENDLESS = "9" * 400, "9" * 5000
ALIASES = "".join(f"a{n + 1}: &a{n + 1} {{x: *a{n}, y: *a{n}}}\n" for n in range(60))
# Each once ended in another exception, or took minutes: the kind, a valid part, and its stand-in.
REFUSED = [
    ("whisper/a.json", "0.5", ENDLESS),
    ("whisper/a.json", "0.5", HUGE),
    ("whisper/a.json", '"start": 0.5, "end": 2', '"start": Infinity'),
    ("whisper/a.json", "0.5", "[" * MANY),
    ("whisper/a.json", "So", "\\ud800"),
    ("subrip/a.srt", "00:00:03", f"{ENDLESS}:00:03"),
    ("table/a.csv", "2.5", "1e307"),
    ("table/a.csv", "0:00.75", f"{ENDLESS}:00.75"),
    ("authors/a.txt", "so, 0.5", f"so{' ' * 10 * MANY}big 0.5"),
    ("lrs/a.txt", "SO 0.5", f"SO{' ' * 10 * MANY}BIG"),
    ("praat/a.TextGrid", "    xmin = 0", f"    xmin = {HUGE}"),
    ("elan/a.eaf", '"40"', '""'),
    ("elan/a.eaf", "900", HUGE),
    ("labels/a.eaf", "900", "9" * 18),
    ("add-to/a.eaf", "UTF-8", "UTF-9"),
    ("manifest/list.csv", "1:02", "1e307"),
    ("pats/list.csv", ",speaker", ",speaker" * 5 * MANY),
    ("avs-spot/list.csv", "4.000000", HUGE),
    ("avs-spot/list.csv", "0, 9", "0\n9"),
    ("grw-labels/list.csv", "560", "1j"),
    ("grw-labels/list.csv", "560", "1e999"),
    ("settings/a.yaml", "0.3", "2001-13-45"),
    ("settings/a.yaml", "0.3", "{a: " * 1000),
    ("settings/a.yaml", "{beta: 0.3}", "&itself {beta: *itself}"),
    ("settings/a.yaml", "loss: {beta: 0.3}\n", f"a0: &a0 1\n{ALIASES}"),
    ("model/model.json", '"text_width": 384', f'"text_width": {384 * 10**16}'),
    ("model/model.json", '"gesture_layers": 1', f'"gesture_layers": {10**9}'),
    ("model/model.json", '"settings": {', '"settings": 1, "other": {'),
    ("model/model.json", "75,\n      3", "1"),
    ("model/model.json", "75,\n      3", "75, 1"),
    ("corpus/corpus.json", '"format_version": 1', '"format_version": 1e999'),
    ("corpus/corpus.json", '"preprocess"', '"other"'),
    ("corpus/corpus.json", "0.15", "-1"),
    ("index/index.json", '"recordings"', '"other"'),
    ("index/index.json", '"recordings": "', f'"recordings": "{HUGE}'),
]
READ = [
    ("webvtt/a.vtt", "and<", "<u>" * MANY + "and<"),
    ("webvtt/a.vtt", "and<", "<rt>" * MANY + "and<"),
    ("webvtt/a.vtt", "and<", "\n" * 5 * MANY + "and<"),
    ("webvtt/a.vtt", "<0:00:01", f"<{ENDLESS}:00:01"),
    ("add-to/a.eaf", '"a1"', f'"a{ENDLESS}"'),
    ("manifest/list.csv", "~/b", "~nobody-here/b"),
    ("manifest/list.csv", "a.mp4", "a\0/a.mp4"),
    ("manifest/list.csv", "a.mp4", "a" * 300),
    ("settings/a.yaml", "a/b", "a" * 300),
]


def changed(name, old, new):
    assert old in VALID[name][1]
    return VALID[name][1].replace(old, new, 1).encode()


@pytest.mark.parametrize(("name", "old", "new"), REFUSED, ids=lambda part: part[:20])
def test_a_known_fault_is_refused_in_one_line(name, old, new, tmp_path):
    with pytest.raises(JegalError) as refusal:
        read(name, changed(name, old, new), tmp_path)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("name", "old", "new"), READ, ids=lambda part: part[:20])
def test_a_known_oddity_is_read(name, old, new, tmp_path):
    assert read(name, changed(name, old, new), tmp_path)
