"""Lesion masks by the name of their case, and what the public data sets add to that."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.series import OTHER_SEQUENCE
from mri_bundles.io.formats import scan_name
from mri_bundles.io.tables import read_table
from mri_bundles.prepare.file_scans import MASK_WORD
from mri_bundles.prepare.found import Scan

_FINDING = re.compile(r"(?i)-Finding\d.*")  # PROSTATEx has a mask per finding
_ENDING = re.compile(rf"(?i)([ _.-]*(?<![a-z]){MASK_WORD})+$")
# Of PI-CAI's labels, the experts' lesions on the T2W grid remain.
_NOT_EXPERT_LESIONS = re.compile(r"(?i)anatomical_delineations|(^|/)(AI|original)/|gland|anatomy")


def labels_by_name(folder: Path, files: Iterable[Path]) -> dict[str, list[Path]]:
    named = defaultdict(list)
    for path in files:
        name, place = scan_name(path), path.relative_to(folder).as_posix()
        if not (_NOT_EXPERT_LESIONS.search(place) or OTHER_SEQUENCE.search(name)):
            named[(_ENDING.sub("", _FINDING.sub("", name)) or path.parent.name).casefold()].append(path)
    return dict(named)


def masks_of(scan: Scan, labels: dict[str, list[Path]]) -> list[Path]:
    """The files whose union is the scan's label; none where that is unknown."""
    masks = next((labels[key] for name in (scan.case, *scan.aliases) if (key := name.casefold()) in labels), [])
    if len(masks) > 1 and not all(_FINDING.search(path.name) for path in masks):
        raise InputError(f"Both {masks[0]} and {masks[1]} could be its label. Give --labels a folder with one of them.")
    if masks or scan_name(scan.image) != "t2":
        return masks
    # Prostate158 keeps each mask beside its scan, and marks a scan without lesions with an empty one.
    beside = (scan.image.with_name(f"{name}{scan.image.name[2:]}") for name in ("t2_tumor_reader1", "empty"))
    return [path for path in beside if path.exists()][:1]


def marksheet_centres(files: Sequence[Path], labels: Path | None) -> dict[str, str]:
    """Each PI-CAI case's centre, from a marksheet among the files or in the download that `labels` is part of."""
    above = [labels, *labels.parents][:4] if labels else []
    nearby = [folder / place / "marksheet.csv" for folder in above for place in ("", "clinical_information")]
    sheet = next((path for path in (*files, *nearby) if path.name == "marksheet.csv" and path.is_file()), None)
    rows = read_table(sheet, key="patient_id") if sheet else []
    return {f"{row['patient_id']}_{row.get('study_id')}": row.get("center", "") for row in rows}
