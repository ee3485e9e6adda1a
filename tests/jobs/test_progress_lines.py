"""What the driver prints while the workers train."""

import logging
from unittest.mock import Mock

from jegal.jobs.curves import reporting_progress
from jegal.jobs.runs import RunFolder
from jegal.storage import Location
from jegal.training.history import SCORE, speed


def test_an_epoch_under_way_and_a_finished_one_show_their_speed(tmp_path, caplog):
    run, figures = RunFolder(Location.of(tmp_path)), {"loss": 2.0} | speed(30_000, 20, 1, 9000)
    caplog.set_level(logging.INFO, "jegal")
    with reporting_progress(run, Mock(logged_steps=lambda *_: set()), "id", 30):
        run.write("history", [{"epoch": 1, "seconds": 21, SCORE: 3.0} | figures])
        run.write("status", {"epoch": 2, "step": 1200, "steps": 8000} | figures)
    measured = "1,500 clips/s, 5% waiting for data, 9,000 MiB"
    assert sorted(caplog.messages) == [
        f"Epoch 1 of 30: loss 2.000, validation score 3.0 (21 s, {measured})",
        f"Epoch 2 of 30, step 1,200 of 8,000: loss 2.000 ({measured})",
    ]
