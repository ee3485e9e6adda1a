import csv
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jegal import JegalError, read_words
from jegal.media.audio import read_audio
from jegal.speech import whisper_folder
from jegal.speech.transcriber import Transcriber, fetch_speech_models
from jegal.transcripts.cues import Cue
from jegal.transcripts.languages import (
    ALIGNED_LANGUAGES,
    check_language,
    language_code,
    likeliest_language,
)

SECOND = 16_000


def test_importing_and_checking_a_language_load_no_network_library():
    program = (
        "import sys, jegal.recordings.sources, jegal.speech.transcriber as speech;"
        "speech.check_language('de'); speech.Transcriber('tiny');"
        "print({'torch', 'transformers', 'ctranslate2', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_language_with_no_aligner_is_refused_before_any_model_is_needed():
    with pytest.raises(JegalError, match=r"no aligner for Swahili \(sw\).*`aligner`.*word times"):
        Transcriber("no/such-model").transcribe(np.zeros(SECOND, np.int16), "sw")
    with pytest.raises(JegalError, match="two-letter code"):
        check_language("eng")
    check_language("sw", aligner="my/aligner")


def test_language_codes():
    assert {language_code(name) for name in ("en", "EN", "en-GB", "en_US", " English")} == {"en"}


def test_a_doubtful_language_gives_way_to_one_with_an_aligner():
    assert likeliest_language({"cy": 0.8, "en": 0.15}) == "en"
    assert likeliest_language({"cy": 0.97, "en": 0.02}) == "cy"
    assert likeliest_language({"nl": 0.6, "en": 0.4}) == "nl"


def test_float_audio_is_refused():
    with pytest.raises(JegalError, match="int16"):
        Transcriber("tiny").transcribe(np.zeros(SECOND, np.float32), "en")


def test_whisper_is_converted_once_and_only_a_finished_conversion_counts(tmp_path, monkeypatch):
    original = tmp_path / "original"
    original.mkdir()
    for name in ("config.json", "tokenizer.json", "preprocessor_config.json"):
        (original / name).write_text(json.dumps({"model_type": "whisper"}))
    monkeypatch.setenv("JEGAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(whisper_folder.hub, "fetch_model", {"openai/whisper-tiny": original}.get)
    attempts = []

    def convert(self, folder, quantization):
        attempts.append(folder)
        (tmp_path / folder).mkdir()
        if len(attempts) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr("ctranslate2.converters.TransformersConverter.convert", convert)
    with pytest.raises(KeyboardInterrupt):
        whisper_folder.whisper_folder("tiny")
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(
            pool.map(whisper_folder.whisper_folder, ["tiny", "openai/whisper-tiny"] * 2)
        )
    assert folder.is_dir() and len(attempts) == 2


def test_a_folder_without_whispers_tokenizer_is_refused(tmp_path):
    for name in ("model.bin", "config.json"):
        (tmp_path / name).touch()
    with pytest.raises(JegalError, match=r"no tokenizer\.json"):
        whisper_folder.whisper_folder(str(tmp_path))


@pytest.fixture(scope="module")
def transcriber():
    fetch_speech_models("tiny")
    return Transcriber("tiny")


@pytest.fixture(scope="module")
def sample(shared):
    folder = shared / "data/cropped"
    return read_audio(folder / "sample2.wav"), read_words(folder / "sample2.txt")


def text_of(words):
    return " ".join(word.text for word in words)


def largest_error(words, reference, shift=0.0):
    assert text_of(words) == text_of(reference)
    return np.abs(np.array([w[1:] for w in words]) - shift - [w[1:] for w in reference]).max()


def music(seconds):
    rng, time = np.random.default_rng(0), np.arange(SECOND // 2) / SECOND
    harmonics = np.arange(1, 9)[:, None]
    chords = [
        sum((np.sin(2 * np.pi * pitch * harmonics * time) / harmonics).sum(0) for pitch in pitches)
        for pitches in 220 * 2 ** (rng.integers(0, 24, (2 * seconds, 3)) / 12)
    ]
    return (3000 * np.concatenate([chord * np.exp(-3 * time) for chord in chords])).astype(np.int16)


@pytest.mark.slow
class TestNetworks:
    def test_every_language_said_to_have_an_aligner_has_one(self):
        from jegal.speech.aligner import alignment, default_aligner

        listed = alignment.DEFAULT_ALIGN_MODELS_HF | alignment.DEFAULT_ALIGN_MODELS_TORCH
        assert listed.keys() == ALIGNED_LANGUAGES
        assert all("/" in default_aligner(language) for language in ALIGNED_LANGUAGES)

    def test_cached_models_load_and_run_in_silence_with_no_connection(
        self, transcriber, sample, monkeypatch, capfd
    ):
        attempts = []
        monkeypatch.setattr(socket.socket, "connect", lambda *call: attempts.append(call))
        monkeypatch.setattr(socket, "getaddrinfo", lambda *call, **_: attempts.append(call) or [])
        capfd.readouterr()
        words, language = Transcriber("tiny").transcribe(sample[0], None)
        assert (attempts, tuple(capfd.readouterr())) == ([], ("", ""))
        assert language == "en"
        (arthritis,) = [word for word in words if "arthritis" in word.text.lower()]
        assert arthritis[1:] == pytest.approx((1.423, 1.784), abs=0.06)

    def test_given_text_matches_the_authors_times_and_needs_no_whisper(self, sample):
        audio, reference = sample
        words, language = Transcriber("no/such-model").align(audio, [Cue(text_of(reference))], "EN")
        assert language == "en" and largest_error(words, reference) < 0.07

    def test_cues_choose_among_repeats_and_unspoken_ones_are_dropped(self, transcriber, sample):
        sound, reference = sample
        audio = np.concatenate([sound, music(8), sound])
        start = len(sound) / SECOND + 8
        cues = [
            Cue("Subtitles downloaded from the internet", 4.5, 6.5),
            Cue(text_of(reference[:4]), start + 0.4, start + 1.2),  # it appears late
            Cue(text_of(reference[4:]), start + 1.2, start + 2.4),
            Cue("Past the end", 60, 62),
        ]
        assert largest_error(transcriber.align(audio, cues, "en")[0], reference, start) < 0.1

    def test_text_that_misses_both_ends_agrees_with_transcription(self, transcriber, shared):
        folder = shared / "data/talks"
        with (folder / "manifest.csv").open() as file:
            texts = {row["video"]: row["text"] for row in csv.DictReader(file)}
        audio = read_audio(folder / "corden_1181.mp4")
        aligned, _ = transcriber.align(
            audio, [Cue(texts["corden_1181.mp4"].partition("has")[2])], "en"
        )
        heard = {w.text.strip(".,"): w for w in transcriber.transcribe(audio, "en")[0]}
        by_text = {word.text: word for word in aligned}
        for text in ("even", "using", "biggest", "divorce"):
            assert by_text[text][1:] == pytest.approx(heard[text][1:], abs=0.1)
        assert by_text["spent"].end <= by_text["2.7"].start < by_text["2.7"].end
        assert by_text["2.7"].end <= by_text["million"].start

    @pytest.mark.parametrize(
        "audio",
        [np.zeros(0, np.int16), np.ones(99, np.int16), np.zeros(SECOND, np.int16), music(10)],
    )
    def test_silence_and_music_have_no_words(self, transcriber, audio):
        assert transcriber.transcribe(audio, None) == ([], None)
        assert transcriber.align(audio, [Cue("hello there")], "en") == ([], "en")

    def test_text_in_another_script_is_refused(self, transcriber, sample):
        with pytest.raises(JegalError, match="not in the alphabet"):
            transcriber.align(sample[0], [Cue("две болезни")], "en")

    def test_long_speech_is_cut_into_stretches_that_whisper_can_hear(self, sample, monkeypatch):
        from jegal.speech import voice

        monkeypatch.setattr(voice, "_DETECTOR_SAMPLES", 40 * SECOND)
        audio = np.tile(sample[0], 35)
        stretches = np.array(voice.speech_stretches(audio))
        lengths = np.diff(stretches)
        assert lengths.max() <= 30 * SECOND and lengths.sum() > 0.95 * len(audio)
        assert (np.diff(stretches.ravel()) >= 0).all()


@pytest.mark.slow
def test_loading_whisper_leaves_every_module_safe_to_inspect():
    import jegal.speech.recogniser as recogniser

    files = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    assert recogniser.__file__ in files


@pytest.mark.slow
def test_transcribing_changes_no_setting_of_the_process(shared):
    program = f"""
import csv, logging, os, random, warnings, pathlib, torch, jegal
def state():
    return (dict(os.environ), warnings.formatwarning, list(warnings.filters), random.getstate(),
            torch.get_num_threads(), torch.get_rng_state().tolist(), csv.field_size_limit(),
            torch.backends.cuda.matmul.allow_tf32, list(logging.root.handlers),
            list(logging.getLogger("whisperx").handlers))
from jegal.media.audio import read_audio
from jegal.speech.transcriber import Transcriber
torch.set_num_threads(2)
before = state()
import jegal.tables
sound = read_audio(pathlib.Path({str(shared / "data/cropped/sample2.wav")!r}))
assert Transcriber("tiny").transcribe(sound, "en")[0]
print([index for index, (old, new) in enumerate(zip(before, state())) if old != new])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
