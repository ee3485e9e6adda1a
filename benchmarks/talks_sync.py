"""GestSync on the talks, with each host held out in turn, through the ordinary commands.

    jegal preprocess talks/manifest.csv --out CORPUS --preset small
    python benchmarks/talks_sync.py CORPUS FOLDER [--set KEY=VALUE ...]

The other arguments go to `jegal pretrain`. `jegal sync` is tried on the held-out tracks too.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from folds import development_recordings, host_folds, jegal

from jegal import load
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.corpus.track_data import read_track
from jegal.evaluation import sync
from jegal.inference.synchrony import open_synchrony
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.registry.loading import fetched
from jegal.storage import Location


def offsets(model, fold: Corpus) -> Counter:
    """Each track with its sound moved by up to a second, and with another track's sound."""
    rng, counts = np.random.default_rng(0), Counter()
    tracks = [read_track(fold.root, t) for t in fold.tracks("test")]
    tracks = [track for track in tracks if len(track.visual) >= 250]
    for index, (keypoints, audio, _) in enumerate(tracks):
        late = int(rng.integers(-25, 26))
        found = model.sync(keypoints, np.roll(audio, late * SAMPLES_PER_FRAME)).frames
        other = model.sync(keypoints, np.resize(tracks[index - len(tracks) // 2].audio, len(audio)))
        counts.update({"tracks": 1, "answers to other sound": other.frames is not None})
        if found is not None:
            counts.update(
                ["answers", *(f"within {n}" for n in (1, 3, 10) if abs(found - late) <= n)]
            )
    return counts


def report(title: str, outcomes: sync.Outcomes) -> None:
    metrics, intervals = sync.sync_metrics(outcomes), sync.sync_intervals(outcomes)
    print(title)
    for name, (low, high) in sorted(intervals.items()):
        print(f"  {name}: {metrics[name]:.1f} ({low:.0f} to {high:.0f}), {len(outcomes[name][0])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("folder", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    talks, folder, options = Corpus(given.corpus), given.folder.absolute(), given.options
    results, counts = [], Counter()
    for host, fold in host_folds(talks, folder):
        trained = jegal("pretrain", fold.root, "--preset", "small", "--workspace", folder, *options)
        model, read = load(trained["model"], workspace=folder), SampleReader(fold.root, None)
        with fetched(trained["model"], Location.of(folder)) as stored:
            synchrony = open_synchrony(stored.folder)
        chunks = sync.plan_sync(fold.tracks("test"), limit=10**6)
        results.append(sync.joined(sync.try_chunk(synchrony, read, c) for c in chunks))
        counts += offsets(model, fold)
        print(f"{host}: sync_100 {sync.sync_metrics(results[-1])['sync_100']:.1f}", flush=True)
    outcomes, development = sync.joined(results), development_recordings(talks)
    report("All held-out recordings", outcomes)
    untouched = [t for t in talks.tracks() if t.labels["recording"] not in development]
    report("Those that no setting was chosen on", sync.of_tracks(outcomes, untouched))
    print("jegal sync:", dict(counts))


if __name__ == "__main__":
    main()
