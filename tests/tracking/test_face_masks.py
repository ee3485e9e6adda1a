import numpy as np
import pytest

from jegal.tracking import face_masks
from jegal.tracking.networks import Detection
from tests.tracking.puppets import ColourNetworks


@pytest.mark.parametrize(("sure", "possible", "hidden"), [(1, 6, 1), (2, 3, 2), (2, 6, 6)])
def test_only_a_crowd_is_blurred_and_loses_unsure_faces(monkeypatch, sure, possible, hidden):
    boxes = [np.array([40 * n + 10, 10, 40 * n + 20, 20]) for n in range(possible)]

    class Networks(ColourNetworks):
        def find_faces(self, frame, view):
            return [Detection(box, view) for box in boxes[:sure]]

        def possible_faces(self, frame, view):
            return boxes

    monkeypatch.setattr(face_masks, "Networks", Networks)
    picture = np.full((144, 256, 3), 99, np.uint8)
    picture[100, 100] = 255  # a detail that no detector finds
    (frame,) = face_masks.without_faces([(picture, np.zeros((0, 3)))])
    assert (frame[100, 100, 0] < 110) == (hidden == 6)
    assert (frame[15, 15::40, 0] == 0).sum() == hidden
