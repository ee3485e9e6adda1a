"""JEGAL's objective: equations 1 to 5 of the paper."""

from jegal.losses.coupling import coupling_loss
from jegal.losses.objective import Embedded, Losses, jegal_loss

__all__ = ["Embedded", "Losses", "coupling_loss", "jegal_loss"]
