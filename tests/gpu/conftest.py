import pytest
import torch

from benchmarks.generated import write_language_model
from tests.gpu.trainers import FULL_SIZE


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    tiny = {"hidden_size": 48, "intermediate_size": 32, "num_hidden_layers": 1}
    return write_language_model(tmp_path_factory.mktemp("text"), **{} if FULL_SIZE else tiny)


@pytest.fixture(autouse=True)
def without_tf32():
    """By default, cuDNN rounds a float32 convolution's inputs to ten bits."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    yield
    torch.backends.cudnn.allow_tf32 = before
