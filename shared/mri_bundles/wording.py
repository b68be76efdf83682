"""Small pieces of the sentences that messages and reports share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    return ", ".join(f'"{name}"' for name in names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def instead(name: str, known: Iterable[str]) -> str:
    """What to write in place of an unknown name: the nearest known one, or else all of them."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Use one of {some(names, len(names))}."
