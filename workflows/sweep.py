"""`jegal sweep`, for `ray job submit -- python workflows/sweep.py ...`."""

import sys

from jegal.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
