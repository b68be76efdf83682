"""Finding the weights that releases up to 0.2.0 trained.

They named a training's folder after the whole text of its configs. configs_0.2.0.json keeps that text, so that the
name can still be worked out.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from mri_bundles.io.cases import Case
from mri_bundles.study.steps.jobs import Job
from mri_bundles.study.steps.ledger import Ledger, key_of
from mri_bundles.study.train.recipe import SETTINGS, cases_key
from mri_bundles.workflow.config.files import effective_config, read_config

_INCIDENTAL = {"_desc_", "cache_dir", "device", "distributed", "workers"}
_STARTER_HASH = "6cf446a07486"  # of the prostate weights that 0.2.0 shipped


def earlier_keys(job: Job, cases: Sequence[Case], ledger: Ledger, *, labels: bool) -> Iterator[str]:
    """The keys that an earlier release may have given this training."""
    frozen = read_config(Path(__file__).with_name("configs_0.2.0.json")).get(job.bundle, {})
    base, *overlays = job.configs("train")
    known = all(name in frozen or Path(name).is_absolute() for name in (base, *overlays))
    if not (known and (ledger.folder / "hashes.json").exists()):
        return
    data = cases_key(cases, partial(_content, ledger), labels=labels)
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


def _content(ledger: Ledger, scans: Sequence[Path], files: Sequence[Path]) -> str:
    """The hash that 0.2.0 gave the `scans`. In a study that 0.1 began, it noted other hashes for some of them."""
    current = ledger.content(files)
    noted = ledger.read("upgrade.json").get("held", {})
    return noted.get(key_of(current, [scan.name for scan in scans]), [current])[0]
