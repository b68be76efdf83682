"""Studies that release 0.2.0 made. It wrote the fixture's tables, which are cut down to five arms and one detector."""

import shutil
from pathlib import Path

import pytest

from mri_bundles.cli import main
from mri_bundles.io.tables import read_table
from mri_bundles.study.plan import DETECTOR, Plan
from mri_bundles.study.settings import read_study
from mri_bundles.study.steps.ledger import Ledger
from mri_bundles.study.train.trainings import trainings
from studies import study, write_settings

FIXTURE = Path(__file__).parent / "fixtures/study_0.2.0"
ARMS = {"R4 naive": {}, "R4 U-Net": {}, "vendor": {"folder": "v"}, "R4 consistent": {"overlays": ["r4", "consistent"]}}
# As 0.2.0 named the folders of the study that `write_paper_study` writes.
FOLDERS = {
    DETECTOR: "detector-93d971ebde58",
    'the arm "R4 U-Net"': "unet_r4-8fbbb0b1d08a",
    'the arm "R8 U-Net"': "unet_r8-6dc177c3d3c9",
    'the arm "tuned"': "consistent_r4-a8a49205d1a1",
    'the arm "R6"': "unet_r6-772f8e87f9cb",
}


def test_its_tables_reopen_with_the_same_scores_and_false_candidates_that_add_up(tmp_path, capsys):
    shutil.copytree(FIXTURE, tmp_path / "study_results")
    result = study(tmp_path, "--from-tables", report=True, arms=ARMS)
    for old in read_table(FIXTURE / "tables/arms.csv"):
        arm = result.arms[old["arm"]]
        for key in ("ssim", "pauc", "ap", "hits", "false_positives"):
            assert arm[key] == pytest.approx(float(old[key]))
        assert arm["false_kept"] + arm["false_lost"] == 3  # R1 flags one for each patient; 0.2.0 counted up to 4
    assert result.arms["R4 consistent"]["group"] != result.arms["R4 U-Net"]["group"]
    assert "R4 consistent" in (result.output / "report.html").read_text()

    (tmp_path / "sheet.csv").write_text("pair,grade,comment\nS34820-01,c,\nS34820-02,inconsistent,\n")
    main(["kappa", str(tmp_path / "sheet.csv"), "--key", str(result.output)])
    assert "Cohen's kappa 1.00" in capsys.readouterr().out


def write_paper_study(folder, **keys):
    """The scans are only hashed here, so any content will do."""
    rows = ["case,image,label,split,fold"]
    for n in range(6):
        for kind in ("scan", "mask"):
            (folder / f"{kind}{n}.nii").write_text(f"{kind} {n}")
        rows.append(f"c{n},scan{n}.nii,mask{n}.nii," + (f"train,{n}" if n < 5 else "test,"))
    (folder / "cases.csv").write_text("\n".join(rows) + "\n")
    arms = {"tuned": {"overlays": ["r4", "consistent"], "train": True}, "R6": {"acceleration": 6}}
    write_settings(folder, paper_arms=True, detector={"overrides": {"epochs": 7}}, arms=arms, **keys)
    Ledger(folder / "study_results").write("hashes.json", {})
    for name in FOLDERS.values():
        (folder / "study_results/weights" / name).mkdir(parents=True)


def weight_folders(folder):
    plan = Plan(read_study(folder / "study.yaml"))
    cases, ledger = plan.listed[:5], Ledger(plan.study.output)
    return {
        name: trainings(job, plan.study.cases, cases, ledger, labels=name == DETECTOR)[0].checkpoint.parent.name
        for name, job in plan.jobs.items()
        if job.awaits_training
    }


def test_its_weights_are_adopted_and_kept_until_the_training_scans_change(tmp_path):
    write_paper_study(tmp_path)
    assert weight_folders(tmp_path) == weight_folders(tmp_path) == FOLDERS
    (tmp_path / "mask0.nii").write_text("drawn again")
    assert [name for name, folder in weight_folders(tmp_path).items() if folder != FOLDERS[name]] == [DETECTOR]


def test_weights_that_it_trained_with_other_settings_are_not_adopted(tmp_path):
    write_paper_study(tmp_path, overrides={"learning_rate": 0.1})
    assert not set(weight_folders(tmp_path).values()) & set(FOLDERS.values())
