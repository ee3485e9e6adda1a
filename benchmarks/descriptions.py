"""Gesture-to-text retrieval on the shape descriptions, over five folds, by the ordinary commands.

    python benchmarks/descriptions.py DATA FOLDER [--set KEY=VALUE ...]

DATA holds gestures.csv and motion.npz. The other arguments go to `jegal train`.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from folds import jegal, resplit, scrambled

from jegal import load
from jegal.corpus.reading import Corpus
from jegal.metrics.intervals import bootstrap_interval
from jegal.metrics.ranking import standing_against, within_rank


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


def trials(model, rows: list[dict], motions: dict[str, np.ndarray]) -> np.ndarray:
    """For each gesture: whether its utterance is in the first ten, by the model and by chance."""
    gallery, right = np.unique([row["text_en"] for row in rows], return_inverse=True)
    gestures = clip_vectors([model.embed(motions[row["id"]]).gesture for row in rows])
    scores = gestures @ clip_vectors([model.embed(text=text).content for text in gallery]).T
    rivals = right[:, None] != np.arange(len(gallery))
    hits = within_rank(standing_against(scores[~rivals], scores, rivals), 10)
    return np.stack([hits, np.full(len(rows), 10 / len(gallery))], axis=1)


def main() -> None:
    data, folder, options = Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3:]
    with (data / "gestures.csv").open(newline="", encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["fold"])
    motions = dict(np.load(data / "motion.npz"))
    jegal("preprocess", write_manifest(rows, motions, folder / "sources"), "--out", folder / "all")
    fold_of = {row["pair"]: row["fold"] for row in rows}
    folds, results = sorted(set(fold_of.values())), []
    # One pair of each fold: the only ones that settings were ever chosen on.
    development = [scrambled(p for p in fold_of if fold_of[p] == fold)[0] for fold in folds]
    for number, fold in enumerate(folds):

        def split_of(row: dict, fold: str = fold, held: str = development[number - 1]) -> str:
            held_back = "validation" if row["recording"] == held else "train"
            return "test" if fold_of[row["recording"]] == fold else held_back

        corpus = resplit(Corpus(folder / "all"), folder / f"fold-{fold}", split_of)
        recipe = ["--preset", "small", "--config", Path(__file__).with_suffix(".yaml"), *options]
        trained = jegal("train", corpus.root, *recipe, "--workspace", folder)
        held_out = [row for row in rows if row["fold"] == fold]
        results.append(100 * trials(load(trained["model"], workspace=folder), held_out, motions))
        print(f"fold {fold}: R@10 {results[-1][:, 0].mean():.1f}", flush=True)
    outcomes, pairs = np.concatenate(results), np.array([row["pair"] for row in rows])
    for title, chosen in (
        ("All gestures", np.ones(len(rows), bool)),
        ("Pairs that no setting was chosen on", ~np.isin(pairs, development)),
    ):
        (score, chance), count = outcomes[chosen].mean(0), chosen.sum()
        low, high = bootstrap_interval(outcomes[chosen, 0], pairs[chosen])
        print(
            f"{title}: R@10 {score:.1f} ({low:.1f} to {high:.1f}), chance {chance:.1f}, n {count}"
        )


if __name__ == "__main__":
    main()
