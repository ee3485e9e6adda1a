"""Models that 0.1 and 0.2 registered name `jegal.platform.pyfunc` as their loader in MLflow."""

import sys

from jegal.registry import pyfunc

sys.modules[f"{__name__}.pyfunc"] = pyfunc
