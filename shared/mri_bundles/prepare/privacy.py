"""What `prepare` prints and writes to skipped.csv names no patient, where the scans' headers show who that is."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mri_bundles.io.identity import Identity
from mri_bundles.prepare.found import Scan, Skipped


def without_patient_details(skipped: Sequence[Skipped], scans: Sequence[Scan]) -> Iterator[Skipped]:
    """Only the path of a case that was left out stays whole, since the user needs it to mend that case."""
    known = [(scan.image, scan.identity) for scan in scans] + [(row.path, row.identity) for row in skipped]
    owners = _owners([(path, identity) for path, identity in known if identity.words])
    for row in skipped:
        case = row.identity.neutral_name if row.identity.is_in(row.case) else row.case
        reason, path = row.reason, os.fspath(row.path)
        for identity in {row.identity, *(owners[part] for part in row.path.parts if part in owners)}:
            reason, path = identity.hide(reason), identity.hide(path)
        yield replace(row, path=row.path if row.case else Path(path), reason=reason, case=case)


def _owners(known: list[tuple[Path, Identity]]) -> dict[str, Identity]:
    """The patient that each telling folder name is of. Other files in such a folder have no header to say so."""
    return {part: identity for path, identity in known for part in path.parts if identity.is_in(part)}
