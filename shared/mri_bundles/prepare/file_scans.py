"""The axial T2W scans among NIfTI, MetaImage and NRRD files, which only their names describe."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mri_bundles.io.dicom.sequences import OTHER_SEQUENCE
from mri_bundles.io.formats import scan_name
from mri_bundles.io.patients import patient_in_name
from mri_bundles.prepare.found import Scan, Skipped

MASK_WORD = r"(?:label|mask|seg|segmentation|lesion|gland|tumou?r|anatomy|roi|annotation|delineation|empty)s?"
_MASK_FILE = re.compile(rf"(?i)(?<![a-z]){MASK_WORD}(_reader\d)?$")
_MASK_FOLDER = re.compile(rf"(?i){MASK_WORD}(tr|ts)?|picai_labels|.*_delineations")
_OTHER_PLANE = re.compile(r"(?i)(?<![a-z])(sag|sagittal|cor|coronal)(?![a-z])")
_SEQUENCE = re.compile(r"(?i)[ _.-]*(?<![a-z])((ax|axial|tra)[ _-]?)?t2(?!\d)(w|[ _.-]?(tse|fse|tra|axial|ax))*")
_GENERIC = re.compile(r"(?i)|(image|img|scan|mri?|volume|nifti|data)s?|anat|t2w?")
_VISIT = re.compile(r"(?i)(study|visit|ses|session|exam|scan)[ _-]?\d+|baseline|follow.?up\d*|[\d-]{10}|(19|20)\d{6}")


def is_mask(root: Path, path: Path) -> bool:
    folders = path.parent.relative_to(root).parts
    return bool(_MASK_FILE.search(scan_name(path))) or any(map(_MASK_FOLDER.fullmatch, folders))


def file_scans(root: Path, files: Iterable[Path]) -> Iterator[Scan | Skipped]:
    for path in files:
        name = scan_name(path)
        if is_mask(root, path):
            yield Skipped(path, "a mask: --labels names the folder of lesion masks")
        elif OTHER_SEQUENCE.search(name) or _is_later_channel(path):
            yield Skipped(path, "not a T2W scan")
        elif _OTHER_PLANE.search(name):
            yield Skipped(path, "not axial")
        else:
            yield _scan(root, path)


def _scan(root: Path, path: Path) -> Scan:
    """Name a file's case: 10000_1000000_t2w is 10000_1000000, 020/t2 is 020, and p1/visit2/t2 is p1_visit2."""
    name = scan_name(path)
    before, _, after = _SEQUENCE.sub("\0", name, count=1).partition("\0")
    shared = path.parent == root or _GENERIC.fullmatch(path.parent.name)  # by many cases
    stem = before or (after.strip(" _-.") if shared and re.search(r"\d", after) else "")
    stem = stem.removesuffix("_0000") if path.parent.name in ("imagesTr", "imagesTs") else stem
    numbered = re.match(r"(?i)[1-9]\d{0,3}( |[_-]t2.+(tra|ax))", name)  # a series number, as converters write it
    if numbered and not _GENERIC.fullmatch(path.parent.name):
        stem = ""
    parts = [part for part in (*path.parent.relative_to(root).parts, stem) if not _GENERIC.fullmatch(part)]
    parts = parts or [root.name]
    owner = max((index for index, part in enumerate(parts) if not _VISIT.fullmatch(part)), default=len(parts) - 1)
    case = "_".join(parts[owner:])
    patient = patient_in_name(parts[owner])
    key = patient if patient != parts[owner] else "/".join(parts[: owner + 1])
    return Scan(path, case, study=f"{path.parent}/{case}", choice=path.name, patient_key=key, aliases=(name,))


def _is_later_channel(path: Path) -> bool:
    """nnU-Net numbers each case's channels, with T2W first."""
    return path.parent.name in ("imagesTr", "imagesTs") and bool(re.search(r"\d_000[1-9]$", scan_name(path)))
