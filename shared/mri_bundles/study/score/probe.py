"""The probe as a step of a study."""

from pathlib import Path

from mri_bundles.io.cases import Case
from mri_bundles.study.probe.measure import measure_arm
from mri_bundles.study.probe.settings import Probe
from mri_bundles.study.reconstruct.maker import Maker
from mri_bundles.study.tables import save_frame


def probe_arm(probe: Probe, cases: list[Case], maker: Maker | None, sites: Path, seed: int) -> None:
    save_frame(sites, measure_arm(probe, cases, maker, sites.parent, seed=seed))
