from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.stream import Disposition

from jegal.errors import JegalError, storage_fault
from jegal.media import retiming
from jegal.media.retiming import check_copy, copy_with_sound_earlier
from tests.media.recordings import Sound, write


def film(path, start=0, codec="libx264", sound="aac", tracks=1):
    pictures = [(start + n / 25, np.full((32, 32, 3), 9 * n, np.uint8)) for n in range(20)]
    sounds = [Sound([(start, np.ones((12_800, 1), np.int16))], codec=sound)] * tracks
    return write(path, pictures, sounds, codec)


def decorated(path, cover=False):
    """With a chapter, and a font or a cover picture."""
    with av.open(str(film(path.with_name("plain.mp4")))) as plain, av.open(str(path), "w") as file:
        copies = [file.add_stream_from_template(stream) for stream in plain.streams]
        times = {"start": 0, "end": 500, "time_base": Fraction(1, 1000)}
        file.set_chapters([{"id": 1, **times, "metadata": {"title": "Opening"}}])
        if cover:
            art = file.add_stream("png", width=8, height=8, pix_fmt="rgb24")
            art.disposition = Disposition.attached_pic
            file.mux([*art.encode(av.VideoFrame(8, 8, "rgb24")), *art.encode()])
        else:
            file.add_attachment("letters.ttf", "font/ttf", b"letters")
        for packet in filter(lambda packet: packet.size, plain.demux()):
            packet.stream = copies[packet.stream.index]
            file.mux(packet)
    return path


def copied(source, suffix, frames=3):
    copy = source.with_name(f"copy{suffix}")
    check_copy(source, suffix)
    copy_with_sound_earlier(source, copy, suffix, frames)
    return av.open(str(copy))


@pytest.mark.parametrize(
    ("name", "suffix", "streams", "lost"),
    [
        ("font.mkv", ".mkv", 3, None),
        ("font.mkv", ".mp4", 2, "1 attachment(s)"),
        ("cover.mp4", ".mp4", 3, None),
        ("cover.mp4", ".mkv", 2, "1 cover picture(s)"),
    ],
)
def test_chapters_stay_and_nothing_is_lost_unsaid(
    tmp_path, monkeypatch, name, suffix, streams, lost
):
    said = []
    monkeypatch.setattr(retiming.log, "warning", lambda _, kinds, __: said.append(kinds))
    with copied(decorated(tmp_path / name, "cover" in name), suffix) as copy:
        assert [chapter["metadata"]["title"] for chapter in copy.chapters()] == ["Opening"]
        assert sum(stream.type != "data" for stream in copy.streams) == streams
    assert said == ([lost] if lost else [])


def test_every_sound_track_moves_and_a_broadcasts_clock_starts_at_zero(tmp_path):
    source = film(tmp_path / "a.ts", start=600, tracks=2)
    with av.open(str(source)) as file:
        before = [float(s.start_time * s.time_base) for s in file.streams]
    with copied(source, ".mkv", -10) as copy:
        after = [float(s.start_time * s.time_base) for s in copy.streams]
    assert after[0] < 0.2
    # The first packet of the sound lies before the first picture, and is the file's start.
    np.testing.assert_allclose(
        np.subtract(after[1:], after[0]), np.subtract(before[1:], before[0]) + 0.4, atol=0.002
    )


def test_pixels_keep_their_shape(shared, tmp_path):
    source = tmp_path / "wide.mp4"
    source.symlink_to(shared / "data/videos/two_audio_tracks.mp4")
    with copied(source, ".mp4") as copy:
        assert copy.streams.video[0].sample_aspect_ratio == Fraction(16, 15)
    with pytest.raises(JegalError, match="squeezed"):
        check_copy(source, ".mkv")


def test_hevc_keeps_the_tag_that_apples_players_need(tmp_path):
    with av.open(str(tmp_path / "phone.mov"), "w") as file:
        options = {"x265-params": "log-level=-1:pools=none", "preset": "ultrafast"}
        video = file.add_stream("libx265", 25, options, width=64, height=64, codec_tag="hvc1")
        file.mux([*video.encode(av.VideoFrame(64, 64, "yuv420p")), *video.encode()])
    with copied(tmp_path / "phone.mov", ".mp4") as copy:
        assert copy.streams.video[0].codec_tag == "hvc1"


def test_a_full_disk_is_not_blamed_on_the_source(tmp_path):
    if not Path("/dev/full").exists():
        pytest.skip("no device that is always full")
    with pytest.raises(OSError, match="No space") as raised:
        copy_with_sound_earlier(film(tmp_path / "a.mp4"), Path("/dev/full"), ".mkv", 1)
    assert storage_fault(raised.value) == "the disk is full"


@pytest.mark.parametrize(
    ("video", "out", "cause"),
    [
        ("link.mp4", "talk.mp4", "would overwrite talk.mp4"),
        ("talk.mp4", "folder.mp4", "is a folder"),
        ("talk.mp4", "copy.webm", "does not support 'h264'"),
        ("talk.avi", "copy.mp4", "when each picture is shown"),
    ],
)
def test_a_copy_is_refused_before_the_model_is_opened(cli, tmp_path, video, out, cause):
    (tmp_path / "link.mp4").symlink_to(film(tmp_path / "talk.mp4"))
    film(tmp_path / "talk.avi", sound="pcm_s16le")
    (tmp_path / "folder.mp4").mkdir()
    assert cause in cli("sync", "no-model", video, "--out", out, status=2).err
