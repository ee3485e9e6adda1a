"""`jegal evaluate`, for `ray job submit -- python workflows/evaluate.py ...`."""

import sys

from jegal.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
