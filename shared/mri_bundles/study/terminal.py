"""A study's answer, as it is printed."""

import pandas as pd

from mri_bundles.study.analyse import Results
from mri_bundles.study.tables import Row, Tables, records
from mri_bundles.wording import counted

_QUALITY = {"prostate": {"SSIM": ("ssim", ".3f")}}
_QUALITY["brain"] = {
    "parameters": ("parameters", ",.0f"),
    **_QUALITY["prostate"],
    "PSNR": ("psnr", ".2f"),
    "NMSE": ("nmse", ".4f"),
}
_DETECTION = {"pAUC": ("pauc_normalised", ".3f"), "change": ("difference", "+z.3f"), "verdict": ("verdict", "")}


def terminal_text(tables: Tables, results: Results) -> str:
    parts = []
    if not results.probe.empty:
        from mri_bundles.study.probe.report import answer

        parts.append(answer.terminal_text(tables, results))
    parts += [] if tables.quality.empty else ["\n".join([*_table(results), _scope(results.summary)])]
    return "\n\n".join(parts)


def _table(results: Results) -> list[str]:
    """Arms that met different acquisitions stand under different headings."""
    arms, columns = results.arms, dict(_QUALITY[results.summary["organ"]])
    if not results.contrast_kept.empty:
        arms = arms.merge(results.contrast_kept.query("size == 'all'")[["arm", "contrast_kept"]], how="left", on="arm")
        columns["contrast kept"] = ("contrast_kept", ".2f")
    if results.summary["no_verdict"] != "no detector":
        columns |= _DETECTION
    cells = pd.DataFrame(
        {name: "" if row[key] is None else format(row[key], style) for name, (key, style) in columns.items()}
        for row in records(arms)
    )
    cells.index = arms["arm"].to_list()
    heading, *rows = (line.rstrip() for line in cells.to_string().splitlines())
    lines, groups = [heading], arms.groupby("group", sort=False).indices
    for group, indices in groups.items():
        lines += [f"[{group}]"] * (len(groups) > 2 and bool(group)) + [rows[index] for index in indices]
    return lines + ["Compare arms only under one heading: the others met another acquisition."] * (len(groups) > 2)


def _scope(summary: Row) -> str:
    patients = counted(summary["patients"], "patient")
    scope = f"Normalised pAUC, margin {summary['margin']}; {counted(summary['lesions'], 'lesion')} in {patients}"
    return {
        None: f"{scope}.",
        "few lesions": f"{scope}: so few cases allow no verdict.",
        "blind detector": f"{scope}: the detector finds too little on R1 for a verdict.",
        "no detector": f"Image quality of {patients}: without a detector there is no verdict.",
    }[summary["no_verdict"]]
