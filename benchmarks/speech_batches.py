"""Whether batches change the words, and what they cost, on a GPU if there is one.

    python benchmarks/speech_batches.py MANIFEST [--asr base] [--every 10]

The baseline takes one sound at a time. The manifest needs English `text`.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from jegal.recordings.sources import list_sources
from jegal.recordings.speech import Speech, find_speech, find_speech_of_all
from jegal.speech.transcriber import Transcriber, raised


def agreement(results: list[Speech], references: list[Speech]) -> str:
    pairs = [
        (ours.words, theirs.words)
        for ours, theirs in zip(results, references, strict=True)
        if [word.text for word in ours.words] == [word.text for word in theirs.words]
    ]
    moved = np.array(
        [
            max(abs(a.start - b.start), abs(a.end - b.end))
            for pair in pairs
            for a, b in zip(*pair, strict=True)
        ]
    )
    return (
        f"the same text in {len(pairs)} of {len(results)} clips; {np.count_nonzero(moved)} of "
        f"their {len(moved)} words moved, by at most {moved.max():.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--asr", default="base")
    parser.add_argument("--every", type=int, default=10, help="use every nth clip")
    arguments = parser.parse_args()
    written = list_sources(arguments.manifest)[:: arguments.every]
    unwritten = [replace(source, text=None) for source in written]
    transcribers = {size: Transcriber(arguments.asr, batch_size=size) for size in (1, 8)}
    for transcriber in transcribers.values():
        find_speech(replace(unwritten[0], end=2), transcriber)  # loads the networks
    for task, sources in (("transcribe", unwritten), ("align", written)):
        results = []
        for size, transcriber in transcribers.items():
            cpu, wall = time.process_time(), time.perf_counter()
            results.append([raised(each) for each in find_speech_of_all(sources, transcriber)])
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            print(f"{task}, batches of {size}: {cpu:.1f} CPU s, {wall:.1f} s", flush=True)
        print(f"{task}: {agreement(*results)}")


if __name__ == "__main__":
    main()
