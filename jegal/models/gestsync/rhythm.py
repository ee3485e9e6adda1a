"""The rhythm GestSync: how a few parts of the body move, against the prosody of the voice.

It is shown no pose and little of the timbre, so what it learns from a few people holds for others.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout, is_named
from jegal.media.mel import log_mel
from jegal.media.prosody import pitch_and_periodicity
from jegal.models.encoders.audio import COLUMNS_PER_FRAME
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.inputs import point_velocities, signed_log
from jegal.models.gestsync.light import QUIETEST, TemporalConvolutions
from jegal.settings import SyncSettings

# Averaging a part's points removes much of the tracker's jitter.
_PARTS = (
    range(1, 7),  # the eyes
    *([7, 8], [11, 12], [13], [14]),  # the ears, the shoulders and each elbow
    *(range(15, 23, 2), range(16, 23, 2)),  # each wrist, with the pose network's rough fingers
    *(range(hand.start, hand.stop) for hand in (skeleton.LEFT_HAND, skeleton.RIGHT_HAND)),
)
_PART_CHANNELS = 3
_BANDS = 8
_SOUND_CHANNELS = _BANDS + 4
_CHANNEL_DROPOUT, _PART_DROPOUT = 0.25, 0.15
_VOICED, _VOICED_SOFTNESS = 0.35, 0.05  # in periodicity
_PITCH_UNIT_OCTAVES = 0.3
_CONTOUR_FRAMES = 7


class RhythmSync(SyncNetwork):
    part_members: Tensor  # [parts, K], 1 where a point belongs to a part

    def __init__(self, settings: SyncSettings, layout: Layout) -> None:
        super().__init__()
        self._describe(settings, layout)
        width, window = settings.width, settings.window_frames
        self.feature_width, self.span_frames = width + 2 * len(self.points), window // 2 + 1
        members = torch.eye(len(self.points))
        if is_named(layout):
            members = torch.tensor([[point in part for point in self.points] for part in _PARTS])
        self.register_buffer("part_members", members[members.any(1)].float(), persistent=False)
        self.video = TemporalConvolutions(len(self.part_members) * _PART_CHANNELS, width, window)
        self.audio = TemporalConvolutions(_SOUND_CHANNELS, width, window)
        self.video_output = nn.Linear(width, width // 4)
        self.audio_output = nn.Linear(width, width // 4)
        self.similarity_scale = nn.Parameter(torch.tensor(10.0))

    def features(self, prepared: Tensor, centres: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Words also need the pose, which says little of sync, so the points' places are added."""
        places = (prepared[..., :2] * prepared[..., 2:]).flatten(2)
        return torch.cat([self._rhythm(prepared, lengths), places], 2).index_select(1, centres)

    def encode_motion(self, prepared: Tensor, centres: Tensor) -> Tensor:
        return self.video_output(self._rhythm(prepared).index_select(1, centres))[:, :, None]

    def describe_sound(self, samples: Tensor) -> Tensor:
        """Each frame's loudness in a few bands, onset strength, periodicity and pitch, [N, T, 12].

        All are relative to the clip, so that the network cannot learn a voice or a microphone.
        """
        mel = log_mel(samples).clamp(min=QUIETEST)
        cells = mel.unflatten(2, (_BANDS, -1)).unflatten(1, (-1, COLUMNS_PER_FRAME))
        rises = F.pad((mel[:, 2:] - mel[:, :-2]).relu().mean(2), (1, 1))
        onsets = rises.unflatten(1, (-1, COLUMNS_PER_FRAME)).mean(2, keepdim=True)
        octaves, periodicity = (rows[..., None] for rows in pitch_and_periodicity(samples))
        voiced = torch.sigmoid((periodicity - _VOICED) / _VOICED_SOFTNESS)
        usual = (voiced * octaves).sum(1, keepdim=True) / voiced.sum(1, keepdim=True)
        pitch = voiced * ((octaves - usual) / _PITCH_UNIT_OCTAVES).clamp(-2, 2)
        contour = _local_mean(pitch) / (_local_mean(voiced) + 0.05)  # joined across consonants
        return torch.cat(
            [
                _standardised(cells.logsumexp((2, 4)), 0.3),
                _standardised(onsets, 0.02),
                _standardised(periodicity, 0.03),
                pitch,
                contour,
            ],
            dim=2,
        )

    def encode_audio(self, sound: Tensor, centres: Tensor) -> Tensor:
        return self.audio_output(self.audio(self._dropped(sound)).index_select(1, centres))

    def _rhythm(self, prepared: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.video(self._dropped(self._part_motion(prepared)), lengths)

    def _part_motion(self, prepared: Tensor) -> Tensor:
        """[N, T, K, 3] → each part's speed across, velocity down and speed, [N, T, 3 parts]."""
        velocities, measured = point_velocities(prepared)
        with torch.autocast(prepared.device.type, enabled=False):
            sums = torch.cat([velocities, measured], 3).mT @ self.part_members.T
        velocities = (sums[:, :, :2] / sums[:, :, 2:].clamp(min=1)).mT
        if self.training:
            velocities = velocities * (torch.rand_like(velocities[:, :1, :, :1]) > _PART_DROPOUT)
        across, down, speed = signed_log(velocities).unbind(3)
        return torch.cat([across.abs(), down, speed], 2)

    def _dropped(self, rows: Tensor) -> Tensor:
        return F.dropout1d(rows.mT, _CHANNEL_DROPOUT, self.training).mT


def _standardised(rows: Tensor, least_deviation: float) -> Tensor:
    variance, mean = torch.var_mean(rows, dim=1, correction=0, keepdim=True)
    return (rows - mean) / (variance + least_deviation**2).sqrt()


def _local_mean(rows: Tensor) -> Tensor:
    return F.avg_pool1d(rows.mT, _CONTOUR_FRAMES, 1, _CONTOUR_FRAMES // 2).mT
