import json
import shutil

import pytest
import torch
from monai.bundle import ConfigParser

from mri_bundles.errors import InputError
from mri_bundles.io.cases import read_cases
from mri_bundles.io.volumes import read_volume, write_volume
from mri_bundles.locations import bundle_folder
from mri_bundles.workflow.launch import checked_workflow, effective_config, starter_weights
from runs import BRAIN, BUNDLES, DETECT, RECON, command, run, shell


@pytest.mark.parametrize(
    ("configs", "overrides", "message"),
    [
        ("inference naive", {"acceleraton": 8}, 'Did you mean "acceleration"'),
        ("inference naive", {"acceleration": "eight"}, "must be a whole number"),
        ("inference naive", {"acceleration": 4.5}, "must be a whole number"),
        ("inference naive", {"undersample": "maybe"}, "true or false"),
        ("inference naive", {"precision": "fp8"}, "one of auto"),
        ("inference naive", {"device": "cuda:99"}, "Use --device cpu"),
        ("inference naive", {"epochs": 3}, 'no setting "epochs"'),
        ("train", {"train#trainer#max_epoch": 3}, 'Did you mean "max_epochs"'),
        ("train", {"train#trainers": 3}, 'Did you mean "trainer"'),
        ("train", {"trian#trainer#x": 1}, 'no setting "trian". Did you mean "train"'),
        ("train", {"train::traner::x": 1}, 'Did you mean "trainer"'),
        ("train", {"filters#7": 1}, 'no setting "7"'),
        ("train", {"epochs#most": 1}, 'no setting "most"'),
        ("r8 inference", {}, "r8.json is an overlay"),
        ("evaluate train", {}, "evaluate.json is an overlay"),
        ("train r4 r8", {}, "alternatives"),
        ("train inference", {}, "alternatives"),
        ("train quick consistent", {}, "consistent.json would undo"),
        ("inference evaluate", {}, "goes on train.json"),
        ("train evaluate", {"reconstructions": "scans"}, "in DLRecon naive"),
        ("train", {"crop": [8, 8, 4]}, "from .16, 16, 1."),
        ("train", {"learning_rate": float("nan")}, "must be a number above 0"),
        ("train", {"cache_dir": __file__}, "is a file"),
        ("train naive", {}, "nothing to train"),
        ("inference", {"checkpoint": "absent.pt"}, "no weights at absent.pt"),
        ("inference consistent", {"checkpoint": "absent.pt"}, "no weights at absent.pt"),
    ],
)
def test_a_mistake_stops_the_run_before_any_work(phantoms, tmp_path, configs, overrides, message):
    with pytest.raises(InputError, match=message):
        run(RECON, configs, phantoms[RECON], tmp_path / "out", **overrides)
    assert not (tmp_path / "out").exists()


def test_a_users_overlay_is_checked_too(phantoms, tmp_path):
    mine = tmp_path / "mine.json"
    for key in ("acceleraton", "evaluater#keep_going"):
        mine.write_text(json.dumps({key: 6}))
        with pytest.raises(InputError, match="Did you mean"):
            run(RECON, f"inference naive {mine}", phantoms[RECON], tmp_path)
    mine.write_text(json.dumps({"acceleration": 6}))
    with pytest.raises(InputError, match=r"r8\.json would undo the `acceleration` of mine\.json"):
        run(RECON, f"inference {mine} r8 naive", phantoms[RECON], tmp_path)


@pytest.mark.parametrize(
    ("bundle", "owner", "configs", "overrides", "message"),
    [
        (RECON, RECON, "inference r8 quick", {}, r"trained with acceleration \[4\], but this run has \[8\]"),
        (RECON, RECON, "inference quick", {"seed": 1}, "trained with mask_seed 0"),
        (RECON, RECON, "inference", {}, "trained with spacing"),
        (RECON, DETECT, "inference quick", {}, "trained with bundle prostate_dldetect"),
        (BRAIN, BRAIN, "inference unet32 quick", {}, "trained with model multinet"),
        (BRAIN, BRAIN, "inference quick", {"coils": 8}, "trained with coils 16"),
        (BRAIN, BRAIN, "inference", {}, "does not fit this network: channels was 8, and is 16"),
    ],
)
def test_weights_trained_for_something_else_are_refused(
    phantoms, weights, tmp_path, bundle, owner, configs, overrides, message
):
    with pytest.raises(InputError, match=message):
        run(bundle, configs, phantoms[bundle], tmp_path, checkpoint=weights[owner], **overrides)


def test_damaged_weights_and_those_of_a_later_release_are_refused(phantoms, weights, tmp_path):
    later = torch.load(weights[RECON])
    later._metadata["mri_bundles"]["format_version"] += 1
    torch.save(later, tmp_path / "later.pt")
    (tmp_path / "cut.pt").write_bytes(weights[RECON].read_bytes()[:999])
    for name, message in (("later.pt", "later release"), ("cut.pt", "damaged")):
        with pytest.raises(InputError, match=message):
            run(RECON, "inference quick", phantoms[RECON], tmp_path, checkpoint=tmp_path / name)


def test_a_training_scan_is_no_test_under_any_name_or_format(phantoms, weights, tmp_path):
    trained = next(case for case in read_cases(phantoms[RECON], kind="volume") if case.split == "train")
    scan = read_volume(trained.image)
    write_volume(tmp_path / "disguised.mha", scan.array, scan.affine)
    (tmp_path / "cases.csv").write_text("case,patient,image,split\nnew,someone,disguised.mha,test\n")
    with pytest.raises(InputError, match="1 of the 1 cases were used to train"):
        run(RECON, "train evaluate quick", tmp_path, tmp_path / "out", checkpoint=weights[RECON])
    assert trained.name.encode() not in weights[RECON].read_bytes()


@pytest.mark.parametrize("bundle", BUNDLES)
def test_no_scans_is_an_error(bundle, weights, tmp_path):
    for data, message in ((None, "No scans are given"), (tmp_path, "has no")):
        with pytest.raises(InputError, match=message):
            run(bundle, "train evaluate quick", data, tmp_path / "out", checkpoint=weights[bundle])


@pytest.mark.parametrize(
    ("extra", "message"),
    [(["--acceleraton", "8"], "Did you mean"), (["--config_file", "INFERENCE"], "given twice"), ([], "no weights at")],
)
def test_on_the_command_line_a_mistake_ends_in_a_few_lines(phantoms, tmp_path, extra, message):
    extra = [str(bundle_folder(RECON) / "configs/inference.json") if part == "INFERENCE" else part for part in extra]
    result = shell([*command(RECON, "inference", dataset_dir=phantoms[RECON], bundle_root=tmp_path), *extra])
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) < 8
    assert message in result.stderr.splitlines()[-1]


def test_default_paths_follow_the_bundle_and_the_acceleration_from_any_folder(phantoms, tmp_path):
    copy = tmp_path / "copy"
    shutil.copytree(bundle_folder(RECON) / "configs", copy / "configs")
    arguments = command(
        copy, "train r8 quick", dataset_dir=phantoms[RECON], epochs=1, steps_per_epoch=1, resume="false", cache_dir=None
    )
    result = shell(arguments, cwd=phantoms[BRAIN])
    assert result.returncode == 0, result.stderr
    assert (copy / "models/unet_r8_quick.pt").exists()
    assert (copy / "outputs/unet_r8_quick/train/before_after.png").exists()
    assert not (copy / "outputs/cache").exists()
    assert list((copy / "outputs/unet_r8_quick/train/tensorboard").iterdir())


def test_the_starter_is_where_the_config_says_as_monai_reads_it():
    for overrides in ({}, {"starter": "$@bundle_root+'/mine.pt'"}, {"starter": "mine.pt"}, {"bundle_root": "copy"}):
        config = effective_config(RECON, ["train", "consistent"], **overrides)
        parser = ConfigParser(config | {"bundle_root": config["bundle_root"] or str(bundle_folder(RECON))})
        assert str(starter_weights(RECON, config)) == parser.get_parsed_content("starter")
    with pytest.raises(InputError, match="Give a path"):
        starter_weights(RECON, {"starter": "@checkpoint"})


@pytest.mark.parametrize(
    ("configs", "given", "used"),
    [
        ("train", "auto", "auto"),
        ("train evaluate", "auto", "fp32"),
        ("inference ensemble", "auto", "fp32"),
        ("inference", "bf16", "bf16"),
    ],
)
def test_a_detector_scores_in_fp32_unless_told_otherwise(configs, given, used):
    with checked_workflow(DETECT, configs.split(), precision=given) as workflow:
        assert workflow.parser["precision"] == used
