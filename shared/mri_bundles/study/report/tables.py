"""The report's tables, as they are shown and downloaded."""

from collections.abc import Callable, Mapping, Sequence
from math import isnan, nan

import pandas as pd

from mri_bundles.study.analyse import Results
from mri_bundles.study.pages.tables import Cell, Number, Table
from mri_bundles.study.report.answers import known, still_open, to_settle
from mri_bundles.study.report.arms import ShownArm
from mri_bundles.study.tables import Row

Columns = Mapping[str, Callable[[Row], Cell]]
SIGNED = "+z.3f"
INTERVALS = "In brackets: 95% intervals over patients."


def value(key: str, style: str = ".3f", tone: str = "") -> Callable[[Row], Cell]:
    """A column of numbers, with their intervals if the rows have them. Only values other than 0 get the `tone`."""

    def cell(row: Row) -> Cell:
        estimate, low, high = (row.get(name, nan) for name in (key, f"{key}_low", f"{key}_high"))
        if low == high:
            low = high = nan
        return Number(estimate, low, high, style, tone if estimate else "")

    return cell


def text(key: str) -> Callable[[Row], Cell]:
    return lambda row: row[key] if isinstance(row[key], str) else ""


QUALITY = {"SSIM": value("ssim", ".4f"), "PSNR, dB": value("psnr", ".2f"), "NMSE": value("nmse", ".4f")}


class ReportTables:
    """One method for each table. Rows follow `arms`, which start with R1."""

    def __init__(self, arms: Sequence[ShownArm], results: Results) -> None:
        self.arms, self.results, self.summary = {arm.name: arm for arm in arms}, results, results.summary
        self.everyone = [arm.scores for arm in arms]
        self.others = self.everyone[1:]
        self.change = f"Change from R1 ({100 * self.summary['level']:.4g}% interval)"

    def _table(self, name: str, caption: str, rows: Sequence[Row] | pd.DataFrame, columns: Columns) -> Table:
        """A column that has no number in any row is left out."""
        rows = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
        rows = sorted(rows, key=lambda row: list(self.arms).index(row["arm"]))
        cells = {title: [cell(row) for row in rows] for title, cell in ({"Arm": text("arm")} | dict(columns)).items()}
        cells = {title: column for title, column in cells.items() if any(str(cell).strip("–") for cell in column)}
        headings = [self.arms[row["arm"]].heading for row in rows]
        return Table(name, caption, list(cells), list(zip(*cells.values(), strict=True)), headings * any(headings))

    def verdicts(self) -> Table:
        columns = {"Verdict": text("verdict"), self.change: value("difference", SIGNED)}
        columns |= {"Lesions lost": value("lesions_lost", ".0f"), "Invented": value("false_invented", ".0f")}
        columns |= {"Patients to settle it": value("patients_needed", ",.0f")}
        caption = (
            f"Change in normalised pAUC from the fully sampled scans (R1). The margin is {self.summary['margin']:g}."
        )
        return self._table("verdicts", caption, self.others, columns)

    def advice(self) -> Table:
        columns: Columns = {
            "What is known": known,
            "What is open": lambda row: still_open(row, self.summary["margin"]),
            "Patients to settle it": to_settle,
        }
        caption = (
            f"The numbers of patients give a chance of {self.summary['power']:.0%} of that verdict, if new patients "
            f"are like these {self.summary['patients']:,}. They are rough, since the measured change is uncertain."
        )
        return self._table("advice", caption, self.others, columns)

    def detection(self) -> Table:
        columns = {"Normalised pAUC": value("pauc_normalised"), self.change: value("difference", SIGNED)}
        columns |= {"pAUC": value("pauc"), "AP": value("ap"), "Patient AUROC": value("auroc")}
        low, high = self.summary["fp_range"]
        caption = (
            "Lesion detection in each arm. The change from R1 has the verdict's interval, and the normalised pAUC "
            f"a 95% interval. The pAUC is at most {high - low:g}. AP is the average precision over lesions."
        )
        return self._table("detection", caption, self.everyone, columns)

    def changes(self) -> Table:
        columns = {
            "Lesions kept": value("lesions_kept", ".0f"),
            "Lesions lost": value("lesions_lost", ".0f", "bad"),
            "Lesions gained": value("lesions_gained", ".0f"),
            "Lesions missed": value("lesions_missed", ".0f"),
            "False candidates kept": value("false_kept", ".0f"),
            "Gone": value("false_lost", ".0f"),
            "Invented": value("false_invented", ".0f", "bad"),
        }
        caption = (
            "Kept: flagged in R1 and in the arm. Lost or gone: only in R1. Gained or invented: only in the arm. "
            "Missed: in neither. The lost lesions include faint ones that the arm no longer detects at all."
        )
        return self._table("changes", caption, self.others, columns)

    def quality(self) -> Table:
        columns = {"Parameters": value("parameters", ",.0f")} | QUALITY | {"SSIM in lesions": value("lesion_ssim")}
        caption = f"Likeness to the fully sampled scans (R1), as means over scans. {INTERVALS}"
        return self._table("quality", caption, self.others, columns)

    def by_contrast(self) -> Table:
        columns = {"Contrast": text("contrast"), "Scans": value("cases", ".0f")} | QUALITY
        return self._table("by_contrast", f"Image quality by contrast. {INTERVALS}", self.results.by_contrast, columns)

    def comparisons(self) -> Table:
        def baseline(row: Row) -> Cell:
            unfair = {True: "", False: " (another acquisition)"}.get(row["same_acquisition"], " (acquisition unknown)")
            return row["baseline"] + unfair

        columns: dict[str, Callable[[Row], Cell]] = {"Against": baseline}
        for name, key, style in (("SSIM", "ssim", "+z.4f"), ("PSNR, dB", "psnr", "+z.2f"), ("NMSE", "nmse", "+z.4f")):
            test = "wilcoxon_p" if key == "ssim" else f"{key}_wilcoxon_p"
            columns |= {f"Change in {name}": value(f"{key}_gain", style), f"p ({key.upper()})": value(test, "p")}
        caption = f"Paired differences, the arm minus the other. {INTERVALS} p is from Wilcoxon's signed-rank test."
        return self._table("comparisons", caption, self.results.comparisons, columns)

    def detection_comparisons(self) -> Table:
        columns = {"Against": text("baseline"), "Change in SSIM": value("ssim_gain", SIGNED)}
        columns |= {
            "Change in normalised pAUC": value("pauc_gain", SIGNED),
            "Permutation p": value("permutation_p", "p"),
        }
        fair = [row for row in self.results.comparisons.to_dict("records") if row["same_acquisition"] is not False]
        return self._table("looks_and_detection", f"The arm minus the other. {INTERVALS}", fair, columns)

    def contrast_kept(self) -> Table:
        kept = self.results.contrast_kept
        rows: dict[str, Row] = {arm: {"arm": arm} for arm in kept["arm"]}
        for row in kept.to_dict("records"):
            rows[row["arm"]] |= {row["size"] + end: row[f"contrast_kept{end}"] for end in ("", "_low", "_high")}
        counts = kept.groupby("size", sort=False)["lesions"].max()
        columns = {f"{size.capitalize()} (n = {count:,})": value(size, ".0%") for size, count in counts.items()}
        caption = f"The share of the lesions' contrast that each arm keeps, by lesion size. {INTERVALS}"
        return self._table("contrast_kept", caption, list(rows.values()), columns)

    def errors(self) -> Table:
        columns = {"On measured lines": value("error_measured", ".2%")}
        columns |= {"On missing lines": value("error_unmeasured", ".2%")}
        rows = [row for row in self.others if not isnan(row["error_measured"])]
        return self._table("errors", "The error's energy, as a share of the energy of R1.", rows, columns)

    def folds(self, folds: Sequence[str]) -> Table:
        pauc = self.results.detectors.set_index(["arm", "detector"])["pauc"]
        rows = [row | {fold: pauc[row["arm"], fold] for fold in folds} for row in self.everyone]
        columns = {fold.replace("fold", "Fold "): value(fold, ".2f") for fold in folds}
        columns |= {"Mean": value("fold_pauc_mean", ".2f"), "SD": value("fold_pauc_sd", ".2f")}
        columns |= {"Permutation p": value("permutation_p", "p")}
        return self._table("folds", "The pAUC of each fold's detector, and the test against R1.", rows, columns)

    def recipes(self) -> Table:
        columns: Columns = {
            "Made by": lambda row: self.arms[row["arm"]].method,
            "Lines kept of lines acquired": lambda row: self.arms[row["arm"]].lines or "unknown",
            "Scored scans that its weights were trained on": lambda row: seen(self.arms[row["arm"]].made, self.summary),
        }
        return self._table("arms", "The arms.", self.others, columns)


def seen(made: Row, summary: Row) -> str:
    """How many of the scored scans a model's weights were trained on."""
    if made["weights"] == "none":
        return "no weights"
    return "unknown" if made["seen_cases"] is None else f"{made['seen_cases']:,} of {summary['cases']:,}"
