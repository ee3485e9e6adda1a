import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.inference import cast as casting
from jegal.inference.cast import Cast
from jegal.inference.model import Model
from jegal.tracking import tracker as tracking
from jegal.tracking.reidentification import Reidentifier
from tests.tracking.puppets import GREEN, RED, ColourNetworks, film, scene, track_at


@pytest.fixture(scope="module")
def model(model_folder):
    return Model(model_folder, "float32")


@pytest.fixture
def networks(monkeypatch):
    stand_in = ColourNetworks(hands=True)
    monkeypatch.setattr(tracking, "Networks", lambda hands: stand_in)
    monkeypatch.setattr(tracking, "SEGMENT_FRAMES", 60)
    monkeypatch.setattr(casting, "SCENE_FRAMES", 120)
    return stand_in


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Two people, a cut at frame 100, and then only the one on the right."""
    frames = [scene((RED, 60, 30, n), (GREEN, 190, 30, n + 1)) for n in range(100)]
    frames += [scene((GREEN, 185, 30, n), backdrop=140) for n in range(90)]
    return film(tmp_path_factory.mktemp("cast") / "two.mp4", frames)


def who(found):
    return [(seen.person, seen.first, seen.stop) for seen in found.appearances]


def test_labels_last_across_segments_scenes_and_a_cut(model, networks, video):
    cast = Cast(model, video)
    early, late = cast.scenes(margin=10)
    assert (early.frames, late.frames) == (range(120), range(120, 190))
    assert who(early) == [("person 1", 0, 100), ("person 2", 0, 100), ("person 2", 100, 130)]
    assert who(late) == [("person 2", 110, 190)]
    seen = late.appearances[0]
    assert len(list(seen.crops())) == len(cast.embed(seen)) == 80
    # Margins cost no tracking.
    poses = networks.calls.pop("pose")
    tracking.PersonTracker().tracks(video)
    assert poses == networks.calls["pose"]


def test_an_inexact_range_tracks_only_its_own_frames(model, networks, video):
    exact = Cast(model, video).between(50, 70)
    poses = networks.calls.pop("pose")
    assert who(Cast(model, video).between(50, 70, exact=False)) == who(exact)
    assert networks.calls["pose"] < poses / 2


def test_someone_of_another_size_or_place_is_someone_else():
    reidentifier = Reidentifier()
    assert reidentifier.label([track_at(70, 0, 50), track_at(60, 0, 50)]) == [
        "person 2",
        "person 1",
    ]
    later = [track_at(60, 50, 80, head=48), track_at(190, 50, 80), track_at(69, 80, 90)]
    assert reidentifier.label(later) == ["person 3", "person 4", "person 2"]


def test_arrays_of_one_person_or_several(model, tmp_path):
    people = np.ones((200, 2, 75, 3), np.float32)
    people[50:55, 0] = np.nan  # a drop-out, and then a real absence
    people[80:120, 1] = 0
    np.save(tmp_path / "two.npy", people)
    (found,) = Cast(model, tmp_path / "two.npy").scenes(10, 500)
    assert found.frames == range(10, 200)
    assert who(found) == [("person 1", 10, 200), ("person 2", 10, 80), ("person 2", 120, 200)]
    assert found.appearances[0].hands_in_view().sum() == 185
    assert who(Cast(model, np.zeros((30, 7))).between(0, 99)) == [("person 1", 0, 30)]
    with pytest.raises(JegalError, match="frames, people, points, 3"):
        Cast(model, np.zeros((2, 270, 480, 3), np.uint8))


@pytest.mark.parametrize(
    ("frames", "stop", "ends"),
    [(123, None, [123]), (500, 123, [123]), (125, 123, [123]), (130, None, [120, 130])],
)
def test_a_short_end_joins_the_scene_before_it(model, networks, frames, stop, ends):
    scenes = Cast(model, np.ones((frames, 7))).scenes(0, stop, margin=10)
    assert [found.frames.stop for found in scenes] == ends
