from collections import Counter

import numpy as np
import pytest

from jegal.corpus import epochs
from jegal.corpus.dataset import ClipDataset
from jegal.corpus.epochs import cut_tracks, draw_epoch, draw_sync_epoch
from jegal.corpus.track import Track
from jegal.settings import Settings, TrainingSettings
from tests.small import drawn_clips


def random_tracks(count, rng):
    """With pauses, overlapping and very long words, and some without words, times or sound."""
    tracks = []
    for row in range(count):
        starts = np.cumsum(
            rng.choice([0, 5, 9, 300], rng.choice([0, 1, 60]), p=[0.1, 0.5, 0.38, 0.02])
        )
        lengths = rng.choice([3, 12, 400], len(starts), p=[0.5, 0.49, 0.01])
        spans = np.stack([starts, starts + lengths], 1)
        flags = {"timed": rng.random() < 0.9, "has_audio": rng.random() < 0.8, "labels": {}}
        names = dict.fromkeys(("source", "video", "fingerprint", "speaker"), "")
        frames = int(spans.max(initial=60))
        tracks.append(Track(row=row, first=0, frames=frames, spans=spans, **names, **flags))
    return tracks


def places(clips):
    return [(c.track.row, c.first, c.stop, c.track.spans[c.words].tolist()) for c in clips]


class FixedAims:
    """In place of a generator, so that the order of the draws does not count."""

    def __init__(self, aim):
        self.aim = aim

    def integers(self, low, high, size=None):
        return self.aim if size is None else np.full(size, self.aim)


@pytest.mark.parametrize("aim", [50, 120, 250])
def test_cutting_all_tracks_at_once_gives_the_clips_of_each_alone(aim, monkeypatch):
    monkeypatch.setattr(epochs, "_TRACKS_AT_ONCE", 32)
    tracks, settings = random_tracks(100, np.random.default_rng(aim)), TrainingSettings()
    together = ClipDataset(tracks, None, settings).clips(
        cut_tracks(tracks, settings, FixedAims(aim))
    )
    assert places(together) == places(drawn_clips(tracks, FixedAims(aim)))
    assert len(together) > 50


@pytest.mark.parametrize(("batch_size", "workers"), [(2, 1), (7, 3), (64, 8), (9999, 1)])
def test_each_clip_is_in_one_batch_and_each_batch_has_a_clip_for_each_worker(batch_size, workers):
    tracks = random_tracks(100, np.random.default_rng(0))
    settings = Settings(training=TrainingSettings(batch_size=batch_size))
    for plan, batches in (
        draw_epoch(tracks, settings.training, 0, workers),
        draw_sync_epoch(tracks, settings, 0, workers),
    ):
        assert sorted(index for batch in batches for index in batch) == list(range(len(plan)))
        assert all(workers <= len(batch) <= max(3, batch_size) for batch in batches)
        assert list(batches[1:]) == list(batches)[1:]
        assert all(0 <= r["first"] < r["stop"] <= tracks[r["track"]].frames for r in plan)
        assert all(r["text"] for r in plan if not tracks[r["track"]].has_audio)


def test_an_epoch_is_fixed_by_its_number_and_drawn_afresh(corpus):
    tracks, settings = corpus.tracks(), TrainingSettings(batch_size=7, max_clip_seconds=4)
    drawn = [draw_epoch(tracks, settings, epoch, workers=3) for epoch in range(40)]
    again = draw_epoch(tracks, settings, 0, workers=3)
    assert (again.plan.tolist(), list(again.batches)) == (
        drawn[0].plan.tolist(),
        list(drawn[0].batches),
    )
    first, second = ({row[:3] for row in epoch.plan.tolist()} for epoch in drawn[:2])
    assert len(first & second) < len(first) / 2
    kept = Counter(row[-2:] for epoch in drawn for row in epoch.plan.tolist())
    shares = {pair: count / kept.total() for pair, count in kept.items()}
    assert shares == pytest.approx(
        {(True, True): 0.5, (True, False): 0.25, (False, True): 0.25}, abs=0.03
    )
