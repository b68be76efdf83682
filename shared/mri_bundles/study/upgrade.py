"""Keeping the work of a study that release 0.1 began. It chose a scan's files by name, and so hashed other ones."""

import json
from collections.abc import Sequence
from pathlib import Path

from mri_bundles.io.formats import has_suffix, is_dicom, is_raw
from mri_bundles.io.tables import write_json
from mri_bundles.study.ledger import Ledger, key_of
from mri_bundles.workflow.distributed import is_main


class EarlierHashes:
    """In such a study, scans go by their earlier hash for as long as they hold what they held at the upgrade."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.path = ledger, ledger.folder / "upgrade.json"
        hashes = ledger.folder / "hashes.json"
        hashed_at = hashes.stat().st_mtime_ns if hashes.exists() else None  # None in a study that begins now
        self.stored = json.loads(self.path.read_bytes()) if self.path.exists() else {}
        self.hashed_at, self.held = self.stored.get("hashed_at", hashed_at), dict(self.stored.get("held", {}))

    def content(self, scans: Sequence[Path], files: Sequence[Path]) -> str:
        """The hash of `scans`, which are made of `files`."""
        current = self.ledger.content(files)
        if self.hashed_at is None:
            return current
        names = [scan.name for scan in scans]
        if (key := key_of(current, names)) not in self.held:
            named = [file for scan in scans for file in _files_by_name(scan)]
            earlier = [self.ledger.content(named), *names]
            # Only its time can tell that a file which was never hashed is still the one that was used.
            unchanged = all(file.stat().st_mtime_ns <= self.hashed_at for file in set(files) - set(named))
            if not unchanged or earlier in self.held.values():
                return current
            self.held[key] = earlier
        return self.held[key][0]

    def save(self) -> None:
        if (record := {"hashed_at": self.hashed_at, "held": dict(self.held)}) != self.stored and is_main():
            write_json(self.path, record)
            self.stored = record


def _files_by_name(scan: Path) -> list[Path]:
    if scan.is_dir():
        return sorted(filter(Path.is_file, scan.rglob("*")))
    if has_suffix(scan, (".mhd", ".nhdr")):
        return sorted(file for file in scan.parent.iterdir() if file.name.startswith(f"{scan.stem}."))
    if is_dicom(scan) and not is_raw(scan):
        return sorted(file for file in scan.parent.iterdir() if file.is_file() and file.suffix == scan.suffix)
    return [scan]
