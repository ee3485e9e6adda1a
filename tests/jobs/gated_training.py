"""`jegal train` with a loss that holds the run at a step which a test chooses."""

import sys
import time
from pathlib import Path

import torch.distributed as dist

import jegal
from jegal.cli import main


def register_gate(folder):
    @jegal.register_loss("gate")
    class Gate:
        """Counts the steps of all attempts in the file `steps`, and waits while past `limit`."""

        def __call__(self, batch, settings):
            if dist.get_rank() == 0:
                with Path(folder, "steps").open("a") as steps:
                    steps.write(".")
                while Path(folder, "steps").stat().st_size > Path(folder, "limit").stat().st_size:
                    time.sleep(0.05)
            return batch.words.new_zeros(())


if __name__ == "__main__":
    register_gate(sys.argv[1])
    sys.exit(main(["train", *sys.argv[2:]]))
