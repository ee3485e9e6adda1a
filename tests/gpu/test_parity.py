"""Each preset's first step gives the losses and the gradient of a CPU in float32."""

import pytest
import torch

from jegal.models.precision import compute_dtype
from tests.gpu.trainers import (
    CASES,
    CPU,
    DEVICE,
    TOLERANCES,
    first_step,
    first_step_on_cpu,
    relative_error,
)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("case", CASES)
def test_a_step_agrees_with_the_cpu(case, precision, text_encoder, record_property):
    if precision == "bfloat16" and DEVICE != CPU and compute_dtype("auto", DEVICE) == torch.float32:
        pytest.skip("this GPU has no bfloat16")
    found = first_step(case, text_encoder, DEVICE, precision)
    of_losses, of_gradient = map(relative_error, found, first_step_on_cpu(case, text_encoder))
    record_property(f"the losses in {precision}", of_losses)
    record_property(f"the gradient in {precision}", of_gradient)
    assert of_losses < TOLERANCES[precision][0]
    # The paper's GestSync has seven layers of batch norm over a few windows, which magnify errors.
    assert of_gradient < TOLERANCES[precision][1] * (2 if case == "pretrain paper" else 1)
    assert of_gradient > 0 or precision == "float32"  # or the precision had no effect
