"""`mri-bundles probe` and `probe:` in a study, as a user runs them."""

import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from mri_bundles.cli import main
from mri_bundles.io.volumes import write_volume
from mri_bundles.simulate.prostate import prostate_phantom
from raw_scans import head, scanner_lines
from scans import save, slices

QUICK = ["--accelerations", "4", "--sizes", "8", "--sites", "20"]
MEASURES = [
    name + end for name in ("contrast_kept", "false_contrast", "detection_limit") for end in ("", "_low", "_high")
]
ZERO_FILLING = """
import pathlib, sys
import h5py, numpy as np
for path in pathlib.Path(sys.argv[1]).glob("*.h5"):
    kspace = h5py.File(path)["kspace"][()]
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, (2, 3))), (2, 3))
    np.save(pathlib.Path(sys.argv[2]) / path.stem, np.linalg.norm(coils, axis=1))
"""
DOUBLING = """
import torch
class Doubled(torch.nn.Module):
    def forward(self, images, mask):
        return 2 * torch.linalg.vector_norm(images, dim=1, keepdim=True)
"""


def probe(*arguments):
    main(["probe", *map(str, arguments), *QUICK])


def table_in(folder):
    return pd.read_csv(folder / "tables/probe.csv").set_index("arm")


def write_prostate(path):
    scan, _ = prostate_phantom(0, 0, size=64, slices=6, lesions=0)
    write_volume(path, scan.array, scan.affine)


def test_a_folder_of_dicom_is_probed_without_naming_its_patients(tmp_path, monkeypatch, capsys):
    for number in range(2):
        voxels = prostate_phantom(0, number, size=64, slices=6, lesions=0)[0].array.clip(0).astype(np.uint16)
        series = slices(voxels, patient=f"id{number}", AcquisitionMatrix=[0, 64, 64, 0])
        save(tmp_path / f"Prüfling Secret {number}" / "t2", series)
    monkeypatch.chdir(tmp_path)
    probe(".")
    output, printed = tmp_path / "probe_results", capsys.readouterr().out
    table = table_in(output)
    assert list(table.index) == ["R1", "R4 zero-filled", "R4 consistent"]
    assert (table[MEASURES] >= 0).all(axis=None) and (table[["sites", "patients"]] == [20, 2]).all(axis=None)
    assert table.loc["R1", "contrast_kept"] == 1 > table.loc["R4 zero-filled", "contrast_kept"]
    report = (output / "report.html").read_text(encoding="utf-8")
    for text in (printed, report):
        assert "8 mm that is 30% darker" in " ".join(text.split()) and "hold for these scans only" in text
    assert "A typical site" in report and "The worst site" in report and "16 of 64" in report
    shared = [*output.glob("logs/*"), *output.glob("tables/*"), output / "report.html", output / "study.yaml"]
    assert not [file for file in shared if b"Secret" in file.read_bytes()] and "Secret" not in printed

    probe(".")  # which must not take its own output for scans
    assert "===" not in capsys.readouterr().out and table_in(output).equals(table)

    edited = (output / "study.yaml").read_text().replace("sites: 20", "sites: 300")
    (output / "study.yaml").write_text(edited)
    with pytest.raises(SystemExit, match="holds a study of your own"):
        probe(".")
    assert (output / "study.yaml").read_text() == edited


@pytest.mark.parametrize("organ", ["prostate", "brain"])
def test_a_command_and_a_users_network_read_as_our_zero_filling(tmp_path, organ, capsys):
    """Both differ from it by a gain alone."""
    cases, ours = ("scan.nii.gz", "naive_phase") if organ == "prostate" else ("scan.npy", "naive")
    if organ == "prostate":
        write_prostate(tmp_path / cases)
    else:
        np.save(tmp_path / cases, head(64, 64))
    (tmp_path / "zero_filling.py").write_text(ZERO_FILLING)
    (tmp_path / "doubling.py").write_text(DOUBLING)
    overlay = {"model": "mine", "network_def": {"_target_": "doubling.Doubled"}, "takes": "complex_images"}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(overlay | {"needs_weights": "none"}))
    arms = {
        "ours": {"overlays": ["r4", ours]},
        "<b>network</b>": {"overlays": ["r4", "mine.yaml"]},
        "command": {"command": [sys.executable, "zero_filling.py", "{input}", "{output}"], "acceleration": 4},
    }
    settings = {"only": True, "sizes": [8], "sites": 20, "pixel_mm": 3.4}
    study = {"cases": cases, "split": "all", "paper_arms": False, "probe": settings, "arms": arms}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    main(["study", str(tmp_path / "study.yaml")])
    table = table_in(tmp_path / "study_results")
    assert 0.1 < table.loc["ours", "contrast_kept"] < 0.9
    for arm in ("<b>network</b>", "command"):
        np.testing.assert_allclose(*table.loc[[arm, "ours"], MEASURES].to_numpy(float), atol=2e-3)
    assert f"30% {'darker' if organ == 'prostate' else 'brighter'}" in capsys.readouterr().out
    assert "<b>network</b>" not in (tmp_path / "study_results/report.html").read_text(encoding="utf-8")


def test_a_folder_of_images_is_named_as_not_probed(tmp_path, capsys):
    write_prostate(tmp_path / "scans/p1.nii.gz")
    study = {"cases": "scans", "split": "all", "paper_arms": False, "probe": {"only": True, "sizes": [8], "sites": 20}}
    folder = {"vendor": {"folder": "scans"}}
    for arms, said in ((folder, "needs an arm"), (folder | {"ours": {"overlays": ["naive"]}}, "Not probed: vendor")):
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study | {"arms": arms}))
        main(["study", str(tmp_path / "study.yaml")])
        assert said in capsys.readouterr().out
        assert said in (tmp_path / "study_results/report.html").read_text(encoding="utf-8")


def test_raw_data_needs_all_lines_and_a_pixel_size(tmp_path):
    np.save(tmp_path / "full.npy", head(64, 64))
    np.save(tmp_path / "fast.npy", head(64, 64) * scanner_lines(64))
    with pytest.raises(SystemExit, match=r"full\.npy does not record its field of view.*--pixel-mm"):
        probe(tmp_path / "full.npy", "--output", tmp_path / "out")
    with pytest.raises(SystemExit, match=r"fast\.npy is already undersampled"):
        probe(tmp_path / "fast.npy", "--output", tmp_path / "out", "--pixel-mm", 3.4)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--contrast", 30], "-0.3 is 30% darker"),
        (["--size", 0], "a diameter from 1 to 30 mm"),
        (["--regions", "."], 'has no mask for "p1"'),
    ],
)
def test_a_wrong_option_is_explained(tmp_path, monkeypatch, option, message):
    write_prostate(tmp_path / "scans/p1.nii.gz")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with pytest.raises(SystemExit, match=message):
        probe(tmp_path / "scans", "--output", tmp_path / "out", *option)
