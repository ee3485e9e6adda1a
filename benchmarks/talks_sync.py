"""GestSync on the talks, with each host held out in turn, through the ordinary commands.

    jegal preprocess talks/manifest.csv --out CORPUS --preset small
    python benchmarks/talks_sync.py [--videos talks] CORPUS FOLDER [--set KEY=VALUE ...]

The other arguments go to `jegal pretrain`. `jegal sync` is tried on the held-out tracks too:
from the gestures, and with --videos, which tracks them again, from the jaw as well.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from folds import development_recordings, host_folds, jegal
from offsets import read_talks, try_drifts, try_shifts

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.evaluation import sync
from jegal.inference.synchrony import open_synchrony
from jegal.registry.loading import fetched
from jegal.storage import Location


def report(title: str, outcomes: sync.Outcomes) -> None:
    metrics, intervals = sync.sync_metrics(outcomes), sync.sync_intervals(outcomes)
    print(title)
    for name, (low, high) in sorted(intervals.items()):
        print(f"  {name}: {metrics[name]:.1f} ({low:.0f} to {high:.0f}), {len(outcomes[name][0])}")


def without(recordings: Collection[str], outcomes: sync.Outcomes) -> sync.Outcomes:
    kept = {}
    for name, (hits, tracks) in outcomes.items():
        if places := [i for i, t in enumerate(tracks) if t.labels["recording"] not in recordings]:
            kept[name] = hits[places], [tracks[place] for place in places]
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=Path)
    parser.add_argument("corpus")
    parser.add_argument("folder", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    talks, folder, options = Corpus(given.corpus), given.folder.absolute(), given.options
    results, counts = [], defaultdict(Counter)
    development = development_recordings(talks)
    for host, fold in host_folds(talks, folder):
        trained = jegal("pretrain", fold.root, "--preset", "small", "--workspace", folder, *options)
        read = SampleReader(fold.root, None)
        with fetched(trained["model"], Location.of(folder)) as stored:
            synchrony = open_synchrony(stored.folder)
        chunks = sync.plan_sync(fold.tracks("test"), limit=10**6)
        results.append(sync.joined(sync.try_chunk(synchrony, read, c) for c in chunks))
        tracks = fold.tracks("test")
        never_chosen_on = [t for t in tracks if t.labels["recording"] not in development]
        for title, chosen in {"all": tracks, "never chosen on": never_chosen_on}.items():
            for evidence, videos in {"gestures": None, "all evidence": given.videos}.items():
                if videos or evidence == "gestures":
                    held_out = read_talks(synchrony, fold, chosen, videos, folder / "jaws")
                    counts[title, evidence].update(try_shifts(synchrony, held_out))
                    counts[title, evidence].update(try_drifts(synchrony, held_out))
        print(f"{host}: sync_100 {sync.sync_metrics(results[-1])['sync_100']:.1f}", flush=True)
    outcomes = sync.joined(results)
    report("All held-out recordings", outcomes)
    report("Those that no setting was chosen on", without(development, outcomes))
    for (title, evidence), count in counts.items():
        print(f"jegal sync, {title}, {evidence}:", dict(count))


if __name__ == "__main__":
    main()
