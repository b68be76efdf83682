"""The reader study: blinded pairs of the cases where the detector's confidence changed most and least."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from mri_bundles.io.files import atomic
from mri_bundles.io.tables import write_table
from mri_bundles.metrics.froc import case_row
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.pages.pictures import grey, sheet
from mri_bundles.study.pages.render import write_page
from mri_bundles.study.pages.scans import THREADS, read_alike
from mri_bundles.study.reader.sheets import GRADES
from mri_bundles.study.tables import Row, Tables

# Each side's black and white levels are moved at random by up to this, to hide what difference in brightness is left.
WINDOW_JITTER = 0.02


def choose_cases(tables: Tables, arm: str, count: int) -> list[Row]:
    """`count` cases with the largest change in the most confident candidate, and as many with the smallest."""
    before, after = tables.findings_by_case(REFERENCE), tables.findings_by_case(arm)
    change = {case: abs(case_row(after[case])["confidence"] - case_row(before[case])["confidence"]) for case in before}
    ranked = sorted(change, key=change.__getitem__)
    count = min(count, len(ranked) // 2)
    groups = {"consistent": ranked[:count], "inconsistent": ranked[len(ranked) - count :]}
    return [{"case": case, "change": change[case], "detector": word} for word in groups for case in groups[word]]


def write_reader_study(tables: Tables, arm: str, chosen: list[Row], seed: int) -> str:
    """Write reader/<set>/ for the reader and reader_keys/<set>.csv for the researcher, and return the set's name.

    The name and the shuffling follow from the set's content, so a sheet that was sent out always keeps its key.
    """
    digest = hashlib.sha256(repr((arm, seed, [(row["case"], row["detector"]) for row in chosen])).encode())
    for row in chosen:
        for side in (REFERENCE, arm):
            digest.update(tables.image(side, row["case"]).read_bytes())
    name = f"S{digest.hexdigest()[:5].upper()}"  # The letter keeps a spreadsheet from reading a number or date.
    folder, key_file = tables.output / "reader" / name, tables.output / "reader_keys" / f"{name}.csv"

    random = np.random.default_rng(list(digest.digest()))
    order, swapped = random.permutation(len(chosen)), random.permutation(len(chosen)) % 2
    key, files = [], []
    for number, (index, swap) in enumerate(zip(order, swapped, strict=True), 1):
        row, sides = chosen[index], (arm, REFERENCE) if swap else (REFERENCE, arm)
        key.append({"pair": f"{name}-{number:02d}"} | row | dict(zip("ab", sides, strict=True)))
        files.append([tables.image(side, row["case"]) for side in sides])
    windows = random.uniform(-WINDOW_JITTER, WINDOW_JITTER, (len(key), 2, 2)) + np.array([0, 1])
    with ThreadPoolExecutor(THREADS) as threads:
        pairs = list(threads.map(partial(_write_pair, folder), [row["pair"] for row in key], files, windows.tolist()))
    for one_side in folder.glob(f"images/{name}-*[0-9][ab].png"):  # from 0.2.0, whose file sizes told the sides apart
        one_side.unlink()
    if not key_file.exists():
        write_table(key_file, key)
    if not (folder / "sheet.csv").exists():
        write_table(folder / "sheet.csv", key, ["pair", "grade", "comment"])
    page = {"title": f"Reader study {name}", "name": name, "pairs": pairs, "grades": GRADES}
    write_page(folder / "pairs.html", "reader/templates/pairs.html", **page)
    return name


def _write_pair(folder: Path, pair: str, files: list[Path], windows: list[list[float]]) -> Row:
    """Both sides go into one picture, so that no file's size or time belongs to one side."""
    scans, source = read_alike(files, rescaled=files), f"images/{pair}.png"
    sides = [grey(image, *window) for image, window in zip(scans.images, windows, strict=True)]
    with atomic(folder / source) as unfinished:
        unfinished.write_bytes(sheet(np.concatenate(sides)))
    return {"name": pair, "source": source, "shape": sides[0].shape, "aspect": scans.aspect}
