"""All that a page's viewer can open. The first pictures go into the page, and the others stay in files beside it."""

from base64 import b64encode
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mri_bundles.study.pages.pictures import Comparison, Stack

EMBEDDED_BYTES = 5_000_000  # the page then opens at once, whatever the size of the cohort


def data_url(content: bytes | str, kind: str) -> str:
    return f"data:{kind};base64,{b64encode(content.encode() if isinstance(content, str) else content).decode()}"


class Album:
    """Templates `add` comparisons in the page's order, so the pictures nearest the top are the embedded ones."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.room = folder, EMBEDDED_BYTES
        self.comparisons: list[dict[str, Any]] = []
        self.stacks: list[dict[str, Any]] = []
        self.numbers: dict[Stack, int] = {}
        self.left_in_files = 0

    def add(self, comparison: Comparison) -> int:
        """Returns the number that opens it."""
        marker = comparison.marker and {key: round(float(value), 1) for key, value in asdict(comparison.marker).items()}
        tiles = [[tile.name, tile.note, self._number(tile.stack)] for tile in comparison.tiles]
        words = {"title": comparison.title, "caption": comparison.caption}
        self.comparisons.append(words | {"tiles": tiles, "marker": marker, "field": comparison.field})
        return len(self.comparisons) - 1

    def _number(self, stack: Stack) -> int:
        if stack not in self.numbers:
            self.numbers[stack] = len(self.stacks)
            self.stacks.append({"source": self._url(stack), "shape": stack.shape, "aspect": float(stack.aspect)})
        return self.numbers[stack]

    def _url(self, stack: Stack) -> str:
        if isinstance(stack.source, Path):
            self.room -= stack.source.stat().st_size
            if self.room < 0:
                self.left_in_files += 1
                return stack.source.relative_to(self.folder).as_posix()
        return data_url(stack.read(), "image/png")
