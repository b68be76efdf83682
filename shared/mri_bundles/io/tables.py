"""CSV and JSON files: written atomically, read as people and spreadsheets save them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.files import atomic

# Text that a spreadsheet would run gains one apostrophe, as does text that looks escaped already.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def csv_text(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> str:
    """A table of `columns` (default: every key, in order of appearance). None and missing keys are empty cells."""
    rows = list(rows)
    columns = columns or list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(_escape, columns))
    writer.writerows([_escape(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def write_table(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    with atomic(path) as partial:
        partial.write_text(csv_text(rows, columns), encoding="utf-8", newline="")


def read_table(path: Path, *, key: str | None = None) -> list[dict[str, str]]:
    """Rows as trimmed text under lower_case headers, so `007` stays `007`. Blank rows are dropped.

    Commas, semicolons or tabs divide cells. With `key`, the header is the first row that names that
    column, so a title may stand above it.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        widths = {mark: sum(len(cells) for _, cells in _from_header(text, mark, key)[:1]) for mark in ",;\t"}
        lines = _from_header(text, max(widths, key=widths.__getitem__), key, strict=True)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f'{path} is not a table in UTF-8. Save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise InputError(f"{path} has a quote that is misplaced or never closed ({error}). Correct it.") from None
    if not lines:
        raise InputError(f"{path} has no header row" + (f' with a column "{key}". Add one.' if key else "."))
    header = [_column_name(cell) for cell in lines[0][1]]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f'{path} has two columns named "{repeated[0]}". Remove one.')
    rows = []
    for number, cells in lines[1:]:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {number}: more cells than columns. Quote any cell that holds a separator.")
        cells += [""] * (len(header) - len(cells))
        rows.append({name: _unescape(cell) for name, cell in zip(header, cells, strict=False) if name})
    return rows


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON: NaN and infinity become null; NumPy values and paths become plain ones."""
    with atomic(path) as partial:
        partial.write_text(json.dumps(_plain(value), indent=2) + "\n", encoding="utf-8")


def _from_header(text: str, delimiter: str, key: str | None, strict: bool = False) -> list[tuple[int, list[str]]]:
    """Line number and cells of each row that is not blank, from the header on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    lines = [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
    starts = (index for index, (_, cells) in enumerate(lines) if key is None or key in map(_column_name, cells))
    return lines[next(starts, len(lines)) :]


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lower())


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str | Path) and _FORMULA.match(str(cell)) else cell


def _unescape(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
