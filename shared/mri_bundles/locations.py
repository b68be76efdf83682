"""Where the bundles are: inside an installed package, or at the root of a checkout."""

from pathlib import Path

from mri_bundles.errors import InputError

BUNDLES = ("multinet_brain", "prostate_dlrecon", "prostate_dldetect")
_PACKAGE = Path(__file__).resolve().parent
BUNDLES_ROOT = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parents[1] / "bundles"


def shipped_weights(folder: Path) -> list[Path]:
    """The weights that come with the bundle in `folder`, as against those that a user trained into it."""
    return [file.resolve() for name in ("starter.pt", "pretrained*.pt") for file in folder.glob(f"models/{name}")]


def bundle_folder(bundle: str | Path) -> Path:
    """The folder of one of our bundles by name, or of a copy by path."""
    folder = BUNDLES_ROOT / bundle if bundle in BUNDLES else Path(bundle)
    if not (folder / "configs" / "inference.json").is_file():
        raise InputError(f"{bundle} is not a bundle. Give a bundle's folder, or one of {', '.join(BUNDLES)}.")
    return folder
