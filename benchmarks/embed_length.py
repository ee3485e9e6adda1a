"""How `jegal embed` grows from one minute of video to ten.

python benchmarks/embed_length.py MODEL CLIP

The clip is repeated to each length, and given a word every 0.4 s.
"""

import argparse
import json
import tempfile
from pathlib import Path

from processes import JEGAL, measure, repeat_video


def timed_words(video: Path, seconds: int) -> None:
    words = [
        {"word": "big", "start": 0.4 * n, "end": 0.4 * n + 0.3} for n in range(seconds * 5 // 2)
    ]
    video.with_suffix(".json").write_text(json.dumps({"segments": [{"words": words}]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("clip", type=Path)
    given = parser.parse_args()
    model, clip, results = given.model, given.clip, []
    with tempfile.TemporaryDirectory() as folder:
        for seconds in (60, 600):
            video = repeat_video(clip, Path(folder, f"{seconds}.mp4"), seconds)
            timed_words(video, seconds)
            results.append(
                measure([JEGAL, "embed", model, video, "--out", Path(folder, "out.npz")])
            )
            print(
                f"{seconds} s of video: {results[-1][0]:.1f} s, {results[-1][1]:.0f} MiB",
                flush=True,
            )
    short, long = results
    print(f"{long[0] / short[0]:.2f}× the time, {long[1] / short[1]:.2f}× the memory")


if __name__ == "__main__":
    main()
