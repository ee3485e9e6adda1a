"""The files that the manual's examples name."""

import json
import shutil
from itertools import cycle
from pathlib import Path

import numpy as np

import jegal
from jegal.cli import main
from jegal.media.audio import read_audio, write_wav
from jegal.media.clips import with_sound, write_clip
from jegal.media.video import read_frames
from jegal.models.skill import Skill
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.textgrid import write_textgrid
from tests.benchmark_lists import write_lists
from tests.diarisation.meetings import meeting
from tests.keypoints.bodies import at_rate, bvh, write_openpose
from tests.media.recordings import Sound, write
from tests.pretrained import write_image_encoder, write_speech_encoder
from tests.small import write_manifest

# Made up. With word times beside each recording, no example has to wait for Whisper.
WORDS = [
    (0.2 + 0.4 * place, 0.55 + 0.4 * place, word)
    for place, word in zip(range(17), cycle(["we", "had", "a", "very", "big", "idea", "then"]))
]
SPEAKERS = ("ann", "bo", "cy")


def write_inputs(shared):
    """Into the current folder."""
    video = shared / "data/talks/oliver_653.mp4"  # its jaw shows the offset, whatever the model
    write_clip(Path("talk.mp4"), with_sound(read_frames(video, 0, 175), read_audio(video)), 640)
    _write_videos(Path("talk.mp4"))
    _write_short_clips(Path("talk.mp4"))
    _write_keypoints()
    _write_models()


def _transcribe(recording, words=WORDS):
    write_textgrid(Location.of(recording.with_suffix(".TextGrid")), {"words": words})


def _write_videos(video):
    """All show the same seven seconds. The sound is moved a little, so that the files differ."""
    _transcribe(video)
    others = ["meeting", "wave", "sessions/first", "meetings/first", "more/first"]
    names = {f"talks/{name}": n for n, name in enumerate(SPEAKERS, 1)} | dict.fromkeys(others, 0)
    for name, frames in names.items():
        (path := Path(f"{name}.mp4")).parent.mkdir(exist_ok=True)
        jegal.apply_offset(video, frames, path) if frames else shutil.copyfile(video, path)
        _transcribe(path)
    rows = [{"video": f"{name}.mp4", "speaker": name, "language": "en"} for name in SPEAKERS]
    write_manifest(Path("talks/manifest.csv"), rows)
    write_manifest(Path("more.csv"), [{"video": "more/first.mp4"}])
    labels = {"strokes": WORDS[::3], "gestures": [(1, 2, "gesture"), (4, 6, "gesture")]}
    for name in ("mine.eaf", "coded/first.eaf"):
        write_elan(Location.of(name), labels)
    write_elan(Location.of("interview.eaf"), {"words@Ann": WORDS, "words@Bo": WORDS[:1]})
    assert main(["annotate", "talks", "--out", "annotate.corrected.csv"]) == 0


def _write_short_clips(video):
    frames, sound = list(read_frames(video, 0, 75)), read_audio(video)[:48_000]
    write_wav(Path("line.wav"), sound)
    _transcribe(Path("line.wav"), WORDS[:7])
    stereo = Sound([(0, np.stack([sound * 0, sound], axis=1))], 16_000, "stereo", "aac")
    write(Path("interview.mp4"), ((n / 25, frame) for n, frame in enumerate(frames)), [stereo])
    _transcribe(Path("interview.mp4"), WORDS[:7])

    lists = write_lists(Path(), [(name, 0) for name in SPEAKERS])
    for name in ("ret", "spot", "asd"):
        lists[name].rename(f"avs_{name}.csv")
    Path("clips").mkdir()
    write_clip(Path("clip.mp4"), with_sound(frames, sound))
    for name in SPEAKERS:
        shutil.copyfile("clip.mp4", f"clips/{name}_0.000000-3.000000.mp4")


def _write_keypoints():
    body, people = at_rate(30), meeting(0, 200, 2)
    Path("mocap.bvh").write_text(bvh(frames=100))
    write_openpose(Path("openpose"), body[:, None])
    np.save("pose.npy", body[:, [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]])
    np.save("people.npy", people.keypoints)
    write_wav(Path("room.wav"), people.audio)


def _write_models():
    """A folder takes the place of the Hugging Face model of the same name."""
    write_speech_encoder(Path("facebook/wav2vec2-base-960h"))
    write_image_encoder(Path("facebook/dinov2-small"))
    jegal.preprocess("talks/manifest.csv", "corpus", preset="small")
    jegal.train("corpus", preset="small")
    jegal.load("models:/jegal@champion").save("MODEL")
    # It has learned nothing, but the examples need a model that gives verdicts.
    skill = Skill(
        threshold=0.1, own=9, swapped=1, interval=(5, 9), words=99, clips=99, synthetic=False
    )
    described = json.loads(Path("MODEL/model.json").read_bytes()) | {"skill": skill.model_dump()}
    Path("MODEL/model.json").write_text(json.dumps(described))
