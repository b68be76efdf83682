"""What `probe:` may hold in study.yaml."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

SIZES_MM, SIZE_MM, CONTRAST, SITES = (3, 5, 8, 12), 5, 0.3, 100

_SIZE = {"type": "number", "description": "a diameter from 1 to 30 mm", "minimum": 1, "maximum": 30}
_PIXEL = {
    "type": "number",
    "description": "a size from 0.05 to 10 mm, or two of them: [readout, phase]",
    "minimum": 0.05,
    "maximum": 10,
}
SCHEMA = {
    "type": ["object", "boolean"],
    "description": "true, false, or a mapping such as {size: 5, contrast: -0.3}",
    "additionalProperties": False,
    "properties": {
        "sizes": {"type": "array", "description": "a list such as [3, 5, 8, 12]", "items": _SIZE, "minItems": 1},
        "size": _SIZE,
        "contrast": {
            "type": "number",
            "description": "a fraction from 0.02 to 1, with a minus for a dark lesion: -0.3 is 30% darker",
            "minimum": -1,
            "maximum": 1,
            "not": {"exclusiveMinimum": -0.02, "exclusiveMaximum": 0.02},
        },
        "sites": {"type": "integer", "description": "a whole number from 20 to 5000", "minimum": 20, "maximum": 5000},
        "regions": {"type": "string", "description": "the path of a folder of masks", "minLength": 1},
        "pixel_mm": _PIXEL | {"type": ["number", "array"], "items": _PIXEL, "minItems": 1, "maxItems": 2},
        "only": {"type": "boolean", "description": "true or false"},
    },
}


@dataclass(frozen=True)
class Probe:
    """`size` and `contrast` describe the lesion that matters. `sites` counts discs of one size, in all scans together.

    `pixel_mm` is for raw files that do not record it. With `only`, the study runs nothing but the probe.
    """

    sizes: tuple[float, ...] = SIZES_MM
    size: float = SIZE_MM
    contrast: float | None = None
    sites: int = SITES
    regions: Path | None = None
    pixel_mm: tuple[float, float] | None = None
    only: bool = False

    def contrast_in(self, organ: str) -> float:
        """Unless the user says otherwise, lesions are dark in the prostate and bright in the brain."""
        return self.contrast or (CONTRAST if organ == "brain" else -CONTRAST)


def read_probe(value: bool | dict[str, Any], home: Path) -> Probe | None:
    """The settings of a `probe:` that fits the schema. A folder is relative to `home`."""
    if isinstance(value, bool):
        return Probe() if value else None
    keys = dict(value)
    sizes = keys.get("sizes", SIZES_MM)
    keys.setdefault("size", min(sizes, key=lambda size: abs(size - SIZE_MM)))
    keys["sizes"] = tuple(sorted({*sizes, keys["size"]}))
    if "regions" in keys:
        keys["regions"] = (home / Path(keys["regions"].replace("\\", "/")).expanduser()).resolve()
    if "pixel_mm" in keys:
        sides = keys["pixel_mm"] if isinstance(keys["pixel_mm"], list) else [keys["pixel_mm"]]
        keys["pixel_mm"] = sides[0], sides[-1]
    return Probe(**keys)
