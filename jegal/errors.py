"""The one exception that users are meant to see."""


class JegalError(ValueError):
    """A mistake that the user can correct. Its message is one line that names the cause."""


def one_line(error: Exception) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, JegalError) else f"{type(error).__name__}: {text[:300]}"
