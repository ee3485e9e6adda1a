import json

import pytest

from jegal import JegalError, read_words
from jegal.transcripts.reading import read_transcript


def captions(folder, texts, name="a.vtt"):
    cues = [
        f"00:00:{3 * n:02}.000 --> 00:00:{3 * n + 3:02}.000\n{t}\n" for n, t in enumerate(texts)
    ]
    if name.endswith(".txt"):
        (folder / name).write_text("\n".join(texts))
    else:
        numbered = "\n".join(f"{n}\n{cue}" for n, cue in enumerate(cues, 1))
        (folder / name).write_text("WEBVTT\n\n" * name.endswith(".vtt") + numbered)
    return folder / name


def said(path, tier=None):
    return [(cue.speaker, cue.text) for cue in read_transcript(path, tier).cues]


@pytest.mark.parametrize("name", ["a.vtt", "a.srt", "a.txt"])
@pytest.mark.parametrize(
    ("form", "first", "second"),
    [
        ("{}: ", "Speaker One", "Ann van der Berg"),
        ("{}: ", "ann lee", "Bo's iPhone"),
        ("{} (she/her): ", "Ann", "Dr. Émilie O'Neil"),
        ("<v {}>", "Lee, Ann", "Bo"),
        ("[{}]: ", "SPEAKER_00", "SPEAKER_01"),
        (">> {}: ", "ANN", "MR. BO"),
        ("&gt;&gt; {}: ", "Ann", "Bo"),
        ("{}\uff1a", "田中", "山田"),
    ],
)
def test_a_name_is_the_speaker_and_no_word(tmp_path, name, form, first, second):
    lines = [(first, "so we pick"), (second, "Step one: pick six"), (first, "at 10:30 sharp")] * 2
    path = captions(tmp_path, [form.format(who) + text for who, text in lines], name)
    assert said(path) == lines
    assert said(path, second) == lines[1::3]
    with pytest.raises(JegalError, match="no speaker 'Cy'; its speakers are"):
        said(path, "Cy")


@pytest.mark.parametrize(
    "texts",
    [
        ["Remember: keep it simple"],
        ["Step 1: pick six", "Step 2: wait a week"],
        ["First: pick six", "Second: wait a week"],
        ["Here is the thing: it works", "and he said: no way"],
        ["we saw it", "Star Wars: A New Hope", "and liked it"],
        ["Note: it is hot", "so take care", "Note: it is sharp"],
        ["10:30 is too late", "3:1 was the score"],
    ],
)
def test_a_colon_in_speech_loses_no_word(tmp_path, texts):
    assert said(captions(tmp_path, texts)) == [(None, text) for text in texts]


def test_a_name_holds_until_the_next_turn_also_inside_a_cue(tmp_path):
    texts = [">> ANN: so we", "pick six\n>> BO: why six", "and not five", ">> no idea", "at all"]
    assert said(captions(tmp_path, texts)) == [
        ("ANN", "so we"), ("ANN", "pick six"), ("BO", "why six"), ("BO", "and not five"),
        (None, "no idea"), (None, "at all"),
    ]  # fmt: skip


def test_names_and_times_on_lines_of_their_own(tmp_path):
    path = captions(tmp_path, ["[Ann Lee] 10:02:03", "so we pick", "Bo  0:07", "why so"], "a.txt")
    assert said(path) == [("Ann Lee", "so we pick"), ("Bo", "why so")]


def test_timed_words_are_chosen_by_speaker(tmp_path):
    words = [
        {"word": "so", "start": 0, "end": 0.5},
        {"word": "why", "start": 1, "end": 1.5, "speaker": "B"},
    ]
    (path := tmp_path / "a.json").write_text(json.dumps([{"speaker": "A", "words": words}]))
    assert (read_words(path, "A"), read_words(path, "B")) == ([("so", 0, 0.5)], [("why", 1, 1.5)])
    lines = ["[A]: <u>so</u> we", "[A]: so <u>we</u>", "[B]: <u>why</u> so", "[B]: why <u>so</u>"]
    assert read_words(captions(tmp_path, lines), "B") == [("why", 6, 9), ("so", 9, 12)]


def test_a_name_inside_styling(tmp_path):
    path = captions(tmp_path, ["<i>Ann:</i> so we pick", "{\\an8}<b>Bo: why so</b>"], "a.srt")
    assert said(path) == [("Ann", "so we pick"), ("Bo", "why so")]
