"""A study from its YAML file to its tables: the right answer, fair arms, and no stale or needless work."""

import json
import os
import re
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import torch
import yaml

from mri_bundles.cli import main
from mri_bundles.io.files import locked
from mri_bundles.io.tables import read_table
from mri_bundles.io.volumes import read_volume, write_volume
from mri_bundles.study.steps.ledger import Ledger
from mri_bundles.study.steps.steps import Step, Steps
from mri_bundles.study.steps.workers import Workers
from runs import RECON
from studies import COMMAND_DETECTOR, OUR_DETECTOR, study, write_inputs, write_settings

NAMES = ["<b>x</b>", "=1+1", *(f"case{number}" for number in range(2, 7))]
ARMS = {"same": {"folder": "scans"}, "painted": {"folder": "painted"}}
NAIVE = {"R4": {"overlays": ["r4", "naive"]}}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = write_inputs(tmp_path_factory.mktemp("finished"), NAMES)
    return study(folder, report=True, detector=OUR_DETECTOR, arms=ARMS, reader={"cases": 1})


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.output.parent, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)


def test_painted_out_lesions_keep_their_ssim_and_are_lost_while_a_copy_loses_none(finished):
    same, painted = finished.arms["same"], finished.arms["painted"]
    assert (same["verdict"], same["lesions_kept"], same["lesions_lost"]) == ("non-inferior", 21, 0)
    assert (painted["verdict"], painted["lesions_lost"]) == ("inferior", 21)
    assert painted["ssim"] > 0.9 > 0.5 > painted["lesion_ssim"]
    assert {row["case"] for row in finished.table("changes") if row["status"] == "lost"} == set(NAMES)
    kept = {row["arm"]: row["contrast_kept"] for row in finished.results["contrast_kept"] if row["size"] == "all"}
    assert kept == pytest.approx({"same": 1, "painted": 0}, abs=0.03)


def test_the_report_names_no_patient_and_no_folder(finished):
    page = re.sub(r'"data:[^"]*', "", (finished.output / "report.html").read_text())
    assert not re.search(rf"P[0-6]\b|{finished.output.parent}", page)


def test_plan_needs_more_patients_for_a_smaller_margin_or_prevalence(finished, capsys):
    def patients(*options):
        main(["plan", str(finished.output), *options])
        return int(re.search(r"^same .*? (\d+) \(non-inferior\)", capsys.readouterr().out, re.M)[1])

    assert patients() == 86  # the least n for which 0.95^n is under 0.025 / 2
    assert patients("--margin", "0.1", "--arms", "1") == 36
    assert 172 < patients("--prevalence", "0.5") < 200


def test_a_finished_study_does_nothing_and_imports_no_torch_even_when_moved(copy):
    script = "import sys; from mri_bundles.cli import main; main(); assert not {'torch', 'monai'} & set(sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, "study", copy / "study.yaml"], text=True)
    assert "===" not in printed
    assert "inferior" in printed


def test_a_changed_image_is_redone_alone(copy):
    untouched = copy / "study_results/arms/painted/heatmaps/case3.nii.gz"
    made = untouched.stat().st_mtime_ns
    shutil.copy(copy / "scans/case2.nii.gz", copy / "painted")
    again = study(copy)
    assert again.done == [
        "images of painted",
        "detection on painted",
        "scores of painted",
        "tables",
        "analysis and report",
    ]
    assert (again.arms["painted"]["lesions_lost"], untouched.stat().st_mtime_ns) == (18, made)


def test_masks_of_equal_size_and_time_that_swap_names_are_noticed(tmp_path):
    write_inputs(tmp_path)
    masks = [tmp_path / "a.nii", tmp_path / "b.nii"]
    for file, share in zip(masks, (0, 1), strict=True):
        write_volume(file, share * read_volume(tmp_path / "labels/a.nii.gz").array, np.diag([1.0, 1, 3, 1]))
        os.utime(file, (1e9, 1e9))
    (tmp_path / "cases.csv").write_text("image,label,split\nscans/a.nii.gz,a.nii,test\nscans/b.nii.gz,b.nii,test\n")
    assert {row["case"] for row in study(tmp_path, detector=False, arms=ARMS).table("lesions")} == {"b"}
    for old, new in ((masks[0], tmp_path / "t"), (masks[1], masks[0]), (tmp_path / "t", masks[1])):
        old.rename(new)
    assert {row["case"] for row in study(tmp_path).table("lesions")} == {"a"}


def test_a_change_in_the_voxel_file_behind_a_header_is_noticed(tmp_path):
    write_inputs(tmp_path, ["a"])
    scan = read_volume(tmp_path / "scans/a.nii.gz")
    (tmp_path / "vendor").mkdir()
    header = "NDims = 3\nDimSize = 64 64 8\nElementSpacing = 1 1 3\nTransformMatrix = -1 0 0 0 -1 0 0 0 1\n"
    (tmp_path / "vendor/a.mhd").write_text(header + "ElementType = MET_FLOAT\nElementDataFile = voxels.bin\n")
    (tmp_path / "vendor/voxels.bin").write_bytes(scan.array.T.tobytes())
    assert study(tmp_path, detector=False, arms={"v": {"folder": "vendor"}}).arms["v"]["ssim"] == pytest.approx(1)
    (tmp_path / "vendor/voxels.bin").write_bytes(scan.array[::-1].T.tobytes())
    assert study(tmp_path).arms["v"]["ssim"] < 0.9


def test_a_step_is_redone_for_a_new_key_a_lost_file_or_an_interruption(tmp_path):
    steps, file, calls = Steps(tmp_path, Workers(1)), tmp_path / "result", []

    def step(key, *, fails=False):
        def work():
            calls.append(file.write_text(key))
            if fails:
                raise KeyboardInterrupt

        steps.here(Step("step", key, [file], work))
        return len(calls)

    assert [step("a"), step("a"), step("b")] == [1, 1, 2]
    file.unlink()
    assert step("b") == 3
    with pytest.raises(KeyboardInterrupt):
        step("c", fails=True)
    assert (step("b"), file.read_text()) == (5, "b")


def test_a_second_study_stays_out_of_a_folder_in_use(copy):
    before = (copy / "study_results/tables/arms.csv").read_bytes()
    with locked(Ledger(copy / "study_results").folder / "lock", copy), pytest.raises(SystemExit, match="Another run"):
        study(copy, detector=False, arms=NAIVE)
    assert (copy / "study_results/tables/arms.csv").read_bytes() == before


@pytest.mark.parametrize("slice_mm", [1, 1.5, 3, 5])
@pytest.mark.parametrize("detector", [OUR_DETECTOR, COMMAND_DETECTOR], ids=["ours", "command"])
def test_r1_scores_as_the_score_command_does_whatever_the_slices(tmp_path, detector, slice_mm):
    """The lesions lie 15 mm from the middle slice, beyond the 16 central slices of a thin scan."""
    slices = round(60 / slice_mm)
    write_inputs(tmp_path, slices=slices, slice_mm=slice_mm, depth=slices // 2 + round(15 / slice_mm))
    result = study(tmp_path, detector=detector, arms={"same": {"folder": "scans"}})
    folders = {"predictions": result.output / "arms/R1/heatmaps", "labels": tmp_path / "labels", "output": tmp_path}
    main(["score", *(f"--{name}={folder}" for name, folder in folders.items())])
    scored = json.loads((tmp_path / "summary.json").read_bytes())
    for key in ("pauc", "ap", "hits", "false_positives"):
        assert result.arms["R1"][key] == scored[key]
    assert scored["hits"] == 6


def test_arms_are_scored_on_one_grid_and_set_apart_by_their_acquisition(tmp_path):
    (write_inputs(tmp_path) / "r4.yaml").write_text("acceleration: 4\n")
    arms = {
        "plain": {"overlays": ["r4", "naive"]},
        "other crop": {"overlays": ["naive", "quick", "r4.yaml"], "baseline": "plain"},
        "phase": {"overlays": ["r4", "naive_phase"], "baseline": "plain"},
        "other mask": {"overlays": ["r4", "naive"], "overrides": {"mask_seed": 1}},
    }
    result = study(tmp_path, detector=False, arms=arms)
    plain, other_crop, *apart = (result.arms[name] for name in arms)
    assert (plain["ssim"], plain["group"]) == (other_crop["ssim"], other_crop["group"])
    assert len({arm["group"] for arm in (plain, *apart)}) == 3
    assert (plain["lines_kept"], plain["lines_acquired"]) == (16, 64)
    fair = {row["arm"]: row["same_acquisition"] for row in result.results["comparisons"]}
    assert fair == {"other crop": True, "phase": False}
    assert "Compare arms only under one heading" in result.printed


def test_noise_in_a_folder_called_scans_scores_as_noise(tmp_path):
    write_inputs(tmp_path / "data")
    for name in "ab":
        noise = np.random.default_rng(0).random((64, 64, 8), np.float32)
        write_volume(tmp_path / f"scans/{name}.nii.gz", noise, np.diag([1.0, 1, 3, 1]))
    assert study(tmp_path, cases="data", detector=False, arms={"n": {"folder": "scans"}}).arms["n"]["ssim"] < 0.1


def test_a_vendors_series_that_lacks_slices_is_refused(tmp_path):
    file = write_inputs(tmp_path) / "painted/b.nii.gz"
    nibabel.save(nibabel.load(file).slicer[:, :, :5], file)
    with pytest.raises(SystemExit, match=r"b\.nii\.gz lacks 3 of its scan's 8 slices"):
        study(tmp_path, detector=OUR_DETECTOR, arms=ARMS)


def test_our_detector_computes_in_true_single_precision(tmp_path, monkeypatch):
    modes, forward = set(), torch.nn.Conv3d.forward

    def noting(self, images):
        modes.add((torch.is_autocast_enabled("cpu"), torch.backends.cudnn.allow_tf32))
        return forward(self, images)

    monkeypatch.setattr(torch.nn.Conv3d, "forward", noting)
    result = study(write_inputs(tmp_path), detector=OUR_DETECTOR, arms=ARMS)
    assert modes == {(False, False)}
    assert result.printed.index("too few for any verdict") < result.printed.index("=== images of same")


def test_scans_that_the_weights_were_trained_on_are_counted_and_never_pass_as_tests(phantoms, weights, tmp_path):
    arms = {"mine": {"overlays": ["r4", "quick"], "checkpoint": str(weights[RECON])}}
    cases = read_table(phantoms[RECON] / "cases.csv")
    result = study(tmp_path, cases=str(phantoms[RECON]), split="all", detector=False, arms=arms)
    assert result.arms["mine"]["seen_cases"] == sum(row["split"] != "test" for row in cases) > 0
    rows = "".join(f"{phantoms[RECON] / row['image']},test\n" for row in cases)
    (tmp_path / "cases.csv").write_text("image,split\n" + rows)
    with pytest.raises(SystemExit, match="were trained or validated on"):
        study(tmp_path, detector=False, arms=arms)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"arms": {"few": {"folder": "few"}}}, 'The arm "few" has no image in .* for "b"'),
        ({"arms": {"R4 U-Net": {"checkpoint": "none.pt"}}}, "no weights at .*none.pt"),
        ({"arms": {"R4 U-Net": {"train": False}}}, "needs weights"),
        ({"arms": {"R4 naive": {"checkpoint": "threshold.pt"}}}, "has no weights"),
        ({"arms": {"R4 U-Net": {}}, "split": "all"}, "would score the cases that"),
        ({"arms": {"a": {"overlays": ["r5"]}}}, "r5"),
        ({"arms": {"a": {"overlays": ["naive"], "overrides": {"mask_sed": 1}}}}, 'Did you mean "mask_seed"'),
        ({"arms": {"a": {"overlays": ["r8", "quick"], "checkpoint": "r4.pt"}}}, "acceleration"),
        ({"arms": {"a": {"overlays": ["mine.yaml"]}}}, "not_installed"),
        ({"arms": {"a": {"command": ["no-such-program", "{input}", "{output}"], "acceleration": 4}}}, "not found"),
        ({"detector": {"command": ["python", "none.py", "{images}", "{heatmaps}"]}}, "none.py does not exist"),
        ({"detector": {}, "cases": "scans", "split": "all"}, "has a lesion mask"),
        ({"detector": {}}, "has 0 such patients, and none in fold 0"),
        ({"arms": {"a": {"folder": "study_results/arms/a/images"}}}, "lies where the study writes"),
    ],
)
def test_a_study_that_cannot_finish_is_refused_before_any_work(weights, tmp_path, keys, cause):
    write_inputs(tmp_path)
    shutil.copy(weights[RECON], tmp_path / "r4.pt")
    shutil.copytree(tmp_path / "scans", tmp_path / "few", ignore=shutil.ignore_patterns("b.*"))
    shutil.copytree(tmp_path / "scans", tmp_path / "study_results/arms/a/images")
    (tmp_path / "my_net.py").write_text("import not_installed\n")
    (tmp_path / "mine.yaml").write_text("model: mine\nnetwork_def: {_target_: my_net.Net}\n")
    with pytest.raises(SystemExit, match=cause):
        study(tmp_path, **{"detector": False, "arms": NAIVE} | keys)
    assert not (tmp_path / "study_results/arms/R1").exists()


def test_a_list_without_test_cases_gets_a_study_by_doing_as_the_refusal_says(tmp_path):
    (write_inputs(tmp_path) / "cases.csv").write_text("image,split\nscans/a.nii.gz,train\n")
    with pytest.raises(SystemExit) as refusal:
        study(tmp_path, paper_arms=True)
    result = study(tmp_path, **yaml.safe_load(str(refusal.value).partition("YAML file:\n")[2]))
    assert list(result.arms) == ["R1", "R4 zero-filled", "R4 consistent"]
    assert result.results["summary"]["no_verdict"] == "no detector"


@pytest.mark.parametrize("launcher", ["workers", "torchrun"])
def test_two_processes_write_the_tables_of_one(finished, copy, launcher):
    for folder in ("arms/painted", "tables"):
        shutil.rmtree(copy / "study_results" / folder)
    script = (
        "import mri_bundles.study.report.write as w; w.write_report = print; from mri_bundles.cli import main; main()"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python"]
    settings = write_settings(copy, detector=OUR_DETECTOR, arms=ARMS, processes=2)
    command = [*torchrun * (launcher == "torchrun"), sys.executable, "-c", script, "study", settings]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None
    subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
    for table in ("findings", "arms"):
        assert read_table(copy / f"study_results/tables/{table}.csv") == finished.table(table)
