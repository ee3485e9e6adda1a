"""`jegal preprocess`, for `ray job submit -- python workflows/preprocess.py ...`."""

import sys

from jegal.cli import main

if __name__ == "__main__":
    sys.exit(main(["preprocess", *sys.argv[1:]]))
