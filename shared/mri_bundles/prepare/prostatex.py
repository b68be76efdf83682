"""PROSTATEx has a mask for each finding, and a table that says which findings are significant cancer."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.tables import read_table

TABLE = "PROSTATEx_Classes.csv"
FINDING = re.compile(r"(?i)[-_]Finding(\d+).*")
_SIGNIFICANT = {"true": True, "1": True, "false": False, "0": False}

Findings = dict[str, dict[int, bool]]  # by patient in lower case, and by the finding's number


def read_findings(path: Path) -> Findings:
    findings: Findings = defaultdict(dict)
    for row in read_table(path, key="clinically_significant"):
        number, significant = FINDING.search(row.get("id", "")), _SIGNIFICANT.get(row["clinically_significant"].lower())
        if number is None or significant is None:
            raise InputError(f'{path} has a row that is not like "ProstateX-0000_Finding1,True". Download it again.')
        findings[row["id"][: number.start()].casefold()][int(number[1])] = significant
    return dict(findings)


def significant_masks(masks: Sequence[Path], findings: dict[int, bool]) -> list[Path]:
    """The masks of a patient's significant findings. A patient without any is negative."""
    numbers = {path: int(match[1]) for path in masks if (match := FINDING.search(path.name))}
    if missing := [
        number for number, significant in findings.items() if significant and number not in numbers.values()
    ]:
        raise InputError(f"{TABLE} lists its finding {missing[0]} as significant, but that has no mask. Add the mask.")
    return [path for path, number in numbers.items() if findings.get(number, True)]
