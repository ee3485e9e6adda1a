"""How much faster `jegal spot --word` is than spotting everything, on real video.

python benchmarks/spot_word.py MODEL CLIP [SECONDS [WHOLE_SECONDS]]

The clip is repeated to SECONDS (an hour), without encoding, and given a word every 0.4 s, of which
ten, evenly spread, are hits. Everything is spotted only in the first WHOLE_SECONDS (all of them by
default). If that is fewer, the baseline is scaled from it linearly, with start-up counted once.
Times are the whole command's, in CPU seconds.
"""

import argparse
import json
import resource
import subprocess
import tempfile
from pathlib import Path

from processes import JEGAL, repeat_video

from jegal.recordings.synthetic import PLAIN

HITS = 10


def write_transcript(video: Path, seconds: int) -> None:
    texts = [PLAIN[n % len(PLAIN)] for n in range(seconds * 5 // 2)]
    for hit in range(HITS):
        texts[len(texts) * (4 * hit + 1) // (4 * HITS)] = ("big", "bigger", "biggest")[hit % 3]
    words = [{"word": t, "start": 0.4 * n, "end": 0.4 * n + 0.3} for n, t in enumerate(texts)]
    video.with_suffix(".json").write_text(json.dumps({"segments": [{"words": words}]}))


def spot(*arguments: object) -> tuple[float, list[dict]]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [JEGAL, "spot", *map(str, arguments), "--json"]
    words = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["words"]
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("clip", type=Path)
    parser.add_argument("seconds", type=int, nargs="?", default=3600)
    parser.add_argument("whole_seconds", type=int, nargs="?")
    given = parser.parse_args()
    model, clip, seconds = given.model, given.clip, given.seconds
    part = given.whole_seconds or seconds
    with tempfile.TemporaryDirectory() as folder:
        video = repeat_video(clip, Path(folder, "talk.mp4"), seconds)
        write_transcript(video, seconds)
        fast, hits = spot(model, video, "--word", "big")
        whole, words = spot(model, video, "--end", part)
        start_up, _ = spot(model, video, "--end", 0.2)  # one word, so it errs on the high side
    baseline = start_up + (whole - start_up) * seconds / part
    print(f"--word, {len(hits)} hits in {seconds} s: {fast:.1f} s")
    print(
        f"all {len(words)} words of the first {part} s: {whole:.1f} s; one word: {start_up:.1f} s"
    )
    scaled = " (scaled, not measured)" if part < seconds else ""
    print(f"all of {seconds} s{scaled}: {baseline:.0f} s, which is {baseline / fast:.1f}× as long")
    scores = {word["start"]: word["score"] for word in words}
    pairs = [(hit["score"], scores[hit["start"]]) for hit in hits if hit["start"] in scores]
    print("scores with and without --word:", *pairs)


if __name__ == "__main__":
    main()
