from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.media.audio import read_audio
from jegal.media.video import MediaInfo, decode_frames, encode_frames, probe, read_frames
from tests.media.recordings import Sound, beep, beep_frame, flash, flash_frame, flat, write


def ramp(times):
    """Pictures whose grey level is 50 times their time."""
    return [(time, flat(round(50 * time))) for time in times]


def levels(frames):
    return np.array([frame.mean() for frame in frames])


@pytest.mark.parametrize("rate", [10, Fraction(24000, 1001), 25, Fraction(30000, 1001), 50, 60])
def test_a_flash_and_a_beep_stay_together_at_any_rate(tmp_path, rate):
    times = [float(index / rate) for index in range(round(3 * rate))]
    moment = times[round(2 * rate)]
    sound = Sound([(0, beep(3, moment, 48_000))], 48_000, codec="aac")
    path = write(tmp_path / "a.mp4", flash(times, moment), [sound], rate=rate)
    frames = list(read_frames(path))
    assert len(frames) == pytest.approx(75, abs=1)
    assert flash_frame(frames) == pytest.approx(beep_frame(read_audio(path)), abs=1)


def test_a_flash_and_a_beep_stay_together_after_an_hour(tmp_path):
    times = [*range(0, 3600, 60), *(3600 + np.arange(60) * 1001 / 30_000)]
    sound = Sound([(0, beep(1, 1)), (3599, beep(3, 2.001))])
    path = write(tmp_path / "a.mkv", flash(times, 3601.001), [sound])
    assert flash_frame(read_frames(path, 90_000)) == 25
    assert beep_frame(read_audio(path, 90_000)) == pytest.approx(25, abs=0.2)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
@pytest.mark.parametrize(("video_start", "audio_start"), [(0, 0.6), (0.6, 0), (7, 7.4)])
def test_streams_that_start_apart_share_one_clock(tmp_path, name, video_start, audio_start):
    origin = min(video_start, audio_start)
    pictures = flash(video_start + np.arange(75) / 25, origin + 2)
    sound = Sound([(audio_start, beep(3, origin + 2 - audio_start, 48_000))], 48_000, codec="mp2")
    path = write(tmp_path / name, pictures, [sound])
    assert flash_frame(read_frames(path)) == 50
    assert beep_frame(read_audio(path)) == pytest.approx(50, abs=0.6)


@pytest.mark.parametrize("seed", range(3))
def test_a_variable_rate_is_resampled_by_timestamp(tmp_path, seed):
    times = np.cumsum([0, *np.random.default_rng(seed).choice([0.01, 0.033, 0.05, 0.3], 40)])
    times = times[times < 5]
    shown = levels(read_frames(write(tmp_path / "a.mp4", ramp(times))))
    clock = np.arange(len(shown)) / 25
    assert len(shown) >= 25 * times[-1] - 1
    assert (
        shown >= 50 * times[np.searchsorted(times, clock - 1e-4, "right").clip(1) - 1] - 3
    ).all()
    assert (shown <= 50 * (clock + 0.02) + 3).all()


def test_repeated_timestamps_neither_stretch_nor_shift(tmp_path):
    source = write(tmp_path / "source.mkv", flash(np.arange(100) / 50, 1.2), codec="ffv1", rate=50)
    with av.open(str(source)) as reader, av.open(str(tmp_path / "a.mkv"), "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for packet in reader.demux(video=0):
            if packet.size:
                packet.pts = packet.dts = packet.pts // 40 * 40
                packet.stream = stream
                writer.mux(packet)
    frames = list(read_frames(tmp_path / "a.mkv"))
    assert len(frames) == pytest.approx(50, abs=1)
    assert flash_frame(frames) == 30


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
        ("a.webm", "libvpx"),
    ],
)
@pytest.mark.parametrize("rate", [25, 30])
def test_a_part_gives_the_same_frames_as_the_whole(tmp_path, name, codec, rate):
    path = write(tmp_path / name, ramp(np.arange(4 * rate) / rate), codec=codec, rate=rate)
    whole = levels(read_frames(path))
    np.testing.assert_allclose(whole, 2 * np.arange(100), atol=3.5)
    for first, stop in np.sort(np.random.default_rng(0).integers(0, 120, (10, 2))).tolist():
        assert np.array_equal(levels(read_frames(path, first, stop)), whole[first:stop])


def test_a_live_recording_with_no_duration_is_read_whole(tmp_path):
    pictures = ramp(np.arange(60) / 25)
    path = write(tmp_path / "a.webm", pictures, codec="libvpx", options={"live": "1"})
    assert probe(path) == MediaInfo(has_video=True, has_audio=False, frames=None)
    assert len(list(read_frames(path))) == 60
    assert len(list(read_frames(path, 45))) == 15


def test_a_header_that_overstates_the_length_is_not_believed(tmp_path):
    path = write(tmp_path / "a.mkv", ramp(np.arange(50) / 25))
    content = path.read_bytes()
    duration = content.index(b"\x44\x89\x88") + 3  # Matroska's duration, a double, in ms
    path.write_bytes(content[:duration] + np.array(9000, ">f8").tobytes() + content[duration + 8 :])
    assert probe(path).frames == 225
    assert len(list(read_frames(path))) == 50


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_rotated_video_comes_out_upright(tmp_path, rotation):
    upright = flat(0)
    upright[:16, :16] = 255
    stored = np.ascontiguousarray(np.rot90(upright, -rotation // 90))
    frame = next(read_frames(write(tmp_path / "a.mp4", [(0, stored)], rotation=rotation)))
    assert frame.flags.c_contiguous
    np.testing.assert_allclose(frame, upright, atol=20)


@pytest.mark.parametrize(("rotation", "shape"), [(0, (48, 96, 3)), (90, (96, 48, 3))])
def test_pixels_are_made_square(tmp_path, rotation, shape):
    path = tmp_path / "a.mp4"
    write(path, [(0, flat(9))], pixel_aspect=Fraction(3, 2), rotation=rotation)
    assert next(read_frames(path)).shape == shape


@pytest.mark.parametrize(
    ("name", "frames"), [("talks/seth_2869.mp4", 276), ("videos/no_duration.webm", 123)]
)
def test_real_files_with_misleading_headers(shared, name, frames):
    assert 100 + sum(1 for _ in read_frames(shared / "data" / name, 100)) == frames


def test_stored_frames_come_back_close_and_the_bytes_are_repeatable():
    texture = np.random.default_rng(0).integers(0, 256, (18, 32, 3), dtype=np.uint8)
    picture = cv2.resize(texture, (480, 270), interpolation=cv2.INTER_CUBIC)
    frames = np.stack([np.roll(picture, 3 * shift, axis=1) for shift in range(10)])
    frames[:, :110] = 0
    data = encode_frames(iter(frames))
    decoded = np.stack(list(decode_frames(data)))
    assert data == encode_frames(frames)
    assert cv2.PSNR(decoded, frames) > 35
    assert abs(decoded.mean() - frames.mean()) < 0.3
    assert not decoded[:, :90].any()


def test_no_frames_are_stored_as_no_bytes():
    assert list(decode_frames(encode_frames([]))) == []


def test_damaged_stored_frames_are_an_error():
    with pytest.raises(JegalError, match="cannot be decoded"):
        list(decode_frames(b"not a stream" * 50))
