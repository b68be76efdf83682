import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
import yaml
from mri_bundles.study.ledger import Ledger
from scipy import ndimage

from mri_bundles.cli import main
from mri_bundles.demo import Size, demo
from mri_bundles.io.cases import Case, write_cases
from mri_bundles.io.tables import read_table
from mri_bundles.io.volumes import write_volume

AFFINE = np.diag([1.0, 1.0, 3.0, 1.0])
NAMES = ["<b>x</b>", "=1+1", *(f"case{number}" for number in range(2, 7))]
STEMS = ["%3Cb%3Ex%3C%2Fb%3E", *NAMES[1:]]
SETTINGS = {
    "cases": "cases.csv",
    "replicates": 1000,
    "overlays": ["quick"],
    "detector": {"checkpoint": "fold{fold}.pt", "overlays": ["threshold.json"]},
    "paper_arms": False,
    "arms": {"same": {"folder": "scans"}, "painted": {"folder": "painted"}},
}


def write_settings(folder, **changes):
    (folder / "study.yaml").write_text(yaml.safe_dump(SETTINGS | changes, sort_keys=False))
    return str(folder / "study.yaml")


def steps_done(printed):
    return re.findall(r"^=== (.*)", printed, re.M)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Seven scans with three dark lesions each, and a detector that flags whatever is that dark."""
    folder, cases = tmp_path_factory.mktemp("inputs"), []
    for number, (name, stem) in enumerate(zip(NAMES, STEMS, strict=True)):
        healthy = 2 + ndimage.gaussian_filter(np.random.default_rng(number).normal(size=(96, 96, 8)), 1.5)
        healthy[:8, :8] = 0  # air, so that the lesions do not set the intensity scale
        mask = np.zeros(healthy.shape, np.uint8)
        for x in (25, 45, 65):
            mask[x : x + 5, 40 + number : 45 + number, 3:5] = 1
        for part, array in (("scans", healthy - 0.7 * mask), ("painted", healthy), ("labels", mask)):
            write_volume(folder / part / f"{stem}.nii.gz", array.astype(np.float32), AFFINE)
        cases.append(
            Case(name, f"P{number}", *(folder / part / f"{stem}.nii.gz" for part in ("scans", "labels")), "test")
        )
    write_cases(folder / "cases.csv", cases)
    network = {"_target_": "torch.nn.Conv3d", "in_channels": 1, "out_channels": 1, "kernel_size": 1}
    (folder / "threshold.json").write_text(json.dumps({"detector": network}))
    for fold in range(5):
        weights = {"weight": torch.full((1, 1, 1, 1, 1), -2.0), "bias": torch.tensor([-12.0])}
        torch.save(weights, folder / f"fold{fold}.pt")
    return folder


@pytest.fixture(scope="module")
def finished(inputs, tmp_path_factory):
    folder = shutil.copytree(inputs, tmp_path_factory.mktemp("finished"), dirs_exist_ok=True)
    main(["study", write_settings(folder)])
    return folder


def test_painted_out_lesions_keep_their_ssim_and_are_lost_while_a_copy_loses_none(finished):
    _, same, painted = json.loads((finished / "study_results/tables/results.json").read_text())["arms"]
    assert (same["verdict"], same["lesions_kept"], same["lesions_lost"]) == ("non-inferior", 21, 0)
    assert (painted["verdict"], painted["lesions_lost"]) == ("inferior", 21)
    assert painted["ssim"] > 0.95 > 0.5 > painted["lesion_ssim"]
    lost = {row["case"] for row in read_table(finished / "study_results/tables/changes.csv") if row["status"] == "lost"}
    assert lost == set(NAMES)
    assert not re.search(
        rf"P[0-6]\b|{finished}", re.sub(r'"data:[^"]*', "", (finished / "study_results/report.html").read_text())
    )


def test_a_finished_study_does_nothing_and_imports_no_torch_even_when_moved(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)
    script = "import sys; from mri_bundles.cli import main; main(); assert not {'torch', 'monai'} & set(sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, "study", tmp_path / "study.yaml"], text=True)
    assert steps_done(printed) == []
    assert "inferior" in printed


def test_a_changed_arm_is_redone_alone(finished, tmp_path, capsys):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "scans/case2.nii.gz", tmp_path / "painted")
    main(["study", str(tmp_path / "study.yaml")])
    done = steps_done(capsys.readouterr().out)
    assert done == ["images of painted", "detection on painted", "tables", "analysis and report"]
    assert read_table(tmp_path / "study_results/tables/arms.csv")[-1]["lesions_lost"] == "18"


def test_a_step_is_redone_for_a_new_key_a_lost_file_or_an_interruption(tmp_path):
    ledger, file, calls = Ledger(tmp_path), tmp_path / "result", []

    def step(key, *, fails=False):
        def work():
            calls.append(file.write_text(key))
            if fails:
                raise KeyboardInterrupt

        ledger.step("step", key, [file], work)
        return len(calls)

    assert [step("a"), step("a"), step("b")] == [1, 1, 2]
    file.unlink()
    assert step("b") == 3
    with pytest.raises(KeyboardInterrupt):
        step("c", fails=True)
    assert (step("b"), file.read_text()) == (5, "b")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"arms": {"few": {"folder": "few"}}}, 'The arm "few" has no image in .* for "case6"'),
        ({"arms": {"R4 U-Net": {"checkpoint": "none.pt"}}}, "no weights at .*none.pt"),
        ({"arms": {"a": {"overlays": ["r5"]}}}, "r5"),
        ({"arms": {"a": {"overlays": ["naive"], "overrides": {"mask_sed": 1}}}}, 'Did you mean "mask_seed"'),
        ({"arms": {"few": {"folder": "few"}}, "detector": {}, "cases": "scans"}, "has a lesion mask"),
        ({"detector": {}}, "has 0 such patients, and none in fold 0"),
        ({"arms": {"a": {"folder": "study_results/arms/a/reconstruction"}}}, "lies where the study writes"),
    ],
)
def test_a_study_that_cannot_finish_is_refused_before_any_work(inputs, tmp_path, changes, cause):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    shutil.copytree(tmp_path / "scans", tmp_path / "few", ignore=shutil.ignore_patterns("case6*"))
    shutil.copytree(tmp_path / "scans", tmp_path / "study_results/arms/a/reconstruction")
    with pytest.raises(SystemExit, match=cause):
        main(["study", write_settings(tmp_path, **changes)])
    assert not (tmp_path / "study_results/arms/R1").exists()


@pytest.mark.parametrize("patients", [2, 4])
def test_a_few_scans_get_a_report_of_image_quality_by_doing_as_the_refusal_says(inputs, tmp_path, patients):
    rows = [f"{inputs}/scans/{stem}.nii.gz,{inputs}/labels/{stem}.nii.gz\n" for stem in STEMS[-patients:]]
    (tmp_path / "cases.csv").write_text("image,label\n" + "".join(rows))
    settings = tmp_path / "study.yaml"
    settings.write_text("cases: cases.csv\noverlays: [quick]\noverrides: {epochs: 1, steps_per_epoch: 1}\n")
    with pytest.raises(SystemExit) as refusal:
        main(["study", str(settings)])
    settings.write_text(settings.read_text() + textwrap.dedent(str(refusal.value).partition("YAML file:\n")[2]))
    main(["study", str(settings)])
    page, arm = (
        (tmp_path / "study_results/report.html").read_text(),
        read_table(tmp_path / "study_results/tables/arms.csv")[1],
    )
    assert (arm["verdict"], "pAUC" in page) == ("no verdict", False)
    assert f"<td>{float(arm['ssim']):.3f}" in page


def test_two_processes_write_the_tables_of_one(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "study_results/arms/painted")
    shutil.rmtree(tmp_path / "study_results/tables")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python"]
    script = [sys.executable, "-c", "from mri_bundles.cli import main; main()"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None
    subprocess.run([*torchrun, *script, "study", tmp_path / "study.yaml"], check=True, env=environment)
    for table in ("findings.csv", "arms.csv"):
        assert read_table(tmp_path / "study_results/tables" / table) == read_table(
            finished / "study_results/tables" / table
        )


def test_four_real_patients_get_a_report_but_no_verdict(inputs, real_data, tmp_path):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    scans = real_data / "prostate"
    main(["prepare", str(scans), f"--labels={scans / 'lesions'}", f"--output={tmp_path / 'real'}", "--choose=last"])
    main(["study", write_settings(tmp_path, cases="real", split="all", arms={"R4 naive": {}})])
    results = json.loads((tmp_path / "study_results/tables/results.json").read_text())
    assert (results["summary"]["patients"], results["arms"][1]["verdict"]) == (4, "no verdict")
    page = (tmp_path / "study_results/report.html").read_text()
    assert "So few cases allow no verdict" in page
    assert "Phantoms" not in page


def test_the_demo_trains_reports_and_infers_and_then_has_nothing_left_to_do(tmp_path, capsys):
    size = Size(training_patients=5, test_patients=2, brains=5, overrides={"epochs": 1, "steps_per_epoch": 1})
    demo(tmp_path, size)
    assert len(list(tmp_path.glob("weights/*/*.resume.pt"))) == 2 + 5 + 2
    assert [row["arm"] for row in read_table(tmp_path / "tables/arms.csv")] == [
        "R1",
        "R4 naive",
        "R4 U-Net",
        "R8 naive",
        "R8 U-Net",
    ]
    assert "So few cases allow no verdict" in (tmp_path / "report.html").read_text()
    assert "Multinet" in (tmp_path / "brain.html").read_text()
    assert len([*tmp_path.glob("inference/*/*.nii.gz"), *tmp_path.glob("inference/*/*.h5")]) == 3
    assert steps_done(capsys.readouterr().out) == ["tables", "analysis and report"]  # the workers did the rest
    finished = {record: record.stat().st_mtime_ns for record in tmp_path.glob(".steps/*.done")}
    demo(tmp_path, size)
    assert {record: record.stat().st_mtime_ns for record in tmp_path.glob(".steps/*.done")} == finished


def test_the_demo_leaves_a_users_study_alone(tmp_path):
    (tmp_path / "study.yaml").write_text("cases: mine.csv\n")
    with pytest.raises(SystemExit, match="not the demo's own"):
        main(["demo", "--output", str(tmp_path)])
