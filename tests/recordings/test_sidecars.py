import json
from dataclasses import replace

import pytest

from jegal import JegalError
from jegal.corpus.identity import identify
from jegal.recordings import speech
from jegal.recordings.sidecars import with_sidecars
from jegal.recordings.source import Source
from jegal.recordings.sources import one_source
from jegal.recordings.speech import given_transcript
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.textgrid import write_textgrid

SUBTITLES = "1\n00:00:00,300 --> 00:00:02,520\nbut why\n"
SPOTTED = {"text": "big", "start": 0, "end": 1, "verdict": "gestured"}
OTHER_FILES = [
    ("talk.csv", "frame, face_id, timestamp, confidence\n1, 0, 0.00, 0.98\n2, 0, 0.04, 0.97\n"),
    ("talk.csv", "frame,landmark,x,y\n0,left_wrist,0.5,0.3\n"),
    ("talk.csv", "0.1,0.2,0.3\n0.2,0.3,0.4\n"),
    ("talk.csv", "x,y\n" + "0.123,0.456\n" * 100_000),
    ("talk.csv", "start,end,label\n0,0.4,nomovement\n0.4,3.8,movement\n"),
    ("talk.csv", "text,start,end,verdict\nbig,0,1,gestured\n"),
    ("talk.tsv", "RH\t\t0.5\t0.9\tstroke\nRH\t\t1.5\t1.9\thold\n"),
    ("talk.json", '{"fps": 25, "words": 120}'),
    ("talk.json", '{"segments": [{"start": 0, "end": 1, "speaker": "A"}]}'),
    ("talk.json", "[[0.1, 0.2]]"),
    ("talk.json", '{"frame": 1, "x": 2}\n' * 9),
    ("talk.json", json.dumps({"words": [SPOTTED], "threshold": 3})),
    ("talk.txt", "Camera: Sony\nDate: 3 May\nThe light was bad.\n"),
    ("talk.txt", "1 0.5 0.25 7\n" * 5),
    ("talk.txt", ""),
    ("talk.eaf", {"arms": [(0, 0.5, "nomovement"), (0.5, 2, "movement")]}),
    ("talk.eaf", {"default": [(0, 1, "Beat"), (1, 2, "iconic")], "meaning": [(1, 2, "a ball")]}),
    ("talk.eaf", {"person 1 speech": [(0, 1, "person 1")]}),
    ("talk.TextGrid", {"Gesture": [(0, 1, "wave")]}),
    ("talk.TextGrid", {"person 1 words": [(0, 1, "a")], "person 1 verdicts": [(0, 1, "gestured")]}),
]


@pytest.fixture
def talk(tmp_path):
    (tmp_path / "talk.mp4").touch()
    return tmp_path / "talk.mp4"


def save(path, content):
    if isinstance(content, str):
        path.write_text(content)
    else:
        (write_elan if path.suffix == ".eaf" else write_textgrid)(Location.of(path), content)


@pytest.mark.parametrize(("name", "content"), OTHER_FILES, ids=range(len(OTHER_FILES)))
def test_what_is_no_transcript_is_passed_over_with_a_note(talk, caplog, name, content):
    speech.note_once.cache_clear()
    save(talk.parent / name, content)
    assert given_transcript(one_source(talk)) is None
    assert f"{name} is not used as the transcript of talk.mp4" in caplog.text
    save(talk.parent / "talk.en.srt", SUBTITLES)
    assert given_transcript(one_source(talk)).cues[0].text == "but why"


def test_a_named_file_is_never_passed_over(talk):
    save(talk.parent / "talk.srt", SUBTITLES)
    save(table := talk.parent / "talk.csv", "frame,x\n1,2\n")
    with pytest.raises(JegalError, match="needs a header"):
        given_transcript(one_source(talk, transcript=table))
    save(table, "text,start,end,verdict\nbig,0,1,gestured\n")
    assert given_transcript(one_source(talk, transcript=table)).words == [("big", 0, 1)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("talk.json", '{"segments": [{"text": "so'),
        ("talk.csv", "word,start,end\nso,0,soon\n"),
        ("talk.csv", "word,when\nso,0\n"),
        ("talk.csv", "so,0,1\nwe,1,2\n"),
        ("talk.eaf", "<ANNOTATION_DOCUMENT"),
        ("talk.eaf", {"Ann": [(0, 1, "so we")], "Bo": [(1, 2, "why")]}),
        ("talk.TextGrid", ""),
    ],
)
def test_a_damaged_or_ambiguous_transcript_stays_an_error(talk, name, content):
    save(talk.parent / name, content)
    save(talk.parent / "talk.srt", SUBTITLES)
    with pytest.raises(JegalError, match=name):
        given_transcript(one_source(talk))


def test_the_key_follows_the_transcript_that_is_used(talk):
    save(talk.parent / "talk.srt", SUBTITLES)
    alone = identify(one_source(talk)).source
    assert alone == identify(replace(one_source(talk), candidates=())).source
    save(talk.parent / "talk.csv", "frame,x\n1,2\n")
    save(talk.parent / "talk.txt", "but why")
    assert identify(one_source(talk)).source == alone
    save(talk.parent / "talk.srt", SUBTITLES + "not\n")
    assert identify(one_source(talk)).source != alone


@pytest.mark.parametrize("name", ["p.1.csv", "p.1"])
def test_a_keypoint_table_or_folder_has_sidecars_and_is_not_its_own(tmp_path, name):
    (tmp_path / name).touch() if name.endswith(".csv") else (tmp_path / name).mkdir()
    for other in ("p.1.wav", "p.1.srt", "p.wav"):
        (tmp_path / other).touch()
    source = with_sidecars(Source(name=name, keypoints=Location.of(tmp_path / name)))
    assert (source.audio.name, source.transcript.name) == ("p.1.wav", "p.1.srt")
