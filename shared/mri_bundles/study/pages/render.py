"""HTML pages from templates, which are named by their path under study/. Whatever a user named stays text."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mri_bundles.io.files import atomic
from mri_bundles.study.pages.album import Album, data_url
from mri_bundles.study.pages.pictures import png
from mri_bundles.study.pages.references import References
from mri_bundles.study.pages.tables import number
from mri_bundles.wording import counted


def listed(names: Iterable[str]) -> str:
    """As in a sentence: "A, B and C"."""
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def write_page(path: Path, template: str, **context: Any) -> None:
    loader = FileSystemLoader(Path(__file__).parents[1])
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters |= {
        "number": number,
        "signed": partial(number, style="+z.3f"),
        "p_value": partial(number, style="p"),
        "counted": counted,
        "listed": listed,
        "png": png,
        "data_url": data_url,
    }
    references = References()
    pages.globals |= {"album": Album(path.parent), "references": references, "cite": references.cite}
    with atomic(path) as partial_file:
        partial_file.write_text(pages.get_template(template).render(context), encoding="utf-8")
