"""Putting a package together, and writing it whole or not at all."""

import hashlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from mri_bundles.errors import InputError
from mri_bundles.io.files import writing
from mri_bundles.locations import bundle_folder, shipped_weights
from mri_bundles.networks.checkpoint import Record, read_weights, save_weights
from mri_bundles.pack.card import metadata_of, write_card
from mri_bundles.pack.code import code_of, copy_code
from mri_bundles.pack.configs import write_configs
from mri_bundles.pack.model import packed_model


def pack(
    bundle: str | Path,
    output: Path,
    *,
    checkpoint: str | None = None,
    overlays: Sequence[str] = (),
    data_licence: Path | None = None,
    url: str | None = None,
) -> Path:
    """Write `output`/<bundle> and its zip. Model, size and acceleration follow from the checkpoint's record."""
    source = bundle_folder(bundle).resolve()
    folder = output / source.name
    if taken := next((path for path in (folder, Path(f"{folder}.zip")) if path.exists()), None):
        raise InputError(f"{taken} exists already. Give another --output, so that nothing is overwritten.")
    if data_licence and not data_licence.is_file():
        raise InputError(f"{data_licence} is not a file. Give a text file with the training data's credit and terms.")
    model = packed_model(source, checkpoint, overlays)
    code = code_of(model)

    with writing(folder):
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output) as scratch:
            staged, metadata = Path(scratch) / source.name, metadata_of(model, code.packages)
            save_weights(staged / "models/model.pt", model.weights, model.public_record)
            write_configs(staged / "configs", model, metadata)
            write_card(staged / "docs/README.md", model, metadata)
            _write_licences(source, staged, model.record, data_licence)
            copy_code(staged, code)
            _write_hashes(staged, url)
            archive = shutil.make_archive(str(staged), "zip", scratch, source.name)
            staged.rename(folder)
            Path(archive).rename(f"{folder}.zip")
    return folder


def _write_licences(source: Path, folder: Path, record: Record, data_licence: Path | None) -> None:
    shutil.copyfile(source / "LICENSE", folder / "LICENSE")
    terms = [data_licence.read_bytes()] if data_licence else []
    public = {scan for file in shipped_weights(source) for scan in read_weights(file)[1].seen}
    if not data_licence and (not record.seen or set(record.seen) - public):
        terms.append(b"Whoever packed these weights did not state the source and terms of their training data.\n")
    if public.intersection(record.seen):
        terms.append((source / "docs/data_license.txt").read_bytes())
    (folder / "docs/data_license.txt").write_bytes(b"\n".join(terms))


def _write_hashes(folder: Path, url: str | None) -> None:
    def sha256(path: Path) -> str:
        return hashlib.sha256(path.read_bytes()).hexdigest()

    if url:
        entry = {
            "path": "models/model.pt",
            "url": url,
            "hash_val": sha256(folder / "models/model.pt"),
            "hash_type": "sha256",
        }
        (folder / "large_files.yml").write_text(yaml.safe_dump({"large_files": [entry]}, sort_keys=False))
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    (folder / "SHA256SUMS").write_text(
        "".join(f"{sha256(path)}  {path.relative_to(folder).as_posix()}\n" for path in files)
    )
