"""A study trains what it needs once, and again only when something that decides the weights has changed."""

import json
import shutil
from dataclasses import replace

import pytest

from mri_bundles import locations
from mri_bundles.cli import main
from mri_bundles.demo import Size, demo
from mri_bundles.io.tables import read_table
from mri_bundles.study.settings import Model
from mri_bundles.study.steps.jobs import INCIDENTAL, job_of
from mri_bundles.study.train.recipe import NOT_DECIDING, PARTS, SETTINGS, recipe_of
from mri_bundles.workflow.config.files import effective_config
from runs import BRAIN, BRIEF, BUNDLES, RECON
from studies import study

NETWORK = """
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.correct = torch.nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, coils):
        return coils.norm(dim=1, keepdim=True) + 0.01 * self.correct(coils)
"""


def trainings(result):
    return [step for step in result.done if step.startswith("train")]


def test_a_users_network_is_trained_once_and_again_when_its_code_changes(phantoms, tmp_path):
    (tmp_path / "my_net.py").write_text(NETWORK)
    (tmp_path / "mine.yaml").write_text("model: mine\nnetwork_def: {_target_: my_net.Net}\n")
    arms = {"Zero-filled": {}, "mine": {"overlays": ["r4", "mine.yaml"]}}
    first = study(tmp_path, cases=str(phantoms[BRAIN]), overrides=BRIEF, arms=arms)
    assert (len(trainings(first)), first.arms["mine"]["parameters"]) == (1, 16 * 9 + 1)
    assert first.arms["mine"]["nmse"] == pytest.approx(first.arms["Zero-filled"]["nmse"], rel=0.2)

    (tmp_path / "my_net.py").write_text('"""My network."""\n# with a comment\n' + NETWORK)
    assert study(tmp_path).done == []

    (tmp_path / "my_net.py").write_text(NETWORK.replace("0.01", "0.5"))
    changed = study(tmp_path)
    assert len(trainings(changed)) == 1
    assert changed.arms["mine"]["nmse"] != first.arms["mine"]["nmse"]
    assert len(list(first.output.glob("weights/*/model.pt"))) == 2


@pytest.mark.parametrize(
    ("edit", "retrains"),
    [
        ({"patience": 7}, False),
        ({"_desc_": "a remark", "about_model": "other words"}, False),
        ({"workers": 3, "device": "cpu", "finalize": []}, False),
        ({"learning_rate": 0.1}, True),
        ({"augmentation": []}, True),
        ({"normalisation": {"_target_": "NormalizeIntensityd", "keys": "image"}}, True),
    ],
)
def test_only_an_edit_of_train_json_that_decides_the_weights_retrains(tmp_path, monkeypatch, edit, retrains):
    job = job_of("arm", RECON, Model(), 0)
    before = recipe_of(job)
    configs = shutil.copytree(locations.BUNDLES_ROOT / RECON / "configs", tmp_path / RECON / "configs")
    (configs / "train.json").write_text(json.dumps(effective_config(RECON, ["train"]) | edit))
    monkeypatch.setattr(locations, "BUNDLES_ROOT", tmp_path)
    assert (recipe_of(job) != before) == retrains


def test_any_override_of_the_users_decides_the_weights_unless_it_is_known_not_to():
    job = job_of("arm", RECON, Model(), 0)
    assert recipe_of(replace(job, own_overrides={"val_cohort#fold": 1})) != recipe_of(job)
    assert recipe_of(replace(job, own_overrides={"patience": 3, "workers": 2})) == recipe_of(job)


@pytest.mark.parametrize("bundle", BUNDLES)
def test_every_number_in_train_json_is_known_to_decide_the_weights_or_not(bundle):
    numbers = {key for key, value in effective_config(bundle, ["train"]).items() if type(value) in (int, float)}
    assert numbers - {"fold", *SETTINGS, *PARTS, *NOT_DECIDING, *INCIDENTAL} == set()


def test_the_demo_probes_trains_and_reports_and_then_has_nothing_left_to_do(tmp_path, capsys):
    size = Size(5, 2, 1, 5, overrides={"epochs": 1, "steps_per_epoch": 1}, probe={"sizes": [8], "sites": 20})
    demo(tmp_path, size)
    printed = capsys.readouterr().out
    assert printed.index("probe of") < printed.index("train ")
    assert len(list(tmp_path.glob("weights/*/*.resume.pt"))) == 2 + 5
    arms = [row["arm"] for row in read_table(tmp_path / "tables/arms.csv")]
    assert arms == ["R1", "R4 naive", "R4 U-Net", "R8 naive", "R8 U-Net"]
    assert "So few cases allow no verdict" in (tmp_path / "report.html").read_text()
    assert "Multinet" in (tmp_path / "brain_results/report.html").read_text()
    demo(tmp_path, size)
    assert "===" not in capsys.readouterr().out


def test_the_demo_leaves_a_users_study_alone(tmp_path):
    (tmp_path / "study.yaml").write_text("cases: mine.csv\n")
    with pytest.raises(SystemExit, match="not the demo's own"):
        main(["demo", "--output", str(tmp_path)])
