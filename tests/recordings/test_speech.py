import wave
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from jegal import JegalError, read_words
from jegal.errors import StorageError
from jegal.media.audio import read_audio
from jegal.recordings.alignment import TextAligner
from jegal.recordings.source import Source
from jegal.recordings.speech import (
    find_speech,
    find_speech_of_all,
    given_transcript,
    source_audio,
    why_no_words,
)
from jegal.speech.transcriber import Transcriber
from jegal.storage import Location

SECOND = 16_000
SPEECH_STARTS = 20
WRONG_TEXT = "the weather on the coast will turn cold and windy"


def test_words_that_hold_a_pause_are_flagged_together(tmp_path, caplog):
    rows = ["so,0,1.8", "unfortunately,2,3.2", "1994,4,6", *(f"a,{n}0,{n}1.5" for n in range(1, 5))]
    (table := tmp_path / "a.csv").write_text("\n".join(["word,start,end", *rows]))
    source = Source(name="a", transcript=Location.of(table))
    find_speech(replace(source, start=2, end=7), Transcriber("unused"))
    assert not caplog.text
    assert find_speech(source, Transcriber("unused")).words[0] == ("so", 0, 1.8)
    (note,) = caplog.messages
    assert "'so' at 0.00 s lasts 1.8 s" in note and "and 2 more" in note


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber("unused")


@pytest.fixture
def said(shared):
    return read_words(shared / "data/cropped/sample2.txt")


@pytest.fixture
def source(shared, tmp_path):
    sound = read_audio(shared / "data/cropped/sample2.wav")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, SECOND, 0, "NONE", ""))
        file.writeframes(np.pad(sound, (SPEECH_STARTS * SECOND, SECOND)).tobytes())
    return Source(name="a", audio=Location.of(tmp_path / "a.wav"), language="en")


def subtitled(source, *cues):
    file = source.audio.parent / "a.csv"
    rows = [f'"{text}",{start},{start + 2.6}' for text, start in cues]
    file.write_bytes("\n".join(["text,start,end", *rows]).encode())
    return replace(source, transcript=file)


@pytest.mark.slow
@pytest.mark.parametrize(("late", "direction"), [(60, "late"), (-15, "early"), (2.5, "late")])
def test_subtitles_that_are_out_of_step_are_moved(
    source, said, transcriber, caplog, late, direction
):
    source = subtitled(source, (" ".join(word.text for word in said), SPEECH_STARTS + late))
    cues = given_transcript(source).cues
    aligner = TextAligner("a", transcriber, cues, "en")
    passage = aligner.passages([cues], partial(source_audio, source))
    for words in (find_speech(source, transcriber).words, passage):
        starts = [word.start - SPEECH_STARTS for word in words]
        assert starts == pytest.approx([word.start for word in said], abs=0.15)
    assert [f"too {direction}" in note for note in caplog.messages] == [True, True]


@pytest.mark.slow
def test_lost_words_are_counted(source, said, transcriber, caplog):
    spoken = " ".join(word.text for word in said), SPEECH_STARTS
    words = find_speech(subtitled(source, spoken, ("by the fans", 40)), transcriber).words
    (note,) = caplog.messages
    assert len(words) == 7 and "3 of the text's 10 words" in note


@pytest.mark.slow
def test_a_wrong_text_is_refused_as_such_but_not_a_part_without_a_match(source, transcriber):
    with pytest.raises(JegalError, match="the text does not match the speech"):
        find_speech(replace(source, text=WRONG_TEXT), transcriber)
    source = subtitled(source, (WRONG_TEXT, SPEECH_STARTS), (WRONG_TEXT, 300))
    assert find_speech(replace(source, start=19, end=24), transcriber).words == []
    assert why_no_words(source, 475, 600) == "the text does not match the speech"
    assert why_no_words(source, 0, 100) == "no speech was found"
    assert find_speech(replace(source, text=WRONG_TEXT, end=5), transcriber).words == []  # silence


@pytest.mark.slow
def test_sources_share_batches_and_get_the_words_that_they_get_alone(
    source, said, shared, monkeypatch
):
    from jegal.speech.recogniser import _Whisper

    short = replace(source, start=SPEECH_STARTS - 0.5, end=SPEECH_STARTS + 3)
    other = Source(name="b", audio=Location.of(shared / "data/talks/corden_1181.mp4"), end=3.5)
    text = " ".join(word.text for word in said)
    sources = [
        replace(short, language=None),
        replace(short, audio=source.audio.parent / "missing.wav"),
        other,
        replace(short, text=text),
        replace(short, text="две болезни"),
        replace(short, text=text, end=SPEECH_STARTS + 2.8),
        replace(source, end=2),
    ]
    transcriber, encoded, aligned = Transcriber("tiny", batch_size=2), [], []
    aligner = transcriber._aligner_for("en")
    # In bfloat16, the order of a sum can move a boundary by a frame.
    aligner._network, aligner._dtype = aligner._network.float(), torch.float32
    aligner._network.register_forward_pre_hook(lambda _, given: aligned.append(len(given[0])))
    encode = _Whisper.__base__.encode
    monkeypatch.setattr(
        _Whisper.__base__, "encode", lambda *given: encoded.append(len(given[1])) or encode(*given)
    )
    together = find_speech_of_all(sources, transcriber)
    assert (encoded, max(aligned)) == ([2], 2)

    assert [index for index, each in enumerate(together) if isinstance(each, Exception)] == [1, 4]
    assert "not in the alphabet" in str(together[4])
    assert together[6] == ([], "en")
    for index in (2, 5):
        assert together[index].words
        assert together[index] == find_speech(sources[index], transcriber)


def test_a_storage_fault_is_no_one_sources_error(monkeypatch):
    def unreachable(*_):
        raise StorageError("S3 cannot be reached")

    monkeypatch.setattr(Location, "local_copy", unreachable)
    with pytest.raises(StorageError):
        find_speech_of_all([Source(name="a", audio=Location.of("a.wav"))], Transcriber("unused"))
