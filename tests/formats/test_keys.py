"""A source's key must never change, or every corpus would be processed again."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from jegal.corpus.identity import identify
from jegal.recordings.sources import list_sources

SUBTITLES = "1\n00:00:00,000 --> 00:00:01,000\nbut why\n"
TRACKED = (
    "time,person,person_track,left_wrist_x,left_wrist_y,right_wrist_x,right_wrist_y\n"
    + "0.04,1,1,0.123456,0.123456,0.123456,0.123456\n" * 50
)
FILES = {
    **{f"videos/{name}.mp4": "" for name in ("a", "b", "c", "d", "é", "p.1", "deep/a", "a.track")},
    **{f"videos/{name}": SUBTITLES for name in ("a.srt", "b.en.srt", "c.srt", "e\u0301.srt")},
    "videos/a.WAV": "sound",
    "videos/c.json": '{"fps": 25}',
    "videos/d.csv": TRACKED,
    "videos/test/0Fi83BHQsMA/00002.mp4": "",
    "videos/test/0Fi83BHQsMA/00002.txt": "Text:  BUT WHY\n",
    "motion/points.npy": (5, 7, 3),
    "motion/points.txt": "but why",
    "motion/values.npy": (5, 36),
    "motion/values.wav": "sound",
    "motion/rig.bvh": "HIERARCHY",
    "motion/rows.csv": TRACKED,
    "motion/take.1/t_000_keypoints.json": "{}",
    "motion/take.1/t_001_keypoints.json": "{}",
    "motion/take.1.wav": "sound",
    "joints.txt": "left_wrist\nright_wrist\n",
    "rows.csv": (
        "video,keypoints,audio,text,start,end,face_x,face_y,lang,fps,layout,frame_size,speaker\n"
        "videos/a.mp4,,,,0.5,2,0.25,0.5,en,,,,Ann\n"
        "videos/b.mp4,,motion/values.wav,déjà vu,,,,,fr,,,,\n"
        "videos/absent.mp4,,,,,,,,,,,,\n"
        ",motion/points.npy,,,,,,,,30,joints.txt,640x480,\n"
        ",motion/take.1,,,,,,,,25,openpose,,\n"
    ),
}
LISTINGS = ("videos", "motion", "rows.csv")


def write_files(folder):
    for number, (name, content) in enumerate(FILES.items()):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content) if isinstance(content, str) else np.save(path, np.zeros(content))
        os.utime(path, (0, 1_700_000_000 + number))


def keys(folder, listing):
    return {source.name: identify(source).source for source in list_sources(str(folder / listing))}


@pytest.mark.parametrize("listing", LISTINGS)
def test_keys_are_those_of_corpus_format_1(tmp_path, listing):
    write_files(tmp_path)
    stored = json.loads(Path(__file__).with_name("keys-1.json").read_text())
    assert keys(tmp_path, listing) == stored[listing]
