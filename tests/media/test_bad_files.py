from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.media.audio import read_audio, write_wav
from jegal.media.video import MediaInfo, probe, read_frames
from tests.media.recordings import flat, write


def noisy(frames):
    pictures = np.random.default_rng(0).integers(0, 256, (frames, 48, 64, 3), dtype=np.uint8)
    return zip(np.arange(frames) / 25, pictures, strict=True)


def assert_refused(path, reason):
    for read in (probe, read_audio, lambda path: list(read_frames(path))):
        with pytest.raises(JegalError, match=reason) as refusal:
            read(path)
        assert path.name in str(refusal.value)
        assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.mp4", None, "no such file"),
        ("a.mp4", b"", "empty"),
        ("a.mp4", b"<html>Not found</html>", "not a video"),
        ("a.txt", b"Minutes of the meeting\n" * 200, "not a video"),
        ("._a.mp4", b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X" + bytes(4080), "not a video"),
    ],
    ids=["missing", "empty", "web page", "text", "Mac litter"],
)
def test_what_is_no_recording_is_refused(tmp_path, name, content, reason):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, reason)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})],
)
def test_a_truncated_file_is_refused(tmp_path, name, options):
    path = write(tmp_path / name, noisy(30), options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert_refused(path, "truncated")


def blank_packets(path, first, stop):
    content = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        for packet in list(container.demux(video=0))[first:stop]:
            content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(content)


def test_one_damaged_picture_is_skipped_and_many_are_an_error(tmp_path):
    path = write(tmp_path / "a.mp4", noisy(100))
    blank_packets(path, 20, 21)
    assert len(list(read_frames(path))) == 100
    blank_packets(path, 20, 90)
    with pytest.raises(JegalError, match=r"damaged after 0\.\d s"):
        list(read_frames(path))


def test_a_still_picture_is_no_video(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), flat(9))
    with pytest.raises(JegalError, match="still picture"):
        probe(tmp_path / "a.png")


def test_sound_alone_has_no_frames(tmp_path):
    write_wav(tmp_path / "a.wav", np.zeros(16_000, np.int16))
    assert probe(tmp_path / "a.wav") == MediaInfo(has_video=False, has_audio=True, frames=25)
    with pytest.raises(JegalError, match="has no video"):
        next(read_frames(tmp_path / "a.wav"))


def test_the_limits_are_checked_from_the_header(tmp_path):
    with pytest.raises(JegalError, match="8208 × 16 pixels, and the limit is 8192"):
        probe(write(tmp_path / "wide.mp4", [(0, flat(0, (16, 8208)))]))
    long = write(tmp_path / "long.mkv", [(0, flat(0)), (25 * 3600, flat(0))], codec="ffv1")
    assert_refused(long, "25.0 hours long, and the limit is 24")


@pytest.mark.parametrize("name", ["-a 'b' \"c\" é.MP4", "take:1.mp4", "100%d.mp4"])
def test_an_awkward_relative_name_is_only_a_name(tmp_path, monkeypatch, name):
    write(tmp_path / "a.mp4", noisy(3)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(list(read_frames(Path(name)))) == 3
