"""What a model has shown about gestured words, and so where its verdicts can be believed."""

from pydantic import BaseModel, FiniteFloat

UNMEASURED_THRESHOLD = 3.0  # for a model without its own; chosen on synthetic speakers
MIN_CLIPS = 10  # an interval from fewer means little


class Skill(BaseModel, frozen=True):
    """Measured on held-out clips. Shares are percentages of their words."""

    threshold: FiniteFloat  # the score from which a word is gestured
    own: float  # the share that reaches it with its own video
    swapped: float  # and with another clip's video, which is the control
    interval: tuple[float, float]  # 95%, of `own` minus `swapped`
    words: int
    clips: int
    synthetic: bool  # whether all of the clips were

    @property
    def beats_control(self) -> bool:
        return self.clips >= MIN_CLIPS and self.interval[0] > 0

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"Of {self.words} held-out{' synthetic' * self.synthetic} words, {self.own:.1f}% reach "
            f"the threshold of {self.threshold:g}, against {self.swapped:.1f}% with swapped video "
            f"(95% interval of the difference: {low:.1f} to {high:.1f})."
        )
