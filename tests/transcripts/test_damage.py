"""Damage that shows in a file is refused or undone. It never changes the answer in silence."""

import pytest

from jegal import JegalError, read_labels, read_words
from jegal.annotation.corrections import read_corrections
from jegal.annotation.labels import read_own_labels
from jegal.recordings.source import Source
from jegal.storage import Location
from jegal.transcripts.reading import read_transcript
from tests.fuzz.valid_files import TEXTGRID, elan_with

SRT = "1\n00:00:01,000 --> 00:00:02,000\nso big\n\n2\n00:00:02,000 --> 00:00:03,000\nand round\n"
VTT = "WEBVTT\nLanguage: en\n\n00:01.000 --> 00:02.000\nso big\n\n00:02.000 --> 00:03.000\nand so\n"
WORDS = "word,start,end,score\nso,1,1.5,9\nbig,2,2.5,9\n"
GESTURES = (
    "person,hand,start,end,apex,label,corrected\n1,left,1,2,1.5,,True\n1,both,3,4,3.5,,True\n"
)
LRS = "Text: SO\n\nWORD START END ASDSCORE\nSO 0.5 0.7 1.2\n"


def cues(path):
    return read_transcript(path).cues


def gestures(path):
    return read_corrections({"a": Location.of(path)}, {"a": Source(name="a")}, None)["a"]


@pytest.fixture
def write(tmp_path):
    def write(suffix, text):
        (path := tmp_path / f"a.{suffix}").write_text(text)
        return path

    return write


def header_last(table):
    header, *rows = table.splitlines(keepends=True)
    return "".join([*rows, header])


@pytest.mark.parametrize(
    ("read", "suffix", "text", "reason"),
    [
        (cues, "srt", SRT[:-6] + "\0" * 6, "zero bytes"),
        (cues, "srt", SRT.replace("00:00:02,000 -->", "00:0O:02,000 -->"), "line 6 has a time"),
        (
            cues,
            "srt",
            SRT.replace("00:00:02,000 --> 00:00:03,000\n", ""),
            "line 5 starts the cue 2",
        ),
        (cues, "vtt", VTT[:-22], "cut short"),
        (cues, "vtt", VTT[:-1] + "<00:02.5", "cut short"),
        (cues, "TextGrid", TEXTGRID.replace("IntervalTier", "IntervalTies"), "damaged"),
        (cues, "TextGrid", TEXTGRID.partition("<exists>")[0], "damaged"),
        (cues, "TextGrid", TEXTGRID.replace("xmax = 0.5", "xmax = 500"), "only from 0 to 2 s"),
        (cues, "txt", LRS.replace("0.7", "0.7 0.7"), "line 4 does not match"),
        (cues, "csv", header_last(WORDS), "above its header"),
        (cues, "csv", WORDS[:-5], "row 3: it has 3 of the 4 cells"),
        (cues, "csv", WORDS.replace("so,1,", "so,"), "row 2: it has 3 of the 4 cells"),
        (read_labels, "csv", header_last(WORDS), "above its header"),
        (gestures, "csv", header_last(GESTURES), "above its header"),
        (gestures, "csv", GESTURES.replace("1.5,,", "1.5,"), "row 2: it has 6 of the 7 cells"),
        (gestures, "csv", GESTURES[:-17], "row 3: it has 2 of the 7 cells"),
        (
            gestures,
            "eaf",
            elan_with(gestures="left", apexes="apex").replace(' TIME_VALUE="900"', ""),
            "person 1 gestures has lost its times",
        ),
    ],
    ids=lambda part: part[:20] if isinstance(part, str) else None,
)
def test_damage_is_named(write, read, suffix, text, reason):
    with pytest.raises(JegalError, match=reason):
        read(write(suffix, text))


@pytest.mark.parametrize(
    ("read", "suffix", "text"),
    [
        (cues, "srt", SRT),
        (cues, "vtt", VTT),
        (cues, "csv", WORDS),
        (read_labels, "csv", WORDS),
        (gestures, "csv", GESTURES),
    ],
    ids=lambda part: part[:6] if isinstance(part, str) else None,
)
def test_what_was_pasted_twice_counts_once(write, read, suffix, text):
    once = read(write(suffix, text))
    assert len(once) == 2
    assert read(write(suffix, 2 * text)) == once


def test_sound_files_that_resemble_damaged_ones_are_read(write):
    counting = SRT.replace("so big", "2").replace("and round", "10:30").replace("\n", "\n\n")
    assert [cue.text for cue in cues(write("srt", counting))] == ["2", "10:30"]
    titled = f"Recorded,12.03.2024,10:15\n{WORDS}2266\nyes,4,4,9\nyes,4,4,9"
    said = [word.text for word in read_words(write("csv", titled))]
    assert said == ["so", "big", "2266", "yes", "yes"]


@pytest.mark.parametrize(
    "row", ["5.0E-01\t0.75\tso", '"0.5"\t"0.75"\t"so"', "0.5\t0.75\tso\t", "0.5\t0.75\tso\0"]
)
def test_audacity_labels_that_a_spreadsheet_saved(write, row):
    assert read_words(write("txt", f"{row}\n")) == [("so", 0.5, 0.75)]


def test_a_label_means_the_same_however_it_was_typed(write):
    path = write("csv", "start,end,phase\n0,1,prep\n1,2,Stroke.\n3,4,de\u0301ictique\n")
    assert read_own_labels(Location.of(path), None, ()).gestures[0][:4] == (0, 2, 1, 2)
    assert [label.start for label in read_labels(path, values=["stroke", "déictique"])] == [1, 3]
    path = write("csv", "start,end,verdict\n0,1,Gestured.\n1,2,not_gestured\n")
    assert read_labels(path).others == [("not gestured", 1, 2)]


def test_a_note_of_several_lines_is_not_speech(write):
    noted = VTT.replace("so big\n", "so big\n\nNOTE\ncheck this\nagain\n")
    assert cues(write("vtt", noted)) == cues(write("vtt", VTT))


def test_a_voice_tag_with_a_no_break_space_names_the_speaker(write):
    assert cues(write("vtt", VTT.replace("so big", "<v\xa0Ann>so big")))[0].speaker == "Ann"
