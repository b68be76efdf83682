import re
from pathlib import Path

import pytest

from mri_bundles.errors import InputError
from mri_bundles.study.settings import read_study
from mri_bundles.study.steps.jobs import job_of
from runs import RECON


def read(folder, text):
    (folder / "study.yaml").write_text(f"cases: lists/cases.csv\n{text}", encoding="utf-8-sig")
    return read_study(folder / "study.yaml")


def test_one_line_declares_the_papers_study_with_paths_beside_the_file(tmp_path):
    study = read(tmp_path, "")
    assert (study.cases, study.output) == (tmp_path / "lists/cases.csv", tmp_path / "study_results")
    assert [arm.name for arm in study.arms] == ["R1", "R4 naive", "R4 U-Net", "R8 naive", "R8 U-Net"]
    assert (study.reader_arm, study.analysis.margin) == ("R4 U-Net", 0.05)


def test_an_arm_joins_with_one_line_and_only_arms_without_weights_are_trained(tmp_path):
    (tmp_path / "mine.json").write_text("{}")
    study = read(
        tmp_path,
        """
overlays: [quick.json]
overrides: {epochs: 3}
arms:
  R4 U-Net: {checkpoint: r4.pt}
  vendor: {folder: vendor}
  R6: {acceleration: 6, overlays: [mine.json], overrides: {epochs: 5}}
  consistent: {overlays: [r4, consistent]}
""",
    )
    arms = {arm.name: arm for arm in study.arms}
    jobs = {name: job_of(name, RECON, arms[name].model, 0) for name in arms.keys() - {"R1", "vendor"}}
    assert {name for name, job in jobs.items() if job.awaits_training} == {"R8 U-Net", "R6"}
    assert (jobs["R4 U-Net"].checkpoint, arms["R4 U-Net"].baseline) == (tmp_path / "r4.pt", "R4 naive")
    assert arms["vendor"].folder == tmp_path / "vendor"
    assert jobs["R6"].overlays == ("quick", str(tmp_path / "mine.json"))
    assert arms["R6"].model.overrides == {"epochs": 5, "acceleration": 6}
    assert study.detector.model.overrides == {"epochs": 3}


def test_the_examples_in_the_docs_are_studies(tmp_path):
    pages = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    examples = re.findall(r"```yaml\n(?:#.*?\n)?cases: .*?\n(.*?)```", pages, re.S)
    assert {"vendor", "BART"} < {arm.name for example in examples for arm in read(tmp_path, example).arms}


def test_numbers_are_read_as_people_write_them(tmp_path):
    study = read(tmp_path, "replicates: 1e4\noverrides: {learning_rate: 1e-4}")
    assert range(study.analysis.replicates).stop == 10_000
    assert study.detector.model.overrides == {"learning_rate": 0.0001}


def test_one_of_the_papers_arms_can_stand_alone(tmp_path):
    study = read(tmp_path, "paper_arms: false\narms: {R8 U-Net: {}}")
    assert [(arm.name, arm.baseline) for arm in study.arms] == [("R1", None), ("R8 U-Net", None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("margn: 0.1", 'no key "margn". Did you mean "margin"'),
        ("arms: {a: {foldr: x}}", 'arms > a has no key "foldr". Did you mean "folder"'),
        ("margin: 5%", "margin holds the text '5%', but must be a number"),
        ("arms:\n\ta: {folder: x}", "spaces, not tabs"),
        ("margin: 5", "between 0 and 0.5"),
        ("margin: .nan", "between 0 and 0.5"),
        ("overlays: quick", "must be a list"),
        ("margin: 0.1\nmargin: 0.2", 'line 3: "margin" is given twice'),
        ("arms: [", "line 2"),
        ("arms: {r4 unet: {checkpoint: x}}", "unless it is one of the paper's"),
        ("arms: {r1: {folder: x}}", "is taken"),
        ("arms: {a: {folder: x, acceleration: 4}}", "`acceleration` would do nothing"),
        ("arms: {a: {folder: x, baseline: R4 naiv}}", 'Did you mean "R4 naive"'),
        ("arms: {R4 U-Net: {checkpoint: x, train: true}}", "never overwritten"),
        ("detector: {checkpoint: model.pt, folds: true}", "must hold"),
        ("overrides: {output_dir: x}", "sets `output_dir` itself"),
        ("arms: {a: {command: [x, '{input}', '{output}']}}", "needs the `acceleration`"),
        ("arms: {a: {command: [x, '{input}'], acceleration: 4}}", 'must hold "{output}"'),
        ("detector: {command: python find.py}", "must be a list of arguments"),
        ("detector: {heatmaps: maps}", 'must hold "{arm}"'),
        ("detector: true", "or false"),
        ("paper_arms: false", "no arm to compare"),
        ("fp_range: [2, 1]", "must rise"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"study.yaml.*{cause}"):
        read(tmp_path, text)
