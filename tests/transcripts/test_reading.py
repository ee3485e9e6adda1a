import json

import pytest
from praatio import textgrid
from pympi.Elan import Eaf

import jegal
from jegal import JegalError
from jegal.transcripts.cues import Cue
from jegal.transcripts.reading import read_transcript, read_words

WORDS = [("Déjà", 0.5, 0.875), ("vu,", 1.125, 1.5), ("$43,000", 2.0, 2.25)]
TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n3\n<exists>\n1\n'
    '"IntervalTier"\n"words"\n0\n3\n3\n' + "".join(f'{a}\n{b}\n"{t}"\n' for t, a, b in WORDS)
)
FILES = {
    "whisperx.json": json.dumps(
        {"segments": [{"words": [{"word": t, "start": a, "end": b} for t, a, b in WORDS]}]},
        ensure_ascii=False,
    ),
    "api.json": json.dumps(
        {"words": [{"word": f" {t}", "start": a, "end": b} for t, a, b in WORDS]}
    ),
    "authors.txt": "Text: x\nLang: fr\n\nWORD, START, END, SCORE\n"
    + "".join(f"{t}, {a}, {b}, 0.9\n" for t, a, b in WORDS),
    "lrs3.txt": "Text: x\nConf: 4\nRef: abc\n\nFRAME\tX\tY\tW\tH\n0001\t0.1\t0.1\t0.2\t0.2\n\n"
    "WORD START END ASDSCORE\n{LG} 0 0.5 1\n" + "".join(f"{t} {a} {b} 7.4\n" for t, a, b in WORDS),
    "quoted.csv": "word,start,end\n" + "".join(f'"{t}",{a},{b}\n' for t, a, b in WORDS),
    "unquoted.csv": "word,start,end\n" + "".join(f"{t},{a},{b}\n" for t, a, b in WORDS),
    "german.csv": "Interview 3;;\n;;\nText;Start Time (s);End Time (s)\n"
    "Déjà;0,5;0,875\nvu,;1,125;1,5\n;;\n$43,000;2;2,25\nTotal;3,625;4,625\n",
    "ms.tsv": "start_ms\tend_ms\tword\n500\t875\tDéjà\n1125\t1500\tvu,\n2000\t2250\t$43,000\n",
    "audacity.txt": "".join(f"{a:.6f}\t{b:.6f}\t{t}\n" for t, a, b in WORDS),
    "praat.TextGrid": TEXTGRID,
    "praat.TextGrid.txt": TEXTGRID,
    "by_word.srt": "".join(
        f"{i}\n00:00:{a:06.3f} --> 00:00:{b:06.3f}\n{t}\n\n" for i, (t, a, b) in enumerate(WORDS)
    ),
    "highlighted.vtt": "WEBVTT\n\n"
    + "".join(
        f"00:{a:06.3f} --> 00:{b:06.3f}\n{'Déjà vu, $43,000'.replace(t, f'<u>{t}</u>')}\n\n"
        for t, a, b in WORDS
    ),
}


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", FILES)
def test_every_format_in_every_encoding_gives_the_same_words(write, name, encoding):
    assert jegal.read_words(write(name, FILES[name], encoding)) == WORDS
    assert jegal.read_words(write(name, FILES[name].replace("\n", "\r\n"), encoding)) == WORDS


def test_words_without_times_fall_between_their_neighbours(write):
    words = [
        {"word": "2266"},
        {"word": "cost", "start": 1.3, "end": 1.6},
        {"word": "$43,000", "start": float("nan"), "end": None},
        {"word": "?", "start": 2.0, "end": 2.1},
        {"word": "in", "start": 3.0, "end": 3.1},
        {"word": "1994"},
    ]
    segments = [
        {"start": 1.0, "end": 3.4, "words": words},
        {"start": 5.0, "end": 6.0, "text": " 42", "words": [{"word": "42"}]},
    ]
    assert read_words(write("a.json", json.dumps({"segments": segments}))) == [
        ("2266", 1.0, 1.3),
        ("cost", 1.3, 1.6),
        ("$43,000", 1.6, 3.0),
        ("in", 3.0, 3.1),
        ("1994", 3.1, 3.4),
        ("42", 5.0, 6.0),
    ]


@pytest.mark.parametrize("row", ["2266", "2266, , ,", "2266, nan, nan, nan"])
def test_the_authors_format_with_an_untimed_word(write, row):
    text = f"Text: x\n\nWORD, START, END, SCORE\nin, 0, 1, 0.9\n{row}\nwe, 2, 3, 0.9\n"
    assert read_words(write("a.txt", text))[1] == ("2266", 1, 2)


def test_empty_overlapping_and_unordered_words_are_all_kept_in_order(write):
    path = write("a.csv", "word,start,end\nc,1.2,1.6\nnone,0.5,0.5\ntotal,1,1.4\n")
    assert read_words(path) == [("none", 0.5, 0.5), ("total", 1, 1.4), ("c", 1.2, 1.6)]


def test_japanese_characters_stay_apart_and_sentences_stay_whole(write):
    path = write("a.csv", "text,start,end\n東,0.1,0.2\n京,0.2,0.3\n。,0.3,0.4\n")
    assert [word.text for word in read_words(path)] == ["東", "京"]
    path = write("a.srt", "1\n00:00:01,000 --> 00:00:02,000\n東京に行きます\n")
    assert read_transcript(path).words is None


@pytest.mark.parametrize(
    ("name", "text", "cues"),
    [
        ("a.txt", "Hello there.\nBye.\n", [Cue("Hello there. Bye.")]),
        ("a.txt", "Text:  HELLO {NS} THERE\nConf: 4\n", [Cue("HELLO THERE")]),
        ("a.tsv", "start\tend\ttext\n0\t2500\tHello there\n", [Cue("Hello there", 0, 2.5)]),
        ("a.json", '{"segments": [{"text": " A b", "start": 0, "end": 2}]}', [Cue("A b", 0, 2)]),
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:02,000\n{\\an8}<i>No no.</i>\n\n"
            "2\n00:00:02,000 --> 00:00:03,000\nNo no.\n\n"
            "3\n00:00:03,000 --> 00:00:04,000\n[Music] ♪\n\n"
            "4\n00:00:04,000 --> 00:00:05,000\n(sighs) It was in\n1994\n",
            [Cue("No no.", 1, 2), Cue("No no.", 2, 3), Cue("It was in 1994", 4, 5)],
        ),
        (
            "a.vtt",
            "WEBVTT\n\nintro\n00:01.000 --> 00:02.000 line:0\n<v Ann>Rock &amp; roll in\n1955\n\n"
            "NOTE check\nthis\n\nsecond cue\n01:00:02.000 --> 01:00:03.000\nand so on\n",
            [Cue("Rock & roll in 1955", 1, 2, "Ann"), Cue("and so on", 3602, 3603, "Ann")],
        ),
    ],
)
def test_files_without_word_times_give_cues(write, name, text, cues):
    path = write(name, text)
    assert read_transcript(path).cues == cues
    with pytest.raises(JegalError, match="has no word times"):
        read_words(path)


def test_rolling_captions_give_each_word_once(write):
    text = (
        "WEBVTT\nLanguage: en-GB\n\n"
        "00:00:01.000 --> 00:00:02.000\n \nno<00:00:01.300><c> no</c><00:00:01.600><c> no</c>\n\n"
        "00:00:02.000 --> 00:00:02.010\nno no no\n \n\n"
        "00:00:02.010 --> 00:00:03.000\nno no no\nit's<00:00:02.500><c> fine</c>\n\n"
        "00:00:03.000 --> 00:00:03.010\nit\u2019s fine\n \n"
    )
    transcript = read_transcript(write("a.vtt", text))
    assert transcript.language == "en"
    assert transcript.words == [
        ("no", 1, 1.3), ("no", 1.3, 1.6), ("no", 1.6, 2), ("it's", 2.01, 2.5), ("fine", 2.5, 3),
    ]  # fmt: skip


def test_rolling_captions_without_word_times_give_each_line_once(write):
    shown = ["a b", "a b\nc d", "c d\ne f"]
    text = "".join(
        f"{i}\n00:00:0{i},000 --> 00:00:0{i + 1},000\n{t}\n\n" for i, t in enumerate(shown)
    )
    assert [cue.text for cue in read_transcript(write("a.srt", text)).cues] == ["a b", "c d", "e f"]


def save_textgrid(path, tiers):
    grid = textgrid.Textgrid()
    for name, text in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, [(0, 1, "sil"), (1, 2, text)], 0, 3))
    grid.save(str(path / "a.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    return path / "a.TextGrid"


def save_elan(path, tiers, time_origin=None):
    document = Eaf()
    document.add_linked_file("file:///a.mp4", mimetype="video/mp4", time_origin=time_origin)
    for name, text in tiers.items():
        document.add_tier(name)
        document.add_annotation(name, 1000, 2000, text)
    document.to_file(str(path / "a.eaf"))
    return path / "a.eaf"


@pytest.mark.parametrize("save", [save_textgrid, save_elan])
class TestTiers:
    def test_the_word_tier_is_found(self, tmp_path, save):
        path = save(tmp_path, {"phones": "h", "Ann - words": "hi", "sentence": "hi there"})
        assert read_words(path) == [("hi", 1, 2)]
        assert read_transcript(path, "sentence").cues == [Cue("hi there", 1, 2)]

    def test_a_choice_that_is_not_plain_lists_the_tiers(self, tmp_path, save):
        path = save(tmp_path, {"words@A": "hi", "words@B": "ho"})
        for tier in (None, "words@C"):
            with pytest.raises(JegalError, match="'words@A', 'words@B'"):
                read_words(path, tier)
        assert read_words(path, "words@B") == [("ho", 1, 2)]

    def test_gesture_labels_are_not_taken_for_speech(self, tmp_path, save):
        with pytest.raises(JegalError, match="GesturePhase"):
            read_words(save(tmp_path, {"GesturePhase": "stroke"}))


def test_elan_times_are_moved_to_the_videos_clock(tmp_path):
    assert read_words(save_elan(tmp_path, {"Ann": "hi"}, time_origin=500)) == [("hi", 1.5, 2.5)]


def test_elan_words_that_only_subdivide_a_sentence_have_no_times(tmp_path):
    document = Eaf()
    document.add_linguistic_type("parts", "Symbolic_Subdivision", timealignable=False)
    document.add_tier("sentence")
    document.add_tier("words", ling="parts", parent="sentence")
    document.add_annotation("sentence", 1000, 2000, "hi there")
    for word in ("hi", "there"):
        document.add_ref_annotation("words", "sentence", 1500, word)
    document.to_file(str(tmp_path / "a.eaf"))
    transcript = read_transcript(tmp_path / "a.eaf")
    assert (transcript.words, transcript.cues) == (None, [Cue("hi there", 1, 2)])


def test_a_table_of_several_tiers_needs_a_choice(write):
    path = write("a.csv", "tmin,tier,text,tmax\n0,phones,h,0.1\n0,words,hi,0.5\n")
    assert read_words(path, "words") == [("hi", 0, 0.5)]
    with pytest.raises(JegalError, match="phones, words"):
        read_words(path)


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.txt", " \n", "empty"),
        ("a.docx", "PK", "must end in"),
        ("a.json", '{"segments": [', "line 1 is not valid JSON"),
        ("a.json", '{"people": []}', "not Whisper's JSON"),
        ("a.json", '{"segments": [1]}', "not a list of objects"),
        ("a.json", '[{"word": "a", "start": 2, "end": 1}]', "starts at 2 s and ends at 1 s"),
        ("a.csv", "a,0,1\n", "needs a header"),
        ("a.txt", "Ann\t0.5\t0.9\thi\nAnn\t1.5\t1.9\tho\n", "needs a header"),
        ("a.csv", "word,start,end\na,0,1\nb,soon,2\n", "row 3: start is 'soon'"),
        ("a.csv", "word,start,end\na,2,1\n", "row 2: it ends"),
        ("a.csv", "word,start,end\na,100,420\n", "start_ms"),
        ("a.csv", "word,start,end\na,0,5,0,9\n", "row 2 has 5 cells"),
        ("a.csv", 'word,start,end\n"a,0,1\nb,1,2\n', "row 2 opens a quote"),
        ("a.txt", "Text: a\n\nWORD START END\na 0.1\n", "line 4"),
        ("a.srt", "Just words.", "no subtitles"),
        ("a.srt", "1\n00:00:01 --> 00:00:02\nHi\n", "line 2 has a time"),
        ("a.TextGrid", "Just words.", "not a TextGrid"),
        ("a.eaf", "<ANNOTATION_DOCUMENT", "not an ELAN file"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(write, name, text, reason):
    with pytest.raises(JegalError, match=rf"^[^\n]*{name}[^\n]*{reason}[^\n]*$"):
        read_transcript(write(name, text))


@pytest.mark.parametrize(
    ("text", "encoding"), [("今天天气很好我们去公园", "gbk"), ("Привет как дела сегодня", "cp1251")]
)
def test_other_encodings_are_refused_rather_than_misread(write, text, encoding):
    with pytest.raises(JegalError, match="save it as UTF-8"):
        read_transcript(write("a.txt", text, encoding))


def test_missing_and_oversized_files(write, tmp_path, monkeypatch):
    with pytest.raises(JegalError, match="No such file"):
        read_words(tmp_path / "a.srt")
    monkeypatch.setattr("jegal.transcripts.reading.MAX_TRANSCRIPT_BYTES", 5)
    with pytest.raises(JegalError, match="larger than the limit"):
        read_words(write("a.txt", "Hello there"))


@pytest.mark.parametrize(
    ("name", "count", "second"),
    [
        ("../cropped/sample2.txt", 7, ("the", 0.3)),
        ("long_form.TextGrid", 4, ("RIPPED", 0.412)),
        ("lrs_word_times.txt", 12, ("APPLE", 0.33)),
        ("short_form.TextGrid", 4, ("rolled", 0.676)),
        ("whisper_french.json", 12, ("Est-ce", 1.92)),
        ("whisperx.TextGrid", 97, ("a", 0.291)),
        ("whisperx.json", 88, ("do", 4.774)),
        ("words.eaf", 97, ("a", 0.291)),
        ("youtube_word_times.vtt", 8, ("what", 286.47)),
    ],
)
def test_real_files_with_word_times(shared, name, count, second):
    words = read_words(shared / "data/transcripts" / name)
    assert (len(words), (words[1].text, round(words[1].start, 3))) == (count, second)


@pytest.mark.parametrize(
    ("name", "count", "phrase"),
    [
        ("cue_tags.vtt", 3, "When the moon hits your eye"),
        ("lrs_text_only.txt", 1, "EARNEST ADVOCATE"),
        ("utf16.srt", 7, "myself on the comment section"),
        ("windows1252.srt", 1332, "DES ÉVÉNEMENTS QUI"),
    ],
)
def test_real_files_without_word_times(shared, name, count, phrase):
    transcript = read_transcript(shared / "data/transcripts" / name)
    assert (transcript.words, len(transcript.cues)) == (None, count)
    assert any(phrase in cue.text for cue in transcript.cues)


def test_real_files_with_several_tiers(shared):
    folder = shared / "data/transcripts"
    assert [word.text for word in read_words(folder / "utf16.TextGrid")] == ["académico"]
    assert [w.start for w in read_words(folder / "two_speakers.eaf", "speaker_b")] == [1.5, 3.5]
    for name, tier in [("two_speakers.eaf", "speaker_a"), ("gesture_tiers.eaf", "gesture_type")]:
        with pytest.raises(JegalError, match=tier):
            read_words(folder / name)
