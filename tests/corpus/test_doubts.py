import numpy as np
import pytest

from jegal.corpus.doubts import DOUBTFUL, TrackFacts, rank


def track(**changes):
    usual = {
        "source": "a", "recording": "show", "speaker": "host", "seconds": 10.0, "words": 25,
        "is_cut_short": True, "hands": 1.0, "size": 100.0, "place": np.zeros(2),
        "clothes": np.zeros((5, 3)),
    }  # fmt: skip
    return TrackFacts(**usual | changes)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"seconds": 2.0}, "short part"),
        ({"words": 3}, "little speech"),
        ({"hands": 0.0}, "a hand is in view"),
        ({"size": 50.0}, "size differs"),
        ({"place": np.array([300, 0])}, "from its place"),
        ({"clothes": np.full((5, 3), 20)}, "clothes differ"),
    ],
)
def test_each_sign_puts_its_track_first_and_no_other_in_doubt(changes, reason):
    first, *others = rank([track(seconds=12.0), odd := track(**changes)])
    assert first is odd
    assert first.score >= DOUBTFUL
    assert [reason in doubt.reason for doubt in first.doubts] == [True]
    assert not any(other.doubts for other in others)


def test_only_one_speakers_tracks_of_one_recording_must_look_alike():
    other = {"size": 300.0, "clothes": np.full((5, 3), 40), "seconds": 5.0}
    tracks = [track(), track(speaker="guest", **other), track(recording="next day", **other)]
    assert not any(each.doubts for each in rank(tracks))


def test_clothes_that_a_speaker_never_wears_are_doubted():
    tracks = [track(recording=str(day)) for day in range(5)]
    first, second, *_ = rank([*tracks, odd := track(clothes=np.full((5, 3), 40))])
    assert first is odd
    assert "other recordings" in first.doubts[0].reason
    assert not second.doubts
