"""Gesture embeddings of person tracks, and of a whole recording."""

import logging
from functools import cached_property

import numpy as np

from jegal.corpus.samples import Sample
from jegal.errors import JegalError
from jegal.inference.encoder import ArrayEncoder
from jegal.inference.visual import VisualInput
from jegal.recordings.recording import Recording
from jegal.recordings.speakers import NO_FACES, Turn, main_person, possible_speakers
from jegal.recordings.tracks import Gap, PersonTrack, no_person

log = logging.getLogger(__name__)


class GestureEmbedder:
    def __init__(self, encoder: ArrayEncoder, visual: VisualInput) -> None:
        self._encoder, self._visual = encoder, visual

    def of_track(self, track: PersonTrack, frames: range | None = None) -> np.ndarray:
        """Unit vectors [frames, width], by default of the whole track."""
        return self._visual.embed(track, track.frames if frames is None else frames, self.of_window)

    def of_window(self, visual: np.ndarray) -> np.ndarray:
        return self._encoder.gestures([Sample(visual=visual)])[0]

    def of_turns(self, turns: list[Turn], frames: range) -> tuple[np.ndarray, np.ndarray]:
        """A vector for each of `frames`, and whether it shows a person."""
        vectors = np.zeros((len(frames), self._encoder.network.settings.width), np.float32)
        visible, covered = np.zeros((2, len(frames)), bool)
        for track, turn in turns:
            rows = slice(turn.start - frames.start, turn.stop - frames.start)
            vectors[rows], covered[rows] = self.of_track(track, turn), True
            visible[rows] = track.present()[track.rows(turn)]
        if not covered.all():
            vectors[~covered] = self._of_nobody
        return vectors, visible

    def of_recording(self, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
        """`of_turns` for the main person, from its start to its end."""
        parts, gaps, guessed = [], list[Gap](), False
        for chunk in recording.chunks(self._visual.margin):
            parts.append(self.of_turns(main_person(recording, chunk), chunk.frames))
            gaps += chunk.gaps
            guessed |= bool(possible_speakers(recording, chunk))
        if guessed:
            log.warning("The largest person in %s is used. It has %s.", recording.name, NO_FACES)
        vectors, visible = map(np.concatenate, zip(*parts, strict=True))
        if not visible.any():
            raise JegalError(no_person(recording.name, gaps))
        return vectors, visible

    @cached_property
    def _of_nobody(self) -> np.ndarray:
        return self.of_track(self._visual.nobody())
