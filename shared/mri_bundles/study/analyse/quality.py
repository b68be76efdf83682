"""How the images look, and how much of each real lesion's contrast they keep."""

from math import inf

import numpy as np
import pandas as pd

from mri_bundles.metrics.statistics import Resampled, mean_bounds, wilcoxon_p
from mri_bundles.study.analyse.cohort import Cohort, with_bounds
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.tables import COPY_NMSE, QUALITY, Row, Tables

MEASURES = ("ssim", "psnr", "nmse")
SIZES_MM = {"all": (0, inf), "under 5 mm": (0, 5), "5 to 10 mm": (5, 10), "over 10 mm": (10, inf)}


def _mean(name: str, mean: Resampled, least: float = -inf, most: float = inf) -> Row:
    low, high = np.clip(mean_bounds(mean), least, most)
    return with_bounds(name, mean.estimate, (low, high))


class Quality:
    """One arm's image quality, from its `rows` of the table."""

    def __init__(self, rows: pd.DataFrame, cohort: Cohort) -> None:
        self.cohort = cohort
        self.cases = rows.set_index("case")[list(QUALITY)].astype(float).replace(inf, np.nan)  # a copy has no PSNR
        copies = rows["copy_of_r1"].astype(float).fillna((rows["nmse"] < COPY_NMSE).astype(float))  # format 1 has none
        self.is_copy = bool(len(rows) and copies.all())

    def means(self) -> Row:
        ssim, psnr, nmse = (self.cohort.mean(self.cases[name]) for name in MEASURES)
        return _mean("ssim", ssim, most=1) | _mean("psnr", psnr) | _mean("nmse", nmse, least=0)

    def describe(self) -> Row:
        others = self.cases.drop(columns=list(MEASURES)).mean().to_dict()
        return self.means() | {"ssim_sd": self.cases["ssim"].std()} | others

    def against(self, baseline: "Quality") -> Row:
        """The paired gains, and Wilcoxon's test with each patient's scans averaged."""
        row: Row = {}
        for name in MEASURES:
            gain = self.cases[name] - baseline.cases[name]
            row |= _mean(f"{name}_gain", self.cohort.mean(gain))
            row["wilcoxon_p" if name == "ssim" else f"{name}_wilcoxon_p"] = wilcoxon_p(self.cohort.patient_means(gain))
        return row


def by_contrast(tables: Tables, cohort: Cohort) -> pd.DataFrame:
    """Image quality for each kind of scan, such as FLAIR, where the scans name one."""
    rows = tables.quality.merge(tables.cases.query("contrast != ''"), on="case").sort_values("contrast", kind="stable")
    return pd.DataFrame(
        {"arm": arm, "contrast": contrast, "cases": len(part)} | Quality(part, cohort).means()
        for (contrast, arm), part in rows[rows["arm"] != REFERENCE].groupby(["contrast", "arm"], sort=False)
    )


def contrast_kept(tables: Tables, cohort: Cohort) -> pd.DataFrame:
    """The lesions' summed contrast in an arm over that in R1, so that a barely visible lesion cannot sway the share."""
    reference = tables.lesions[tables.lesions["arm"] == REFERENCE][["case", "lesion", "contrast"]]
    lesions = tables.lesions.merge(reference, on=["case", "lesion"], suffixes=("", "_r1"))
    lesions = lesions.dropna(subset=["contrast", "contrast_r1"]).set_index("case")
    rows = []
    for arm in tables.arms[1:]:
        for size, (least, most) in SIZES_MM.items():
            part = lesions[(lesions["arm"] == arm) & lesions["size_mm"].between(least, most, inclusive="left")]
            if len(part):
                kept = cohort.totals(part["contrast"] * np.sign(part["contrast_r1"]))
                share = cohort.bootstrap.mean(kept, cohort.totals(part["contrast_r1"].abs()))
                scope = {"lesions": len(part), "patients": len({cohort.owner[case] for case in part.index})}
                rows.append({"arm": arm, "size": size} | scope | _mean("contrast_kept", share))
    return pd.DataFrame(rows)
