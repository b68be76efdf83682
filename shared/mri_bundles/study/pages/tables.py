"""A table for people: shown on the page, and offered as CSV and LaTeX."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import isfinite, nan

from mri_bundles.io.tables import csv_text

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "{}$&#_%"}
    | {character: f"{{{character}}}" for character in "[*"}  # after a line break, LaTeX would take them for options
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": "$<$", ">": "$>$", "−": "$-$", "±": r"$\pm$", "×": r"$\times$", "–": "--"}
)


def number(value: float | None, style: str = ".3f") -> str:
    """A value in a `format` style, with a true minus sign, or a dash if there is none. Style "p" is for p-values."""
    if value is None or not isfinite(value):
        return "–"
    if style == "p":
        return "< 0.001" if value < 0.001 else number(value)
    return format(value, style).replace("-", "−")


@dataclass(frozen=True)
class Number:
    """A value, perhaps with its interval. A `tone` of "good" or "bad" colours it on the page."""

    value: float
    low: float = nan
    high: float = nan
    style: str = ".3f"
    tone: str = ""

    @property
    def estimate(self) -> str:
        return number(self.value, self.style)

    @property
    def interval(self) -> str:
        if not self.low <= self.high:
            return ""
        return f"({number(self.low, self.style)} to {number(self.high, self.style)})"

    def __str__(self) -> str:
        return f"{self.estimate} {self.interval}".strip()


Cell = str | Number


@dataclass(frozen=True)
class Table:
    """`name` names the downloads. With `groups`, one for each row, the rows are set apart under those headings."""

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    groups: Sequence[str] = ()

    def blocks(self) -> Iterator[tuple[str, list[Sequence[Cell]]]]:
        """Each heading with the rows below it."""
        headed = zip(self.groups or [""] * len(self.rows), self.rows, strict=True)
        for heading, pairs in groupby(headed, key=lambda pair: pair[0]):
            yield heading, [row for _, row in pairs]

    def csv(self) -> str:
        """Numbers are not rounded, and the ends of an interval get columns of their own."""
        records = [
            ({"Group": heading} if self.groups else {}) | dict(self._fields(row))
            for heading, rows in self.blocks()
            for row in rows
        ]
        return "\ufeff" + csv_text(records)  # without this mark, Excel does not read the file as UTF-8

    def _fields(self, row: Sequence[Cell]) -> Iterator[tuple[str, str | float | None]]:
        for index, (column, cell) in enumerate(zip(self.columns, row, strict=True)):
            if isinstance(cell, str):
                yield column, cell
                continue
            has_interval = any(getattr(other[index], "interval", "") for other in self.rows)
            fields = {column: cell.value} | (
                {f"{column} low": cell.low, f"{column} high": cell.high} if has_interval else {}
            )
            yield from ((name, value if isfinite(value) else None) for name, value in fields.items())

    def latex(self) -> str:
        width = len(self.columns)
        body = [r"\toprule", _latex_row(self.columns)]
        for heading, rows in self.blocks():
            body.append(r"\midrule")
            if heading:
                body.append(rf"\multicolumn{{{width}}}{{l}}{{\emph{{{_latex(heading)}}}}} \\")
            body += map(_latex_row, rows)
        lines = [
            r"% Needs \usepackage{booktabs,adjustbox}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(self.caption)}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _latex(cell: Cell) -> str:
    return re.sub(r"\s+", " ", str(cell)).translate(_LATEX)


def _latex_row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_latex, cells)) + r" \\"
