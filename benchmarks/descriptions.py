"""Gesture-to-text retrieval on the shape descriptions, over five folds, by the ordinary commands.

    python benchmarks/descriptions.py DATA FOLDER [--set KEY=VALUE ...]

DATA holds gestures.csv and motion.npz. The other arguments go to `jegal train`.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import numpy as np
from folds import jegal, resplit, scrambled
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jegal import load
from jegal.corpus.reading import Corpus
from jegal.metrics.intervals import bootstrap_interval
from jegal.metrics.ranking import rank_against, within_rank

RIDGE_PENALTY = 300  # the best of 30, 300 and 3,000 on the development pairs
COLUMNS = ("JEGAL", "linear", "swapped gestures", "chance")


def write_manifest(rows: list[dict], motions: dict[str, np.ndarray], folder: Path) -> Path:
    if not (manifest := folder / "manifest.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name, motion in motions.items():
            np.save(folder / f"{name}.npy", motion)
        lines = [(f"{r['id']}.npy", r["text_en"], r["speaker"], r["pair"]) for r in rows]
        with manifest.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("features", "text", "speaker", "recording"), *lines])
    return manifest


def clip_vectors(clips: list[np.ndarray]) -> np.ndarray:
    means = np.stack([rows.mean(0) for rows in clips])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def model_scores(model, motions: list[np.ndarray], gallery: np.ndarray) -> np.ndarray:
    gestures = clip_vectors([model.embed(motion).gesture for motion in motions])
    return gestures @ clip_vectors([model.embed(text=text).content for text in gallery]).T


def linear_scores(
    known: list[np.ndarray], said: list[str], motions: list[np.ndarray], gallery: np.ndarray
) -> np.ndarray:
    """Ridge from each coordinate's mean and deviation to TF-IDF."""
    seen, asked = ([np.r_[m.mean(0), m.std(0)] for m in part] for part in (known, motions))
    words = TfidfVectorizer(min_df=2).fit(said)
    targets, candidates = (words.transform(texts).toarray() for texts in (said, gallery))
    ridge = make_pipeline(StandardScaler(), Ridge(RIDGE_PENALTY)).fit(seen, targets)
    return (ridge.predict(asked) - targets.mean(0)) @ candidates.T


def trials(model, training: list[dict], held_out: list[dict], motions: dict) -> np.ndarray:
    """[gestures, 4]: the right utterance is in the first ten, for each of `COLUMNS`."""
    gallery, right = np.unique([row["text_en"] for row in held_out], return_inverse=True)
    known, asked = ([motions[row["id"]] for row in rows] for rows in (training, held_out))
    own = model_scores(model, asked, gallery)
    linear = linear_scores(known, [row["text_en"] for row in training], asked, gallery)
    swapped = np.random.default_rng(0).permutation(own)
    negatives = right[:, None] != np.arange(len(gallery))
    hits = [
        within_rank(rank_against(s[~negatives], s, negatives), 10) for s in (own, linear, swapped)
    ]
    return np.stack([*hits, np.full(len(held_out), 10 / len(gallery))], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    data, folder, options = given.data, given.folder.absolute(), given.options
    with (data / "gestures.csv").open(newline="", encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["fold"])
    motions = dict(np.load(data / "motion.npz"))
    jegal("preprocess", write_manifest(rows, motions, folder / "sources"), "--out", folder / "all")
    fold_of = {row["pair"]: row["fold"] for row in rows}
    folds, results = sorted(set(fold_of.values())), []
    # Two pairs of each fold: the only ones that settings were ever chosen on.
    development = [p for f in folds for p in scrambled(p for p in fold_of if fold_of[p] == f)[:2]]
    sizes = Counter(row["pair"] for row in rows)
    for fold in folds:
        usable = (p for p in development if fold_of[p] != fold)

        def split_of(row: dict, fold: str = fold, held: str = min(usable, key=sizes.get)) -> str:
            held_back = "validation" if row["recording"] == held else "train"
            return "test" if fold_of[row["recording"]] == fold else held_back

        corpus = resplit(Corpus(folder / "all"), folder / f"fold-{fold}", split_of)
        recipe = ["--preset", "small", "--config", Path(__file__).with_suffix(".yaml"), *options]
        trained = jegal("train", corpus.root, *recipe, "--workspace", folder)
        held_out = [row for row in rows if row["fold"] == fold]
        training = [row for row in rows if row["fold"] != fold]
        model = load(trained["model"], workspace=folder)
        results.append(100 * trials(model, training, held_out, motions))
        print(f"fold {fold}: R@10 {results[-1][:, 0].mean():.1f}", flush=True)
    outcomes, pairs = np.concatenate(results), np.array([row["pair"] for row in rows])
    for title, chosen in (
        ("All gestures", np.ones(len(rows), bool)),
        ("Pairs that no setting was chosen on", ~np.isin(pairs, development)),
    ):
        print(f"{title} ({chosen.sum()}), R@10:")
        for name, hits in zip(COLUMNS, outcomes[chosen].T, strict=True):
            low, high = bootstrap_interval(hits, pairs[chosen])
            print(f"  {name}: {hits.mean():.1f} ({low:.1f} to {high:.1f})")


if __name__ == "__main__":
    main()
