"""`jegal pretrain`, for `ray job submit -- python workflows/pretrain.py ...`."""

import sys

from jegal.cli import main

if __name__ == "__main__":
    sys.exit(main(["pretrain", *sys.argv[1:]]))
