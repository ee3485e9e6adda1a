"""JEGAL's objective: equations 1 to 5 of the paper, and any losses that a user adds."""

from jegal.losses.coupling import coupling_loss
from jegal.losses.extra import Loss, named_losses
from jegal.losses.objective import Embedded, global_batch, jegal_loss

__all__ = ["Embedded", "Loss", "coupling_loss", "global_batch", "jegal_loss", "named_losses"]
