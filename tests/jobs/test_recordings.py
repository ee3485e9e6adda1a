from jegal.jobs.recordings import is_light
from jegal.recordings.sources import one_source


def test_speech_beside_a_file_that_is_no_transcript_is_not_light_work(tmp_path):
    for name in ("talk.npy", "talk.wav"):
        (tmp_path / name).touch()
    (tmp_path / "talk.csv").write_text("frame,timestamp,confidence\n1,0.00,0.98\n")
    assert not is_light(one_source(tmp_path / "talk.npy"))
    (tmp_path / "talk.csv").write_text("word,start,end\nbig,0.1,0.5\n")
    assert is_light(one_source(tmp_path / "talk.npy"))
