"""Make the fixtures that today's formats lack: `python -m tests.formats.make [KIND ...]`.

All are synthetic. Each has its results beside it, from the code that wrote it. A fixture stands
for what users have on their disks, so it is never made again or edited.
"""

import hashlib
import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

import jegal
from jegal.corpus.reading import Corpus
from jegal.corpus.track_data import TrackReader
from jegal.inference.synchrony import open_synchrony
from jegal.recordings.synthetic import write_demo_sources
from jegal.settings import resolve_settings
from jegal.training import build
from tests.small import ingest, read_manifest, write_manifest

HERE = Path(__file__).parent
NEUTRAL = Path("/tmp/jegal-example")  # a corpus and an index store their sources' paths
TINY = ["model.width=8", "model.heads=2", "model.audio_channels=8", "training.min_clip_seconds=0.5"]


def recordings():
    speakers = {"train": 1, "validation": 1}
    rows = read_manifest(write_demo_sources(NEUTRAL / "sources", speakers=speakers))
    Path(rows[-1]["audio"]).unlink()  # sound takes more room than keypoints
    heard, silent = rows[0] | {"end": 1.6}, rows[-1] | {"start": 1, "end": 3.6, "audio": ""}
    return [heard, silent, silent | {"keypoints": "absent.npy"}]


def make_corpus(folder):
    ingest(write_manifest(NEUTRAL / "corpus.csv", recordings()), folder)


def make_model(folder):
    corpus, settings = Corpus(HERE / "corpus-1"), resolve_settings("small", None, TINY)
    build.build_model(folder, corpus, settings, None, None, {"synthetic": True})
    disturb(folder)


def make_gestsync(folder):
    settings = resolve_settings("small", None, ["sync.width=16", "sync.window_frames=9"])
    corpus = Corpus(HERE / "corpus-1")
    build.build_sync_model(folder, corpus, settings, None, {"synthetic": True})
    disturb(folder)


def disturb(folder):
    """New layers hold ones and zeros, which would give the same result if they were not read."""
    torch.manual_seed(0)
    weights = load_file(file := folder / "weights.safetensors")
    save_file({k: v * 1.1 + 0.1 * v.abs().mean().clamp(0.01) * torch.randn_like(v).abs()
               for k, v in weights.items()}, file)  # fmt: skip


def make_index(folder):
    from jegal import add_to_index

    model = shutil.copytree(HERE / current("model"), NEUTRAL / "models" / current("model"))
    row = recordings()[0]
    np.save(row["keypoints"], first_track()[0])  # an index also keeps what lies around a stretch
    listing = write_manifest(NEUTRAL / "index.csv", [row])
    add_to_index(model, listing, folder, threshold=-100, precision="float32")


def first_track():
    corpus = Corpus(HERE / "corpus-1")
    row = corpus.rows("train").to_pylist()[0]
    motion, audio, _ = TrackReader(corpus.root).track(corpus.tracks("train")[0])
    return motion, audio, [jegal.Word(**word) for word in row["words"]]


def digest(array):
    return None if array is None else hashlib.sha256(array.tobytes()).hexdigest()[:16]


def read_corpus(folder):
    corpus = Corpus(folder)
    tracks = []
    for track, row in zip(corpus.tracks(), corpus.index.to_pylist(), strict=True):
        motion, audio, text = TrackReader(corpus.root).track(track)
        where = [track.speaker, row["split"], track.first, track.frames, track.spans.tolist()]
        tracks.append([*where, text, list(motion.shape), digest(motion), digest(audio)])
    return {
        "identity": {split: corpus.identity(split) for split in ("all", "train", "validation")},
        "split_by": corpus.split_by,
        "synthetic": corpus.synthetic,
        "sources": [[row["video"], row["reason"]] for row in corpus.sources()],
        "tracks": tracks,
    }


def read_model(folder):
    model, (motion, audio, words) = jegal.load(folder, "float32", device="cpu"), first_track()
    results = {"gesture": model.embed(motion).gesture[::5]}
    for use in ("audio,text", "audio", "text"):
        results[use] = model.embed(audio=audio, words=words, use=use).content
    has_sync_head = any(name.startswith("sync.") for name in model.network.state_dict())
    return results | (read_gestsync(folder) if has_sync_head else {})


def read_gestsync(folder):
    synchrony = open_synchrony(folder, "float32", "cpu")
    motion, audio, _ = first_track()
    return {
        "moving": synchrony.encode_motion(motion)[::5],
        "sounding": synchrony.encode_audio(audio)[::5],
    }


def read_index(folder):
    from jegal import open_index

    model = Path(json.loads((folder / "index.json").read_text())["model"]).name
    index, results = open_index(HERE / model, folder, precision="float32"), {}
    for kind in ("clips", "words"):
        hits = sorted(index.search("a big wave", find=kind), key=lambda hit: (hit.start, hit.text))
        results[kind] = [[h.video, h.text, h.speaker, digest(index.keypoints(h))] for h in hits]
        results[f"{kind} found"] = np.array([[h.score, h.start, h.end, h.stroke] for h in hits])
    return results


# Each kind's module, which has its FORMAT_VERSION, and how one is made and read.
KINDS = {
    "corpus": ("jegal.corpus.format", make_corpus, read_corpus),
    "model": ("jegal.models.folder", make_model, read_model),
    "gestsync": ("jegal.models.folder", make_gestsync, read_gestsync),
    "index": ("jegal.search.format", make_index, read_index),
}


def version(kind):
    return import_module(KINDS[kind][0]).FORMAT_VERSION


def current(kind):
    return f"{kind}-{version(kind)}"


def main(kinds):
    for kind in kinds:
        _, make, read = KINDS[kind]
        if (folder := HERE / current(kind)).exists():
            continue
        NEUTRAL.mkdir()
        try:
            make(NEUTRAL / kind)
            shutil.copytree(NEUTRAL / kind, folder, ignore=shutil.ignore_patterns(".*"))
        finally:
            shutil.rmtree(NEUTRAL)
        results = json.dumps(read(folder), default=lambda v: v.astype(float).round(6).tolist())
        folder.with_suffix(".json").write_text(results + "\n")


if __name__ == "__main__":
    main(sys.argv[1:] or KINDS)
