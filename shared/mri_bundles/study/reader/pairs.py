"""The reader study: blinded pairs of the cases where the detector changed its mind most and least."""

import hashlib
from pathlib import Path

import numpy as np

from mri_bundles.io.files import atomic
from mri_bundles.io.tables import write_table
from mri_bundles.metrics.froc import case_row
from mri_bundles.study.report.pages import write_page
from mri_bundles.study.report.pictures import png, windowed
from mri_bundles.study.settings import REFERENCE
from mri_bundles.study.tables import Row, Tables, image_file


def choose_cases(tables: Tables, arm: str, count: int) -> list[Row]:
    """`count` cases with the largest change in the most confident candidate, and as many with the smallest."""
    before, after = tables.findings_by_case(REFERENCE), tables.findings_by_case(arm)
    change = {case: abs(case_row(after[case])["confidence"] - case_row(before[case])["confidence"]) for case in before}
    ranked = sorted(change, key=change.__getitem__)
    count = min(count, len(ranked) // 2)
    groups = {"consistent": ranked[:count], "inconsistent": ranked[len(ranked) - count :]}
    return [{"case": case, "change": change[case], "detector": word} for word in groups for case in groups[word]]


def write_reader_study(output: Path, arm: str, chosen: list[Row], seed: int) -> str:
    """Write reader/<set>/ for the reader and reader_keys/<set>.csv for the researcher, and return the set's name.

    A set is named after its content and never written twice, so a sheet that is filled in or sent out keeps its key.
    """
    digest = hashlib.sha256(repr((arm, seed, [(row["case"], row["detector"]) for row in chosen])).encode())
    for row in chosen:
        for side in (REFERENCE, arm):
            digest.update(image_file(output, side, row["case"]).read_bytes())
    name = f"S{digest.hexdigest()[:5].upper()}"  # The letter keeps a spreadsheet from reading a number or date.
    folder, key_file = output / "reader" / name, output / "reader_keys" / f"{name}.csv"
    if key_file.exists() and (folder / "pairs.html").exists():
        return name

    random = np.random.default_rng(list(digest.digest()))
    order, swapped = random.permutation(len(chosen)), random.permutation(len(chosen)) % 2
    key, pairs = [], []
    for number, (index, swap) in enumerate(zip(order, swapped, strict=True), 1):
        pair, row = f"{name}-{number:02d}", chosen[index]
        sides = dict(zip("ab", (arm, REFERENCE) if swap else (REFERENCE, arm), strict=True))
        for letter, side in sides.items():
            volume = windowed(image_file(output, side, row["case"])).array
            with atomic(folder / "images" / f"{pair}{letter}.png") as partial:
                partial.write_bytes(png(np.vstack(list(volume.T))))  # the slices, one below the other
        key.append({"pair": pair} | row | sides)
        pairs.append({"name": pair, "shape": volume.shape})
    write_table(key_file, key)
    if not (folder / "sheet.csv").exists():
        write_table(folder / "sheet.csv", key, ["pair", "grade", "comment"])
    write_page(folder / "pairs.html", "pairs.html", title=f"Reader study {name}", pairs=pairs)
    return name
