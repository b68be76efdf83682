"""The one error that is the user's to fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or setting that cannot be used. The message names it, gives the cause and says what to do."""


def input_error_behind(error: BaseException | None) -> InputError | None:
    """Find an `InputError` under the exceptions that MONAI wraps around it."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise an `InputError` as itself, where MONAI has wrapped it."""
    try:
        yield
    except RuntimeError as error:
        if cause := input_error_behind(error):
            raise cause from None
        raise
