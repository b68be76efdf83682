"""Types of command-line arguments that several commands share."""

from argparse import ArgumentTypeError
from collections.abc import Callable


def between(least: float, most: float, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise ArgumentTypeError(f"give {least} to {most}")
        return kind(text)

    return number
