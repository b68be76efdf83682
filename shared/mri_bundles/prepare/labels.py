"""Lesion masks by the name of their case, and what the public data sets add to that."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.sequences import OTHER_SEQUENCE
from mri_bundles.io.formats import scan_name
from mri_bundles.io.tables import read_table
from mri_bundles.prepare import prostatex
from mri_bundles.prepare.file_scans import MASK_WORD
from mri_bundles.prepare.found import Scan, Skipped

_ENDING = re.compile(rf"(?i)([ _.-]*(?<![a-z]){MASK_WORD})+$")
_ORGAN = re.compile(r"(?i)(?<![a-z])((whole|prostate)?glands?|anatomy|anatomical)(?![a-z])")
_NOT_BY_EXPERTS = {"AI", "original"}  # PI-CAI's folders of a model's masks, and of masks that are not on the T2W grid


class Labels:
    """The `masks` under a `folder`. The `files` beside the scans may hold a data set's table of findings."""

    def __init__(self, folder: Path | None, masks: Sequence[Path], files: Sequence[Path]) -> None:
        self.named: dict[str, list[Path]] = defaultdict(list)
        self.unused: dict[Path, str] = {}  # with the reason, until a case takes it
        for path in masks if folder else []:
            if not (reason := _why_no_lesions(path.relative_to(str(folder)))):
                name = _ENDING.sub("", prostatex.FINDING.sub("", scan_name(path))) or path.parent.name
                self.named[name.casefold()].append(path)
            self.unused[path] = reason or "a label without a case in the list"
        if folder and not self.named:
            raise InputError(f"{folder} holds no lesion masks in NIfTI, MetaImage or NRRD.")
        table = find_table(prostatex.TABLE, files, folder) if folder else None
        self.findings = prostatex.read_findings(table) if table else {}
        self.used: set[Path] = set()

    def masks_of(self, scan: Scan) -> list[Path] | None:
        """The files whose union is the scan's label: none for a negative case, and None where it is unknown."""
        names = [name.casefold() for name in (scan.case, *scan.aliases)]
        masks = next((self.named[name] for name in names if name in self.named), None) or _beside(scan)
        per_finding = all(prostatex.FINDING.search(path.name) for path in masks)
        self.used.update(masks)
        if len(masks) > 1 and not per_finding:
            raise InputError(f"Both {masks[0]} and {masks[1]} could be its label. Give --labels a folder with one.")
        if per_finding and (findings := next((self.findings[name] for name in names if name in self.findings), None)):
            significant = prostatex.significant_masks(masks, findings)
            for path in set(masks) - set(significant):
                self.used.remove(path)
                self.unused[path] = f"a finding that {prostatex.TABLE} lists as not significant"
            return significant
        return masks or None

    @property
    def omits_negatives(self) -> bool:
        """Whether there is a mask per finding, so that a patient without findings has no file, and no table."""
        return not self.findings and any(prostatex.FINDING.search(path.name) for path in self.used)

    def left_over(self) -> Iterator[Skipped]:
        return (Skipped(path, reason) for path, reason in self.unused.items() if path not in self.used)


def find_table(name: str, files: Sequence[Path], labels: Path | None) -> Path | None:
    """A data set's table, among the `files` or in the download that the folder `labels` is part of."""
    above = [labels, *labels.parents][:4] if labels else []
    nearby = [folder / place / name for folder in above for place in ("", "clinical_information", "lesions")]
    return next((path for path in (*files, *nearby) if path.name == name and path.is_file()), None)


def marksheet_centres(files: Sequence[Path], labels: Path | None) -> dict[str, str]:
    """Each PI-CAI case's centre."""
    sheet = find_table("marksheet.csv", files, labels)
    rows = read_table(sheet, key="patient_id") if sheet else []
    return {f"{row['patient_id']}_{row.get('study_id')}": row.get("center", "") for row in rows}


def _why_no_lesions(place: Path) -> str:
    """Why the mask at this place under the folder of labels is not one of lesions on the T2W scan, or ""."""
    name = scan_name(place)
    ending = match[0] if (match := _ENDING.search(name)) else ""
    if _ORGAN.search(ending) or any(map(_ORGAN.search, place.parent.parts)):
        return "a mask of the gland or its zones"
    if _NOT_BY_EXPERTS.intersection(place.parent.parts):
        return 'a mask in a folder "AI" or "original", as in PI-CAI'
    if (finding := prostatex.FINDING.search(name)) and OTHER_SEQUENCE.search(finding[0]):
        return "a mask for another sequence than T2W"
    return ""


def _beside(scan: Scan) -> list[Path]:
    """Prostate158 keeps each mask beside its scan, and marks a scan without lesions with an empty one."""
    if scan_name(scan.image) != "t2":
        return []
    beside = (scan.image.with_name(f"{name}{scan.image.name[2:]}") for name in ("t2_tumor_reader1", "empty"))
    return [path for path in beside if path.exists()][:1]
