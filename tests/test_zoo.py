"""The bundles as MONAI's own tools and the model zoo see them."""

import hashlib
import importlib.metadata
import json
import shutil

import monai.bundle
import numpy as np
import onnxruntime
import pydicom
import pytest
import torch
import yaml

from mri_bundles.cli import main
from mri_bundles.errors import InputError
from mri_bundles.io.volumes import read_volume
from mri_bundles.locations import bundle_folder
from mri_bundles.networks.checkpoint import read_weights
from mri_bundles.pack import pack
from mri_bundles.workflow.launch import effective_config
from runs import BRAIN, BUNDLES, DETECT, RECON, run, run_elsewhere


@pytest.fixture(scope="module")
def packed(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    for bundle in BUNDLES:
        options = ["--checkpoint", str(weights[bundle]), "--output", str(folder), "--url", "https://example.org/w"]
        main(["pack", bundle, *options])
    return folder


def files(folder):
    return {"config_file": str(folder / "configs/inference.json"), "meta_file": str(folder / "configs/metadata.json")}


@pytest.mark.parametrize("bundle", BUNDLES)
def test_training_and_inference_agree_on_all_that_they_share(bundle):
    train, inference = (effective_config(bundle, [base]) for base in ("train", "inference"))
    shared = train.keys() & inference.keys() - {"job", "run", "adapter", "undersampling", "cases"}
    assert {"network_def", "trained_for", "contract" if bundle == BRAIN else "resampling"} <= shared
    assert {key: train[key] for key in shared} == {key: inference[key] for key in shared}


@pytest.mark.parametrize("bundle", BUNDLES)
@pytest.mark.parametrize(("base", "kind"), [("train", "train"), ("inference", "infer")])
def test_configs_have_monais_standard_properties(bundle, base, kind):
    config_file = str(bundle_folder(bundle) / f"configs/{base}.json")
    workflow = monai.bundle.ConfigWorkflow(config_file, workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == []


@pytest.mark.filterwarnings("ignore:No hash value")
@pytest.mark.parametrize("bundle", BUNDLES)
def test_metadata_fits_the_zoos_schema(bundle, packed, real_data):
    for folder in (bundle_folder(bundle), packed / bundle):
        monai.bundle.verify_metadata(files(folder)["meta_file"], str(real_data / "meta_schema.json"))


@pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore::FutureWarning"
)
@pytest.mark.parametrize(
    ("bundle", "shape"), [(BRAIN, [1, 16, 48, 40]), (RECON, [1, 1, 24, 20, 6]), (DETECT, [1, 1, 22, 20, 6])]
)
def test_loaded_and_exported_networks_equal_the_trained_one(bundle, shape, packed, weights, tmp_path):
    network = monai.bundle.load(bundle, bundle_dir=packed, device="cpu").eval()
    torch.testing.assert_close(dict(network.state_dict()), dict(torch.load(weights[bundle])))
    options = files(packed / bundle) | {"net_id": "network_def"}
    monai.bundle.verify_net_in_out(**options)
    options["ckpt_file"] = str(packed / bundle / "models/model.pt")
    monai.bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), **options)
    monai.bundle.onnx_export(filepath=str(tmp_path / "model.onnx"), input_shape=shape, **options)
    batch = torch.rand(shape)
    expected = network(batch).detach().numpy()
    np.testing.assert_allclose(torch.jit.load(tmp_path / "model.ts")(batch).detach(), expected, atol=1e-3)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: batch.numpy()})[0], expected, atol=1e-3)


def result_in(folder):
    (path,) = folder.glob("*.nii.gz")
    return read_volume(path).array


def test_all_zips_run_in_one_process_with_only_their_cards_packages(packed, phantoms, weights, tmp_path):
    main(["simulate", "prostate", "--output", str(tmp_path / "dicom"), "--patients", "1", "--format", "dicom"])
    runs = {}
    for bundle in BUNDLES:
        shutil.unpack_archive(packed / f"{bundle}.zip", tmp_path / "else where")
        scan = phantoms[BRAIN] / "brain000.h5" if bundle == BRAIN else tmp_path / "dicom"
        options = {} if bundle == BRAIN else {"write_dicom": True}
        run(bundle, "inference quick", scan, tmp_path / "checkout" / bundle, checkpoint=weights[bundle], **options)
        runs[tmp_path / "else where" / bundle] = options | {"dataset_dir": scan, "output_dir": f"zoo/{bundle}"}
    run_elsewhere(runs, tmp_path)
    for bundle in BUNDLES:
        theirs, ours = (tmp_path / place / bundle for place in ("zoo", "checkout"))
        np.testing.assert_array_equal(result_in(theirs), result_in(ours))
        assert sorted(path.name for path in theirs.rglob("*")) == sorted(path.name for path in ours.rglob("*"))
    written = pydicom.dcmread(next((tmp_path / "zoo" / RECON).rglob("*.dcm")))
    assert written.SoftwareVersions == importlib.metadata.version("mri-bundles")


@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_package_is_hashed_and_holds_no_scan_hashes_or_local_paths(bundle, packed, weights):
    folder = packed / bundle
    sums = dict(reversed(line.split("  ")) for line in (folder / "SHA256SUMS").read_text().splitlines())
    private = [*read_weights(weights[bundle])[1].seen, str(packed.parent), str(bundle_folder(bundle).parents[1])]
    for name, digest in sums.items():
        content = (folder / name).read_bytes()
        assert hashlib.sha256(content).hexdigest() == digest
        assert not [text for text in private if text.encode() in content]
    assert (
        yaml.safe_load((folder / "large_files.yml").read_text())["large_files"][0]["hash_val"]
        == sums["models/model.pt"]
    )
    with pytest.raises(InputError, match="exists already"):
        pack(bundle, packed, checkpoint=str(weights[bundle]))


@pytest.mark.parametrize(("bundle", "overlays", "acceleration"), [(BRAIN, [], 4), (RECON, ["r8"], 8)])
def test_packed_starter_weights_keep_their_model_acceleration_and_credit(bundle, overlays, acceleration, tmp_path):
    folder = pack(bundle, tmp_path, overlays=[*overlays, "consistent"])
    config = json.loads((folder / "configs/inference.json").read_text())
    assert (config["model"], config["acceleration"]) == ("consistent", acceleration)
    assert (folder / "docs/data_license.txt").read_text() == (
        bundle_folder(bundle) / "docs/data_license.txt"
    ).read_text()
    shape = {"_meta_#network_data_format#inputs#image#spatial_shape": [32, 32] if bundle == BRAIN else [32, 32, 2]}
    monai.bundle.verify_net_in_out("network_def", **files(folder), **shape)


def test_bundles_are_copied_out_with_starter_weights_and_never_over_others(tmp_path):
    main(["bundles", "--output", str(tmp_path)])
    assert [path.name for path in (tmp_path / BRAIN / "models").iterdir()] == ["starter.pt"]
    with pytest.raises(SystemExit, match="exists already"):
        main(["bundles", "--output", str(tmp_path)])


def test_a_users_overlay_is_packed_without_its_paths(weights, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps({"dataset_dir": "/hospital", "candidate_rule#peak_fraction": 0.75}))
    folder = pack(DETECT, tmp_path, checkpoint=str(weights[DETECT]), overlays=[str(tmp_path / "mine.json")])
    config = json.loads((folder / "configs/inference.json").read_text())
    assert (config["dataset_dir"], config["candidate_rule"]["peak_fraction"]) == (None, 0.75)
