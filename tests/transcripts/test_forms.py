"""ELAN files and TextGrids as scripts and Praat's other commands save them."""

import struct

import pytest
from pympi.Elan import Eaf

from jegal import JegalError, read_labels, read_words
from jegal.storage import Location
from jegal.transcripts.cues import Cue
from jegal.transcripts.elan import write_elan
from jegal.transcripts.reading import read_transcript

HEADER = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'


def long_form(start):
    return HEADER + (
        f"xmin = {start}|xmax = 2|tiers? <exists>|size = 2|item []:"
        f'|item [1]:|class = "TextTier"|name = "F0"|xmin = {start}|xmax = 2|points: size = 1'
        '|points [1]:|number = 0.5|mark = "120"'
        f'|item [2]:|class = "IntervalTier"|name = "words"|xmin = {start}|xmax = 2'
        f'|intervals: size = 2|intervals [1]:|xmin = {start}|xmax = 1|text = """big!"""'
        '|intervals [2]:|xmin = 1|xmax = 2|text = "idée"|'
    ).replace("|", "\n")


def short_form(start):
    return HEADER + (
        f'{start} 2 <exists> 2 ! 2 "tiers"\n"TextTier" "F0" {start} 2 1 0.5 "120"\n'
        f'"IntervalTier" "words" {start} 2 2\n{start} 1 """big!"""\n1 2 "idée"'
    )


def chronological_form(start):
    return (
        f'"Praat chronological TextGrid text file"\n{start} 2   ! Time domain.\n2   ! Tiers.\n'
        f'"TextTier" "F0" {start} 2\n"IntervalTier" "words" {start} 2\n\n'
        f'! words:\n2 {start} 1\n"""big!"""\n1 0.5\n"120"\n2 1 2\n"idée"\n'
    )


def binary_form(start):
    start = float(start)
    return b"".join([
        b"ooBinaryFile\x08TextGrid", struct.pack(">dd?i", start, 2, True, 2),
        b"\x08TextTier\0\x02F0", struct.pack(">ddid", start, 2, 1, 0.5), b"\0\x03120",
        b"\x0cIntervalTier\0\x05words", struct.pack(">ddidd", start, 2, 2, start, 1),
        b'\0\x06"big!"', struct.pack(">ddHH", 1, 2, 0xFFFF, 4), "idée".encode("utf-16-be"),
    ])  # fmt: skip


@pytest.mark.parametrize("start", ["0", "-0.2", "6.25e-05", "-1E-3"])
@pytest.mark.parametrize("form", [long_form, short_form, chronological_form, binary_form])
def test_every_form_of_textgrid_is_read_and_refused_if_cut_short(tmp_path, form, start):
    content = form(start) if form is binary_form else form(start).encode()
    (path := tmp_path / "a.TextGrid").write_bytes(content)
    assert read_words(path) == read_labels(path) == [('"big!"', float(start), 1), ("idée", 1, 2)]
    path.write_bytes(content[:-8])
    with pytest.raises(JegalError, match="damaged"):
        read_words(path)


def test_a_textgrid_with_a_wrong_count_and_single_quotes(tmp_path):
    text = long_form(0).replace("intervals: size = 2", "intervals: size = 1")
    (path := tmp_path / "a.TextGrid").write_text(text.replace('"""', '""'))
    assert read_words(path) == [('"big!"', 0, 1), ("idée", 1, 2)]


def elan(path, times, ids, more=""):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{n}" ' + (f'TIME_VALUE="{time}"/>' if time else "/>")
        for n, time in enumerate(times)
    )
    words = "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION {name} TIME_SLOT_REF1="t{n}" TIME_SLOT_REF2="t{n + 1}">'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
        for n, (name, text) in enumerate(zip(ids, ["big", "cat"], strict=True))
    )
    path.write_text(
        '<ANNOTATION_DOCUMENT VERSION="3.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
        f'xsi:noNamespaceSchemaLocation="x"><HEADER/><TIME_ORDER>{slots}</TIME_ORDER>'
        f'<TIER TIER_ID="words">{words}</TIER>{more}</ANNOTATION_DOCUMENT>'
    )
    return path


@pytest.mark.parametrize("times", [("500", "1000", "1500"), ("500.0", None, "1500.0")])
@pytest.mark.parametrize("ids", [["", ""], ['ANNOTATION_ID="a1"'] * 2])
def test_elan_files_from_scripts_are_read_and_added_to(tmp_path, times, ids):
    own, copy = elan(tmp_path / "a.eaf", times, ids), tmp_path / "copy.eaf"
    write_elan(Location.of(copy), {"new": [(0, 1, "beat")]}, own=Location.of(own))
    expected = [("big", 0.5, 1), ("cat", 1, 1.5)]
    assert read_words(own) == read_labels(own) == read_words(copy) == expected
    assert len(Eaf(str(copy)).annotations) == 3


def test_an_id_that_each_tier_repeats_refers_to_the_parent_tier(tmp_path):
    more = (
        '<TIER TIER_ID="B" PARENT_REF="words"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a2" '
        'ANNOTATION_REF="a2"><ANNOTATION_VALUE>le chat</ANNOTATION_VALUE></REF_ANNOTATION>'
        "</ANNOTATION></TIER>"
    )
    ids = ['ANNOTATION_ID="a1"', 'ANNOTATION_ID="a2"']
    own, copy = elan(tmp_path / "a.eaf", ("500", "1000", "1500"), ids, more), tmp_path / "b.eaf"
    write_elan(Location.of(copy), {}, own=Location.of(own))
    for path in (own, copy):
        assert read_transcript(path, "B").cues == [Cue("le chat", 1, 1.5)]


def test_a_time_slot_with_two_times_is_refused(tmp_path):
    path = elan(tmp_path / "a.eaf", ("500", "1000", "1500"), ["", ""])
    path.write_text(path.read_text().replace('"t2"', '"t1"'))
    with pytest.raises(JegalError, match="'t1' has two different times"):
        read_words(path)
