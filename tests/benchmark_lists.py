"""Lists of the released form, embeddings with known scores, and a host for their videos."""

import os
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import numpy as np

from jegal.evaluation.benchmarks.evidence import ClipVectors, Evidence
from jegal.evaluation.benchmarks.scoring import score_list
from jegal.evaluation.scores import Scores
from tests.small import write_manifest

MODALITIES = ("both", "text", "audio")


def write_lists(folder, clips, words=("we", "go", "up", "and", "down")):
    """All five, over `clips` of (video id, start), each 3 s long. Words and labels are made up."""
    names = [f"{video}_{start:.6f}-{start + 3:.6f}/00000" for video, start in clips]
    lists = {name: [] for name in ("ret", "spot", "asd", "boundaries", "gestured")}
    for n, (video, start) in enumerate(clips):
        turned = [*words[n % len(words) :], *words[: n % len(words)]]
        spoken = [[word, 14 * place, 14 * place + 9] for place, word in enumerate(turned)]
        avs = {"video_id": video, "start_time": start, "end_time": start + 3}
        avs |= {"filename": names[n], "phrase": " ".join(turned), "word_boundaries": spoken}
        labels = {"stress_label": n % 2, "lighting": "medium", "speaker_pose": "non-frontal"}
        grw = {"target_word": turned[2], "word_form": turned[2], "source_file": video}
        grw |= {"source_video_start": start, "source_video_end": start + 3, "pad": 100}
        grw |= {"source_width": 640, "source_height": 360, "bbox": [100, 0, 740, 560]}
        lists["ret"].append(avs)
        lists["spot"].append(avs | {"target_word_boundary": spoken[2]} | labels)
        lists["asd"].append(avs | {"neg_files": (names[n + 1 :] + names[:n])[:5]})
        lists["boundaries"].append(
            grw | {"speech_start": 28, "speech_end": 37, "gesture_start": 20, "gesture_end": 45}
        )
        lists["gestured"].append(
            grw
            | {"speech_start": 178, "speech_end": 187, "target_start": 150, "gesture_label": n % 2}
        )
    return {name: write_manifest(folder / f"{name}.csv", rows) for name, rows in lists.items()}


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def perfect(row, frames, rng, width=24):
    """The target word's vector fills its gesture, and the other words' vector fills the rest."""
    identity, apart = np.linalg.qr(rng.normal(size=(width, 2)))[0].T
    target, other = unit(identity + 0.4 * apart), unit(identity - 0.4 * apart)
    start = min(round(row.words[row.target].start * 25), frames - 8)
    first, stop = row.gesture or (start, start + 8)
    video, words = np.tile(other, (frames, 1)), np.tile(other, (len(row.words), 1))
    words[row.target] = target
    if row.gestured is not False:
        video[first:stop] = target
    return video, words


def constant(row, frames, rng, width=24):
    return unit(np.ones((frames, width))), unit(np.ones((len(row.words), width)))


def noise(row, frames, rng, width=24):
    return unit(rng.normal(size=(frames, width))), unit(rng.normal(size=(len(row.words), width)))


def evidence_of(benchmark, make, frames=None, absent=(), modalities=("both",)):
    rng, embedded = np.random.default_rng(0), {}
    for row in benchmark.rows:
        if row.clip not in absent:
            video, words = make(row, (frames or {}).get(row.clip.name, row.clip.frames), rng)
            embedded[row.clip] = ClipVectors(video, {row.words: dict.fromkeys(modalities, words)})
    return Evidence(benchmark, embedded, 0.3 * unit(rng.normal(size=(70, 24))))


def result_of(*evidence, model="made in the test"):
    sections = list(map(score_list, evidence))
    missing = {clip: "it has no file" for section in sections for clip in section.missing}
    return Scores(model=model, trained_on_synthetic=False, sections=sections, missing=missing)


class _Files(SimpleHTTPRequestHandler):
    """Serves ranges, and stops halfway through the files named in `server.cut`."""

    def do_GET(self):
        path, asked = Path(self.translate_path(self.path)), self.headers.get("Range", "bytes=0-")
        start = int(asked.removeprefix("bytes=").split("-")[0])
        self.server.requests.append((path.name, start))
        if not path.is_file():
            return self.send_error(404)
        body = path.read_bytes()
        self.send_response(206 if start else 200)
        self.send_header("Content-Type", self.guess_type(path))
        self.send_header("Content-Length", str(len(body) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        with suppress(ConnectionError):  # yt-dlp looks at the first bytes, and hangs up
            self.wfile.write(body[start : len(body) // 2 if path.name in self.server.cut else None])
        return None

    def log_message(self, *_):
        """Keep standard error for the command."""


@contextmanager
def mirror_of(folder):
    """A server on this machine, in place of YouTube and the authors' host."""
    with (
        patch.dict(os.environ, no_proxy="127.0.0.1"),
        ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server,
    ):
        server.requests, server.cut = [], set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
