"""Every command, in the order of the help."""

from collections.abc import Callable

from cyclopts import App, Parameter

from jegal.cli import (
    annotate,
    cluster,
    corpora,
    end_to_end,
    models,
    scoring,
    search,
    speaker,
    spot,
    sync,
    track,
    training,
    ui,
)

app = App(
    name="jegal",
    help="Train and use models of co-speech gesture.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    end_to_end.demo,
    end_to_end.run,
    corpora.preprocess,
    corpora.inspect,
    corpora.convert,
    training.pretrain,
    training.train,
    training.sweep,
    scoring.evaluate,
    scoring.fetch_benchmark,
    ui.ui,
    models.embed,
    track.track,
    annotate.annotate,
    spot.spot,
    search.index,
    search.search,
    speaker.speaker,
    sync.sync,
    models.export,
    models.import_released,
    models.fetch_models,
    cluster.submit,
    cluster.evaluate_new,
)
for _place, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_place)
