"""Other people's reconstructions and detectors in a study, on prostates and on brains."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mri_bundles.cli import main
from mri_bundles.io.volumes import write_volume
from mri_bundles.simulate.brain import head_phantom
from runs import BRAIN, run
from studies import COMMAND_DETECTOR, FIND, study, write_inputs

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
PAINTED = {"painted": {"folder": "painted"}}
ZERO_FILL = """
import sys
from pathlib import Path
import h5py, numpy as np

for path in sorted(Path(sys.argv[1]).iterdir()):
    with h5py.File(path) as file:
        kspace, mask = file["kspace"][()], file["mask"][()]
    assert not kspace[..., ~mask].any()
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, (-2, -1)), norm="ortho"), (-2, -1))
    np.save(Path(sys.argv[2], path.stem + ".npy"), np.linalg.norm(coils, axis=1))
"""


def command(script, acceleration=4):
    return {"command": ["python", str(script), "{input}", "{output}"], "acceleration": acceleration}


@pytest.fixture(scope="module")
def brains(tmp_path_factory):
    """K-space of two heads with a small and a large bright lesion each, and their masks."""
    folder = tmp_path_factory.mktemp("brains")
    for number, name in enumerate(("a_FLAIR", "b_T2")):
        image = head_phantom(64, 2, np.random.default_rng(number), "AXFLAIR").numpy().T
        mask = np.zeros(image.shape, np.uint8)
        mask[20:22, 24:26], mask[40:46, 34:40] = 1, 1
        write_volume(folder / f"images/{name}.nii.gz", image + mask, np.diag([2.0, 2, 5, 1]))
        write_volume(folder / f"masks/{name}.nii.gz", mask, np.diag([2.0, 2, 5, 1]))
    folders = [f"--images={folder / 'images'}", f"--labels={folder / 'masks'}", f"--output={folder / 'raw'}"]
    main(["simulate", "brain", *folders, "--size=64", "--coils=4"])
    return {"cases": str(folder / "raw"), "split": "all"}


def test_simulate_says_when_its_size_or_slices_lose_lesions(tmp_path, capsys):
    mask = np.zeros((64, 64, 3), np.uint8)
    mask[20, 20, 0] = mask[40, 40, 1] = 1
    for part, array in (("images", np.random.default_rng(0).random(mask.shape, np.float32)), ("masks", mask)):
        write_volume(tmp_path / part / "a.nii.gz", array, np.diag([2.0, 2, 5, 1]))
    folders = [f"--images={tmp_path / 'images'}", f"--labels={tmp_path / 'masks'}", f"--output={tmp_path / 'raw'}"]
    main(["simulate", "brain", *folders, "--size=64", "--coils=2", "--slices=1"])
    assert "a had 2 lesions, and now has 1" in capsys.readouterr().out


def test_a_command_meets_the_kspace_of_our_own_arms_in_the_prostate(tmp_path):
    (write_inputs(tmp_path) / "zero.py").write_text(ZERO_FILL)
    result = study(
        tmp_path, detector=False, arms={"ours": {"overlays": ["r4", "naive_phase"]}, "z": command("zero.py")}
    )
    assert result.arms["z"]["ssim"] == pytest.approx(result.arms["ours"]["ssim"], abs=1e-5)
    assert result.arms["z"]["group"] == result.arms["ours"]["group"]


def test_a_brain_study_takes_commands_and_masks_and_reports_by_contrast_and_lesion_size(brains, tmp_path):
    (tmp_path / "zero.py").write_text(ZERO_FILL)
    arms = {"ours": {"overlays": ["naive"]}, "z": command("zero.py")}
    detector = {"command": ["python", str(EXAMPLES / "find_spots.py"), "{images}", "{heatmaps}"]}
    result = study(tmp_path, **brains, arms=arms, detector=detector, scoring={"candidates": {"min_voxels": 2}})
    assert result.arms["z"]["nmse"] == pytest.approx(result.arms["ours"]["nmse"], rel=1e-4)
    assert (result.results["summary"]["lesions"], result.arms["R1"]["hits"]) == (4, 4)
    assert {row["contrast"] for row in result.results["by_contrast"]} == {"AXFLAIR", "AXT2"}
    kept = {row["size"]: row["contrast_kept"] for row in result.results["contrast_kept"] if row["arm"] == "ours"}
    assert 0.1 < kept["under 5 mm"] < kept["over 10 mm"] < 0.9


def test_a_brain_is_scored_as_its_bundle_scores_it(phantoms, tmp_path):
    evaluated = run(BRAIN, "train evaluate naive", phantoms[BRAIN], tmp_path / "bundle")
    arm = study(tmp_path, cases=str(phantoms[BRAIN]), arms={"Zero-filled": {}}).arms["Zero-filled"]
    for key in ("ssim", "psnr", "nmse"):
        assert arm[key] == pytest.approx(evaluated[key], rel=1e-4)


@pytest.mark.skipif(not shutil.which("bart"), reason="install bart")
def test_the_bart_example_beats_zero_filling(brains, tmp_path):
    arms = {"zero": {"overlays": ["naive"], "acceleration": 2}, "BART": command(EXAMPLES / "bart_espirit.py", 2)}
    result = study(tmp_path, **brains, arms=arms)
    assert result.arms["BART"]["nmse"] < 0.7 * result.arms["zero"]["nmse"]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [("1000 * np.linalg.norm(coils, axis=1)", "other units"), ("np.linalg.norm(coils, axis=1)[1:]", "every slice")],
)
def test_a_commands_image_in_other_units_or_cut_short_is_refused(tmp_path, saved, cause):
    (write_inputs(tmp_path) / "bad.py").write_text(ZERO_FILL.replace("np.linalg.norm(coils, axis=1)", saved))
    with pytest.raises(SystemExit, match=cause):
        study(tmp_path, detector=False, arms={"z": command("bad.py")})


@pytest.mark.parametrize(("trouble", "cause"), [("sys.exit(3)", "status 3"), ("continue", 'no result for "c"')])
def test_a_command_that_fails_or_skips_is_reported_and_a_rerun_continues(tmp_path, trouble, cause):
    check = f'    print("reading", file.name)\n    if file.name[0] == "c" and Path("broken").exists(): {trouble}\n'
    (write_inputs(tmp_path, "abc") / "find.py").write_text(FIND.replace("    scan =", check + "    scan ="))
    (tmp_path / "broken").touch()
    with pytest.raises(SystemExit, match=rf"(?s)detection on R1: .*{cause}.*reading c\.nii\.gz$"):
        study(tmp_path, detector=COMMAND_DETECTOR, arms=PAINTED)
    first = tmp_path / "study_results/arms/R1/heatmaps/a.nii.gz"
    made = first.stat().st_mtime_ns
    (tmp_path / "broken").unlink()
    assert (study(tmp_path).arms["R1"]["hits"], first.stat().st_mtime_ns) == (9, made)


def test_a_change_in_a_module_that_a_command_imports_is_noticed(tmp_path):
    (write_inputs(tmp_path) / "find.py").write_text("from limits import DARK" + FIND.replace("170", "DARK"))
    (tmp_path / "limits.py").write_text("DARK = 170\n")
    assert study(tmp_path, detector=COMMAND_DETECTOR, arms=PAINTED).arms["R1"]["hits"] == 6
    (tmp_path / "limits.py").write_text("DARK = 50\n")
    assert study(tmp_path).arms["R1"]["hits"] == 0


def test_folders_of_heatmaps_are_asked_for_once_the_images_exist_and_must_follow_them(tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)The images are ready.*arms/painted/images → .*maps/painted"):
        study(write_inputs(tmp_path), detector={"heatmaps": "maps/{arm}"}, arms=PAINTED)
    for arm in ("R1", "painted"):
        (maps := tmp_path / "maps" / arm).mkdir(parents=True)
        subprocess.check_call(
            [sys.executable, tmp_path / "find.py", tmp_path / f"study_results/arms/{arm}/images", maps]
        )
    assert study(tmp_path).arms["painted"]["lesions_lost"] == 6
    shutil.copy(tmp_path / "scans/a.nii.gz", tmp_path / "painted")
    with pytest.raises(SystemExit, match="their heatmaps have not"):
        study(tmp_path)


def test_another_monai_bundle_is_a_detector(tmp_path):
    """It is laid out as the zoo's spleen bundle is, and uses none of our code."""
    dark = "$lambda image: (170 - image).clamp(0, 100) / 100 * (image > 20)"
    steps = [
        {"_target_": "LoadImage", "ensure_channel_first": True},
        {"_target_": "Lambda", "func": dark},
        {"_target_": "SaveImage", "output_dir": "@output_dir", "resample": False},
    ]
    config = {"imports": ["$import glob"], "dataset_dir": "/data", "output_dir": "eval"}
    config |= {"files": "$glob.glob(@dataset_dir + '/imagesTs/*.nii.gz')"}
    config |= {"steps": {"_target_": "Compose", "transforms": steps}, "run": ["$list(map(@steps, @files))"]}
    (tmp_path / "spots/configs").mkdir(parents=True)
    (tmp_path / "spots/configs/inference.json").write_text(json.dumps(config))
    result = study(write_inputs(tmp_path), detector={"bundle": "spots"}, arms=PAINTED)
    assert (result.arms["R1"]["hits"], result.arms["painted"]["lesions_lost"]) == (6, 6)
