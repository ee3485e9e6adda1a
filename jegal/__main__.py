import sys

from jegal.cli import main

sys.exit(main())
