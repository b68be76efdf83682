"""HTML pages from the templates beside this file. Whatever a user named stays text."""

from base64 import b64encode
from math import isfinite
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mri_bundles.io.files import atomic
from mri_bundles.study.report.pictures import png
from mri_bundles.wording import counted


def _number(value: float | None, style: str = ".3f") -> str:
    return format(value, style).replace("-", "−") if value is not None and isfinite(value) else "–"


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def write_page(path: Path, template: str, **context: Any) -> None:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {
        "number": _number,
        "signed": lambda value: _number(value, "+z.3f"),
        "p_value": lambda value: "< 0.001" if value < 0.001 else _number(value),
        "counted": counted,
        "png": lambda pixels: _embedded(png(pixels), "png"),
        "svg": lambda content: _embedded(content, "svg+xml"),
    }
    with atomic(path) as partial:
        partial.write_text(pages.get_template(template).render(context), encoding="utf-8")
