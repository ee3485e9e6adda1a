"""Choosing the sound track and the channels that hold the voice.

Ordinary sound is mixed as a player mixes it, which a few short samples confirm. Any other is
measured from start to end. The choice never depends on the range that is read.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from fractions import Fraction
from functools import lru_cache
from itertools import chain, combinations, groupby, islice
from typing import NamedTuple

import av
import numpy as np

from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE, SAMPLE_RATE
from jegal.media.container import default_stream
from jegal.media.decoding import decodable_stream, decode, seek, timed_frames
from jegal.media.sections import Section

log = logging.getLogger(__name__)

_BLOCKS_PER_SECOND = 10  # levels are measured at about the pace of syllables
_SAMPLE_PLACES = (0.2, 0.5, 0.8)  # as shares of the length
_SAMPLE_BLOCKS = 4
_PEAK_BLOCKS = 5  # a level counts as the peak if this many blocks reach it, which no click does
_SILENT_DB = -80
_QUIET_DB = -40
_FAINT_DB = 30  # under the loudest channel: only noise or crosstalk
_MIN_SWING_DB = 3  # a voice rises and falls. Hiss, hum and time code are steady.
_RELATED = 0.5  # the correlation from which two channels hold the same sound
_ACTIVE_DB = 20  # a block within this of its channel's peak is no pause
_LEAD_DB = 6  # a channel that is this much louder than another holds whoever talks just then
_MIN_LEAD_BLOCKS = 3
_MAX_TALKER_CORRELATION = 0.45  # crosstalk gives less, and even wide stereo gives more
_MAX_LEVEL_CORRELATION = 0.6  # microphones that hear one talker rise and fall together
# Two people talk at once if often neither leads, and the lead changes faster than turns do.
_MIN_OVERLAP_SHARE = 0.2
_MAX_TURNS_PER_SECOND = 0.6

TimedFrames = Iterable[tuple[Fraction, av.AudioFrame]]


class SoundTrack(NamedTuple):
    channels: tuple[str, ...]  # FFmpeg's names, such as FL. A recorder leaves them all NONE.
    rate: int
    is_default: bool


class Mix(NamedTuple):
    track: int  # counted from 0
    weights: tuple[float, ...] | None = None  # for each channel, or None for a player's mix

    def weights_for(self, channels: int) -> np.ndarray | None:
        """The weights for frames of that many channels, since a broadcast can change layout."""
        if self.weights is None:
            return None
        return np.array([*self.weights, *[0] * channels][:channels], np.float32)


class _Talkers(IntEnum):
    """What two channels hold."""

    SAME = 0
    IN_TURN = 1
    AT_ONCE = 2


class _Levels(NamedTuple):
    """Measurements of a track's C channels."""

    blocks: np.ndarray  # [blocks, C], in dB of full scale
    correlations: np.ndarray  # [C, C]

    @property
    def peaks(self) -> np.ndarray:
        return _peaks(self.blocks)

    @property
    def varying(self) -> np.ndarray:
        swing = self.peaks - np.percentile(self.blocks, 10, axis=0)
        return (self.peaks > _SILENT_DB) & (swing > _MIN_SWING_DB)


@lru_cache(64)
def sound_tracks(section: Section) -> tuple[SoundTrack, ...]:
    with section.open("audio") as container:
        default, tracks = default_stream(container, "audio"), []
        for stream in container.streams.audio:
            codec = stream.codec_context  # None if FFmpeg has no decoder for it
            names = tuple(channel.name for channel in codec.layout.channels) if codec else ()
            rate = (codec and codec.sample_rate) or SAMPLE_RATE
            tracks.append(SoundTrack(names, rate, stream is default))
    return tuple(tracks)


def choose_mix(section: Section, channel: int | None) -> Mix:
    """How to make mono of a section that has sound. `channel` counts from 1 over all tracks."""
    if channel is None:
        return _voice_mix(section)
    counts = [len(track.channels) for track in sound_tracks(section)]
    if not 1 <= channel <= sum(counts):
        has = "only channel 1" if sum(counts) == 1 else f"channels 1 to {sum(counts)}"
        tracks = f", in {len(counts)} sound tracks" if len(counts) > 1 else ""
        raise JegalError(f"{section.path.name} has {has}{tracks}, so --channel cannot be {channel}")
    track = int(np.searchsorted(np.cumsum(counts), channel))
    own = channel - 1 - sum(counts[:track])
    return Mix(track, tuple(float(index == own) for index in range(counts[track])))


def same_format_runs(frames: TimedFrames) -> Iterator[tuple[int, TimedFrames]]:
    """Yield (channels, frames). A broadcast can switch format, and a resampler takes only one."""

    def form(timed: tuple[Fraction, av.AudioFrame]) -> tuple[int, str, str, int]:
        frame = timed[1]
        return frame.layout.nb_channels, frame.layout.name, frame.format.name, frame.sample_rate

    return ((key[0], run) for key, run in groupby(frames, form))


def float_samples(frames: TimedFrames, rate: int) -> Iterator[tuple[Fraction, np.ndarray]]:
    """Yield (seconds, float32 [samples, channels]) for frames of one format."""
    converter = av.AudioResampler("flt", rate=rate)
    for seconds, frame in frames:
        frame.pts = None
        for converted in converter.resample(frame):
            yield seconds, converted.to_ndarray().reshape(converted.samples, -1)


@lru_cache(64)
def _voice_mix(section: Section) -> Mix:
    tracks = sound_tracks(section)
    default = next(index for index, track in enumerate(tracks) if track.is_default)
    counts = [len(track.channels) for track in tracks]
    if counts in ([0], [1]) or (counts[default] > 1 and _is_ordinary(section, default)):
        return Mix(default)
    levels = {
        index: _measure(_blocks(timed_frames(section, "audio", Fraction(0), index), track), track)
        for index, track in enumerate(tracks)
        if track.channels
    }
    voiced = _voiced_channels(levels)
    if not voiced:
        return Mix(default)
    track = default if default in voiced else min(voiced)
    # Cameras that store each microphone as a mono track do not expect them to be mixed.
    for other in voiced if counts[track] == 1 else ():
        if counts[other] == 1 and _talkers(levels[track].blocks[:, 0], levels[other].blocks[:, 0]):
            numbers = sum(counts[:track]) + 1, sum(counts[:other]) + 1
            note = "%s: channel %d is used, and channel %d holds other sound; --channel chooses."
            log.warning(note, section.path.name, *numbers)
            break
    names, channels = tracks[track].channels, voiced[track]
    if len(names) == 1 or _is_surround(names, levels[track], channels):
        return Mix(track)
    has_front_pair = (len(names) == 2 or names[:2] == ("FL", "FR")) and channels[:2] == [0, 1]
    # Rear channels differ from the front ones in any surround mix, so they are not compared.
    compared = [0, 1] if has_front_pair else channels
    _check_talkers(section, levels[track], compared, first_number=sum(counts[:track]) + 1)
    weights = np.zeros(len(names))
    weights[channels] = np.where(
        levels[track].correlations[channels[0], channels] < -_RELATED, -1, 1
    )
    if has_front_pair and weights[1] == 1:
        return Mix(track)
    return Mix(track, tuple(weights / len(channels)))


def _is_surround(names: tuple[str, ...], levels: _Levels, voiced: list[int]) -> bool:
    """Whether it is surround sound with the voice in the centre channel."""
    if "FC" in names:
        return names.index("FC") in voiced
    # Some files do not name the channels of 5.1 or 7.1: a stereo pair, and then the centre.
    return len(names) in (6, 8) and voiced[:3] == [0, 1, 2] and levels.correlations[0, 1] > _RELATED


def _is_ordinary(section: Section, index: int) -> bool:
    """Whether samples show a voice in the centre channel, or alike in left and right."""
    track, samples = sound_tracks(section)[index], []
    with section.open("audio") as container:
        stream = decodable_stream(section.path, container, "audio", index)
        header_seconds = (container.duration or 0) / av.time_base
        seconds = section.frames / FRAME_RATE if section.frames else header_seconds
        for place in _SAMPLE_PLACES:
            if seconds:
                seek(section, container, stream, Fraction(place * seconds))
            frames = decode(section, container, stream, after_seek=True)
            samples.append(list(islice(_blocks(frames, track), _SAMPLE_BLOCKS)))
    levels = _measure((block for sample in samples for block in sample), track)
    voiced = _voiced_channels({index: levels}).get(index, [])
    is_clear = levels.varying.any() and levels.peaks.max() > _QUIET_DB
    if len(sound_tracks(section)) > 1 and not is_clear:
        return False  # the voice may be on another track
    if "FC" in track.channels:
        return track.channels.index("FC") in voiced
    if len(track.channels) != 2 or len(voiced) != 2:
        return False
    return all(
        each.correlations[0, 1] > _RELATED and abs(each.peaks[0] - each.peaks[1]) < _LEAD_DB
        for each in (_measure(sample, track) for sample in samples)
        if each.peaks.max() > max(levels.peaks.max() - _ACTIVE_DB, _SILENT_DB)
    )


def _blocks(frames: TimedFrames, track: SoundTrack) -> Iterator[np.ndarray]:
    """Yield [samples, channels] of one length, from the frames that have the track's layout."""
    size, waiting, count = track.rate // _BLOCKS_PER_SECOND, [], 0
    runs = (run for channels, run in same_format_runs(frames) if channels == len(track.channels))
    # Damage is reported by whoever reads that part. What comes before it still counts here.
    with suppress(JegalError, av.FFmpegError):
        for _, samples in chain.from_iterable(float_samples(run, track.rate) for run in runs):
            waiting.append(samples)
            count += len(samples)
            while count >= size:
                joined = np.concatenate(waiting)
                yield joined[:size]
                waiting, count = [joined[size:]], count - size


def _measure(blocks: Iterable[np.ndarray], track: SoundTrack) -> _Levels:
    channels = len(track.channels)
    total, powers = np.zeros((channels, channels)), []
    for block in blocks:
        rows = np.ascontiguousarray(block.T)
        rows = rows - rows.mean(axis=1, keepdims=True)
        covariance = rows @ rows.T / len(block)
        total += covariance
        powers.append(covariance.diagonal().copy())
    scale = np.sqrt(total.diagonal()) + 1e-12
    decibels = 10 * np.log10(np.array(powers or [np.zeros(channels)]) + 1e-12)
    return _Levels(decibels, total / np.outer(scale, scale))


def _voiced_channels(levels: dict[int, _Levels]) -> dict[int, list[int]]:
    """By track, the channels that can hold a voice. Steady sound counts if there is no other."""
    candidates = {track: each.varying for track, each in levels.items()}
    if not any(chosen.any() for chosen in candidates.values()):
        candidates = {track: each.peaks > _SILENT_DB for track, each in levels.items()}
    peaks = [peak for track, each in levels.items() for peak in each.peaks[candidates[track]]]
    voiced = {}
    for track, each in levels.items():
        loud = each.peaks > max(peaks, default=0) - _FAINT_DB
        related = (np.abs(each.correlations[candidates[track] & loud]) > _RELATED).any(axis=0)
        if (related & loud).any():
            voiced[track] = np.flatnonzero(related & loud).tolist()
    return voiced


def _check_talkers(section: Section, levels: _Levels, voiced: list[int], first_number: int) -> None:
    """Refuse to mix talkers who speak at once, and tell of those who take turns."""
    talkers = {
        (one, other): _talkers(levels.blocks[:, one], levels.blocks[:, other])
        for one, other in combinations(voiced, 2)
        if abs(levels.correlations[one, other]) < _MAX_TALKER_CORRELATION
    }
    if not any(talkers.values()):
        return
    one, other = max(talkers, key=lambda pair: talkers[pair])
    channels = f"{section.path.name}: channels {first_number + one} and {first_number + other}"
    if talkers[one, other] == _Talkers.AT_ONCE:
        raise JegalError(
            f"{channels} hold different voices or sounds at once, which a mix would garble: "
            "choose one with --channel"
        )
    log.warning("%s hold different talkers, and are mixed; --channel chooses one.", channels)


def _talkers(one: np.ndarray, other: np.ndarray) -> _Talkers:
    """Compare two channels by their levels [blocks], each relative to its own peak."""
    length = min(len(one), len(other))
    levels = np.column_stack([one[:length], other[:length]])
    levels = levels - _peaks(levels)
    differences = np.diff(levels[levels.max(axis=1) > -_ACTIVE_DB], axis=1)[:, 0]
    other_leads = differences[np.abs(differences) > _LEAD_DB] > 0
    if min(other_leads.sum(), (~other_leads).sum()) < _MIN_LEAD_BLOCKS:
        return _Talkers.SAME
    if np.corrcoef(levels.clip(min=-_FAINT_DB).T)[0, 1] > _MAX_LEVEL_CORRELATION:
        return _Talkers.SAME
    overlap = 1 - len(other_leads) / len(differences)
    turn_rate = np.count_nonzero(np.diff(other_leads)) * _BLOCKS_PER_SECOND / len(differences)
    at_once = overlap > _MIN_OVERLAP_SHARE and turn_rate > _MAX_TURNS_PER_SECOND
    return _Talkers.AT_ONCE if at_once else _Talkers.IN_TURN


def _peaks(levels: np.ndarray) -> np.ndarray:
    return np.sort(levels, axis=0)[-min(_PEAK_BLOCKS, len(levels) // 4 + 1)]
