"""The data files that a MetaImage or NRRD header names."""

import os
import re
from itertools import takewhile
from pathlib import Path

_LONGEST_HEADER = 2**20
_META_IMAGE_FIELD = re.compile(rb"(?m)^\s*ElementDataFile\s*=(.*)\n?")  # the header's last
_NRRD_FIELD = re.compile(rb"(?mi)^data ?file:(.*)\n?")
_NUMBERED = re.compile(r"(.*%\d*d\S*)\s+(-?\d+)\s+(-?\d+)(?:\s+(-?[1-9]\d*))?(?:\s+\d+)?")  # pattern first last step


def header_of(path: Path) -> bytes:
    """The text before the voxels."""
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER)
    if start.startswith(b"NRRD"):
        return re.split(rb"\n\r?\n", start, maxsplit=1)[0]
    field = _META_IMAGE_FIELD.search(start)
    return start[: field.end()] if field and not field[1].strip().startswith(b"LIST") else start


def data_files(path: Path) -> list[Path]:
    """One file, a list or a numbered run, by either format's rules. Empty where the voxels follow the header."""
    header = header_of(path)
    field = (_NRRD_FIELD if header.startswith(b"NRRD") else _META_IMAGE_FIELD).search(header)
    if not field or (value := os.fsdecode(field[1]).strip()).upper() == "LOCAL":
        return []
    if re.fullmatch(r"LIST(\s.*)?", value):
        names = map(str.strip, os.fsdecode(header[field.end() :]).splitlines())
        return [path.parent / name for name in names if name]
    if run := _NUMBERED.fullmatch(value):
        first, last, step = int(run[2]), int(run[3]), int(run[4] or 1)
        files = (path.parent / (run[1] % number) for number in range(first, last + (1 if step > 0 else -1), step))
        return list(takewhile(Path.is_file, files))  # a header may claim any count
    return [path.parent / value]
