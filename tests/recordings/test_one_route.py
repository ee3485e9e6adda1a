"""Every command computes the same vectors for the same frames of one synthetic clip."""

import json

import numpy as np
import pytest
import torch

import jegal
from jegal.evaluation.benchmarks.embedding import ClipEmbedder, ClipJob
from jegal.evaluation.benchmarks.files import ClipFiles
from jegal.evaluation.benchmarks.lists import ListedClip
from jegal.inference.model import JegalModel
from jegal.inference.visual import VisualInput
from jegal.jobs.features import ensure_image_features
from jegal.keypoints import skeleton
from jegal.media.audio import write_wav
from jegal.models.encoders.pretrained import current_revision
from jegal.recordings.synthetic import monologue, new_speaker
from jegal.settings import PreprocessSettings
from jegal.storage import Location
from jegal.tracking import tracker
from jegal.training.build import build_model, build_sync_model
from tests.pretrained import write_image_encoder, write_speech_encoder
from tests.small import ingest, tiny_settings
from tests.tracking.puppets import BLUE, RED, ColourNetworks, film, puppet_frame

# The first person leaves and returns. After a cut they are elsewhere, and then a second one is.
TRACKS = [range(71), range(100, 160), range(160, 230), range(230, 300)]
FRAMES = TRACKS[-1].stop


class Waving(ColourNetworks):
    """A puppet's wrists rise and fall as its head sways."""

    def pose(self, frame, region):
        if pose := super().pose(frame, region):
            pose.points[skeleton.WRISTS, 1] += 12 * np.sin(pose.points[0, 0])
        return pose


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """The video and the tracker's keypoints of it, each with the sound and the words beside it."""
    folder, rng = tmp_path_factory.mktemp("route"), np.random.default_rng(0)
    sway = (3 * np.sin(np.arange(FRAMES) / 4)).astype(int).tolist()
    frames = [puppet_frame() for _ in range(FRAMES)]
    places = [(BLUE, 60, 70), (BLUE, 60, 70), (BLUE, 130, 140), (RED, 200, 20)]
    for track, (colour, x, backdrop) in zip(TRACKS, places, strict=True):
        for n in track:
            frames[n] = puppet_frame((colour, x + sway[n], 30, n), backdrop=backdrop)
    video = film(folder / "talk.mp4", frames)
    words, _, audio, _ = monologue(new_speaker(rng), rng, FRAMES)
    write_wav(folder / "talk.wav", audio)
    timed = [{"word": text, "start": start, "end": end} for text, start, end in words]
    (folder / "talk.json").write_text(json.dumps({"segments": [{"words": timed}]}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracker, "Networks", Waving)
        patch.setattr(tracker, "SEGMENT_FRAMES", 100)
        patch.setattr("jegal.tracking.active_speaker._MIN_JAW_SPEED", 0)  # puppets have no jaws
        people = np.zeros((FRAMES, 2, skeleton.POINTS, 3), np.float32)
        for track in tracker.PersonTracker().track(video).tracks:
            people[track.first : track.stop, int(track.first >= 230)] = track.keypoints
        np.save(folder / "talk.npy", people)
        yield video


def new_model(folder, corpus, text_encoder, encoders):
    """Its windows are short, so that a track spans several."""
    chosen, backbone, features = [], None, None
    if encoders == "pretrained":
        chosen = [
            f"model.visual_encoder={write_image_encoder(folder / 'image')}",
            f"model.audio_encoder={write_speech_encoder(folder / 'speech')}",
        ]
    settings = tiny_settings(
        text_encoder,
        *("model.window_frames=50", "training.min_clip_seconds=1", "sync.width=16"),
        *("sync.input=rgb", *chosen),
    )
    if encoders == "gestsync":
        backbone, features = folder / "gestsync", "crops"
        build_sync_model(backbone, corpus, settings, None, {})
    if encoders == "pretrained":
        revision = current_revision(settings.model.visual_encoder)
        features = ensure_image_features(corpus, settings.model, revision)
    build_model(folder / "model", corpus, settings, None, backbone, {}, features)
    return folder / "model"


@pytest.mark.parametrize(
    ("given", "encoders"),
    [
        ("talk.npy", None),
        ("talk.mp4", None),
        pytest.param("talk.mp4", "gestsync", marks=pytest.mark.slow),
        pytest.param("talk.mp4", "pretrained", marks=pytest.mark.slow),
    ],
)
def test_all_commands_agree(clip, text_encoder, cli, tmp_path, monkeypatch, given, encoders):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    rgb = encoders is not None
    source = clip.with_name(given)
    corpus = ingest(source, "corpus", PreprocessSettings(crops="steady" if rgb else False))
    folder = new_model(tmp_path, corpus, text_encoder, encoders)
    model, exact = jegal.load(folder, "float32"), ["--precision", "float32"]
    wanted = model.embed(clip).gesture  # of the video, also where keypoints are given
    with torch.no_grad():
        wanted_for_sync = model.network.sync.encode_motion(torch.from_numpy(wanted))
    computed, embed = [], VisualInput.embed

    def recorded(self, track, frames, network):
        vectors = embed(self, track, frames, network)
        if track.person:
            computed.append((frames, vectors))
        return vectors

    monkeypatch.setattr(VisualInput, "embed", recorded)

    def check(frames_wanted, expected=wanted, tolerance=1e-5):
        covered = {frame for frames, _ in computed for frame in frames}
        assert covered >= set(frames_wanted)
        for frames, vectors in computed:
            own = np.asarray(expected[frames.start : frames.stop])
            np.testing.assert_allclose(vectors.reshape(own.shape), own, atol=tolerance)
        computed.clear()

    everything = [frame for track in TRACKS for frame in track]
    assert [range(t.first, t.first + t.frames) for t in corpus.tracks()] == TRACKS
    cli("embed", folder, "corpus", "--out", "corpus.npz", *exact)
    if encoders == "pretrained":
        # A puppet moves less than compression changes its crops, and standardising magnifies that.
        # tests/jobs/test_features.py compares stored features with those of the same pixels.
        computed.clear()
    else:
        check(everything, tolerance=0.02 if rgb else 1e-5)  # stored crops are compressed
    cli("embed", folder, source, "--out", "talk.npz", *exact)
    check(everything)
    cli("spot", folder, source, *exact)
    check(everything)
    cli("spot", folder, source, "--start", "5.3", "--end", "5.9", *exact)
    check(range(130, 150))
    cli("index", folder, source, "--out", "index", *exact)
    check(everything)
    cli("speaker", folder, source, *exact)
    check(everything, wanted_for_sync)
    cli("sync", folder, source, *exact)
    check(everything, wanted_for_sync)
    listed = ListedClip(stem="talk", video_id="talk", start=0, end=FRAMES / 25)
    ClipEmbedder([JegalModel(folder, "float32")])(ClipJob(listed, ClipFiles(Location.of(clip)), ()))
    check(everything)
    # The check can fail: neighbouring frames have other vectors.
    assert np.median(np.abs(wanted[1:60] - wanted[2:61]).max(axis=1)) > 0.04
