"""The `jegal` command. Each command imports what it needs when it runs, so help is instant."""

import logging
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from jegal.cli import (
    cluster,
    corpora,
    models,
    scoring,
    search,
    speaker,
    spot,
    sync,
    training,
    whole,
)
from jegal.errors import JegalError

app = App(
    name="jegal",
    help="Train and use models of co-speech gesture.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    whole.demo,
    whole.run,
    corpora.preprocess,
    corpora.inspect,
    training.pretrain,
    training.train,
    training.sweep,
    *scoring.COMMANDS,
    models.embed,
    *spot.COMMANDS,
    *search.COMMANDS,
    *speaker.COMMANDS,
    sync.sync,
    models.import_released,
    models.fetch_models,
    *cluster.COMMANDS,
)
for _place, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_place)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # which is another stream while Ray runs


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for a user's mistake, which is then one line."""
    log = logging.getLogger("jegal")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, print_error=False, exit_on_error=False)
    except (JegalError, CycloptsError, OSError) as error:
        print(f"jegal: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("jegal: interrupted; the same command carries on from here", file=sys.stderr)
        return 130
    return 0
