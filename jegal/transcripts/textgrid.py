"""Praat TextGrids."""

from jegal.backups import writing_output
from jegal.storage import Location
from jegal.transcripts.tiers import Tiers, lanes


def write_textgrid(out: Location, tiers: Tiers) -> None:
    """Write `tiers` (name → (start, end, text) in seconds), in Praat's long text form."""
    from praatio.textgrid import IntervalTier, Textgrid

    laid_out = lanes(tiers)
    end = max((lane[-1][1] for lane in laid_out.values() if lane), default=1) / 1000
    grid = Textgrid(0, end)
    for name, lane in laid_out.items():
        intervals = [(first / 1000, last / 1000, text) for first, last, text in lane]
        grid.addTier(IntervalTier(name, intervals, 0, end))
    with writing_output(out) as path:
        grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
