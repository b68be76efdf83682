"""Finding the weights that releases up to 0.2.0 trained.

They named a training's folder after the whole text of its configs. configs_0.2.0.json keeps that text, so that the
name can still be worked out.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from mri_bundles.io.cases import Case
from mri_bundles.io.formats import has_suffix, is_dicom, is_raw
from mri_bundles.io.tables import write_json
from mri_bundles.study.steps.jobs import Job
from mri_bundles.study.steps.ledger import Ledger, key_of
from mri_bundles.study.train.recipe import SETTINGS, cases_key
from mri_bundles.workflow.configs import effective_config, read_config

_INCIDENTAL = {"_desc_", "cache_dir", "device", "distributed", "workers"}
_STARTER_HASH = "6cf446a07486"  # of the prostate weights that 0.2.0 shipped


def earlier_keys(job: Job, cases: Sequence[Case], ledger: Ledger, *, labels: bool) -> Iterator[str]:
    """The keys that an earlier release may have given this training."""
    frozen = read_config(Path(__file__).with_name("configs_0.2.0.json")).get(job.bundle, {})
    base, *overlays = job.configs("train")
    known = all(name in frozen or Path(name).is_absolute() for name in (base, *overlays))
    if not (known and (ledger.folder / "hashes.json").exists()):
        return
    hashes = EarlierHashes(ledger)
    data = cases_key(cases, hashes.content, labels=labels)
    hashes.save()
    # A plain setting that the user has edited in train.json counts as it stands, but for the patience.
    edited = {
        key: value
        for key, value in effective_config(job.bundle, [base]).items()
        if key in frozen[base] and key in SETTINGS
    }
    for patience in dict.fromkeys([frozen[base]["patience"], effective_config(job.bundle, [base])["patience"]]):
        config = frozen[base] | edited | {"patience": patience}
        for name in overlays:
            config |= frozen[name] if name in frozen else read_config(Path(name))
        config |= job.own_overrides | {"seed": job.seed}
        starter = config["starter"]
        ours = starter and starter.startswith("$")
        start = _STARTER_HASH if ours else ledger.content([Path(starter)] if starter else [])
        yield key_of({key: value for key, value in config.items() if key not in _INCIDENTAL}, data, start)


class EarlierHashes:
    """Release 0.1 chose a scan's files by name. Scans keep that hash while they hold what they held at the upgrade."""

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
        if (record := {"hashed_at": self.hashed_at, "held": dict(self.held)}) != self.stored:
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
