"""CPU time and word times of speech recognition, on one thread.

    python benchmarks/speech.py MANIFEST [--asr base] [--every 16]

The baseline is the same pipeline with WhisperX's own choices for a CPU: float32 in both networks,
and five beams. The manifest needs English `text`.
"""

import argparse
import re
import time
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import torch

from jegal.media.audio import read_audio
from jegal.media.clock import SAMPLE_RATE
from jegal.recordings.sources import list_sources
from jegal.speech.transcriber import Transcriber
from jegal.speech.whisper_folder import whisper_folder
from jegal.transcripts.cues import Cue
from jegal.transcripts.word import Word

Clips = list[list[Word]]


def baseline(asr: str) -> Transcriber:
    transcriber = Transcriber(asr)
    aligner, recogniser = transcriber._aligner_for("en"), transcriber._recogniser
    # Loaded again, since going back from bfloat16 would not restore the weights.
    aligner._network = type(aligner._network).from_pretrained(aligner._network.name_or_path)
    aligner._dtype = torch.float32
    folder = str(whisper_folder(asr))
    recogniser._whisper = type(recogniser._whisper)(folder, compute_type="float32", cpu_threads=1)
    recogniser._pipeline.options = replace(recogniser._pipeline.options, beam_size=5)
    return transcriber


def agreement(clips: Clips, references: Clips) -> str:
    errors = []
    for words, reference in zip(clips, references, strict=True):
        plain = [[re.sub(r"\W", "", w.text.lower()) for w in ws] for ws in (words, reference)]
        for a, b, size in SequenceMatcher(None, *plain, autojunk=False).get_matching_blocks():
            pairs = zip(words[a : a + size], reference[b : b + size], strict=True)
            errors += [max(abs(x.start - y.start), abs(x.end - y.end)) for x, y in pairs]
    close = np.mean(np.array(errors) <= 0.1)
    return f"{len(errors)} of {sum(map(len, clips))} words match; {close:.1%} of those within 0.1 s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--asr", default="base")
    parser.add_argument("--every", type=int, default=16, help="use every nth clip")
    arguments = parser.parse_args()
    sources = list_sources(arguments.manifest)[:: arguments.every]
    clips = [(read_audio(Path(str(s.video))), [Cue(s.text or "")]) for s in sources]
    seconds = sum(len(audio) for audio, _ in clips) / SAMPLE_RATE
    print(f"{len(clips)} clips, {seconds:.0f} s")

    def timed(
        name: str, run: Callable[[np.ndarray, list[Cue]], tuple[list[Word], object]]
    ) -> Clips:
        run(clips[0][0][: 2 * SAMPLE_RATE], clips[0][1])  # loads the networks
        start = time.process_time()
        words = [run(*clip)[0] for clip in clips]
        print(f"{name}: {(time.process_time() - start) / seconds:.3f} CPU s per s", flush=True)
        return words

    ours, plain = Transcriber(arguments.asr), baseline(arguments.asr)
    heard = timed("transcribe", lambda audio, _: ours.transcribe(audio, "en"))
    plain_heard = timed("transcribe, baseline", lambda audio, _: plain.transcribe(audio, "en"))
    aligned = timed("align", lambda audio, cues: ours.align(audio, cues, "en"))
    plain_aligned = timed("align, baseline", lambda audio, cues: plain.align(audio, cues, "en"))
    print("transcribed against its baseline:", agreement(heard, plain_heard))
    print("aligned against its baseline:", agreement(aligned, plain_aligned))
    print("aligned against transcribed:", agreement(aligned, heard))
    print("aligned against transcribed, baseline:", agreement(plain_aligned, plain_heard))


if __name__ == "__main__":
    main()
