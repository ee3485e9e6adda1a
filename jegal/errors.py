"""The one exception that users are meant to see."""


class JegalError(ValueError):
    """A mistake that the user can correct. Its message is one line that names the cause."""
