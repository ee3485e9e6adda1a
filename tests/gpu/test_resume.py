import pytest

from tests.gpu.trainers import DEVICE, check_resume


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("command", ["train", "pretrain"])
def test_a_resumed_run_takes_the_same_step(command, precision, text_encoder, tmp_path):
    longer = ["sync.clip_frames=50"]  # so that GestSync's epoch has three steps
    assignments = [f"training.precision={precision}", *longer]
    check_resume(f"{command} keypoints", text_encoder, DEVICE, tmp_path / "state", *assignments)
