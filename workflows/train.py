"""`jegal train`, for `ray job submit -- python workflows/train.py ...`."""

import sys

from jegal.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
