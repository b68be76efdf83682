"""The manual's `console` blocks run, page by page in a fresh folder, and its links and tables hold."""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import fire
import monai.bundle
import pytest
import yaml

from mri_bundles.cli import main
from mri_bundles.io.cases import write_cases
from mri_bundles.io.tables import read_table, write_table
from mri_bundles.simulate.prostate import write_prostate_cohort
from mri_bundles.workflow.config.settings import RULES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bundles/*/docs/README.md")])


def commands(page):
    blocks = re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.replace("\\\n", " ").splitlines()]


def write_users_files(page, folder):
    """What a page on the study takes for granted, with each YAML block that starts with a file's name, cut short."""
    named = re.findall(r"```(?:yaml|python)\n# (\S+)\n(.*?)```", page.read_text(), re.DOTALL)
    for file, text in named:
        (folder / file).write_text(text)
    studies = [(file, text) for file, text in named if text.startswith("cases:")]
    for file, text in studies:
        brief = {"overlays": ["quick"], "replicates": 1000, "overrides": {"epochs": 1, "steps_per_epoch": 1}}
        (folder / file).write_text(yaml.safe_dump(yaml.safe_load(text) | brief, sort_keys=False))
    if studies:
        cases = write_prostate_cohort(folder / "scans", patients=7, size=32)
        listed = [replace(case, split="train" if n < 5 else "test", fold=n) for n, case in enumerate(cases)]
        write_cases(folder / "scans/cases.csv", listed)
        for source, copy in (("images", "vendor_images"), ("labels", "masks"), ("labels", "heatmaps")):
            shutil.copytree(folder / "scans" / source, folder / copy)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name)
def test_the_commands_on_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    main(["bundles", "--output", "bundles"])
    write_users_files(page, tmp_path)
    before = set(tmp_path.rglob("*"))
    for command in commands(page):  # in this process, since importing MONAI takes longer than most of them
        if "returned.csv" in command:
            sheet = read_table(next(tmp_path.glob("*/reader/*/sheet.csv")))
            write_table(tmp_path / "returned.csv", [row | {"grade": "consistent"} for row in sheet])
        if command[0] == "mri-bundles":
            main(command[1:])
        else:
            assert command[:3] == ["python", "-m", "monai.bundle"]
            fire.Fire(getattr(monai.bundle, command[3]), command[4:])
    assert set(tmp_path.rglob("*")) > before


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_headings(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.+)", file.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text())
    assert [link for link in links if link[1] not in anchors(page.parent / link[0] if link[0] else page)] == []


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs/config-keys.md").read_text()
    assert [key for key in RULES if f"`{key}`" not in manual] == []
