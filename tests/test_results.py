"""A run replaces only its own earlier results, and nothing is lost to a full disk or a second run."""

import errno
import shutil
import tempfile
from pathlib import Path

import pytest

from mri_bundles.errors import InputError
from mri_bundles.io.files import locked
from mri_bundles.io.tables import read_table
from mri_bundles.io.volumes import nifti
from mri_bundles.workflow.launch import run_bundle
from runs import BRAIN, BRIEF, DETECT, RECON, run

FIRST, SECOND = "phantom-0000.nii.gz", "phantom-0001.nii.gz"


@pytest.fixture
def scans(phantoms, tmp_path):
    (tmp_path / "scans").mkdir()
    for name in (FIRST, SECOND):
        shutil.copy(phantoms[RECON] / "images" / name, tmp_path / "scans")
    return tmp_path / "scans"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_masks_tables_and_another_bundles_results_are_never_replaced(phantoms, scans, weights, tmp_path):
    masks = shutil.copytree(phantoms[RECON] / "labels", tmp_path / "masks")
    run(RECON, "inference naive", scans, tmp_path / "results")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/lesions.csv").write_text("mine")
    for folder in (masks, tmp_path / "results", tmp_path / "notes"):
        before = contents(folder)
        with pytest.raises(InputError, match="is not from this kind of run"):
            run(DETECT, "inference quick", scans, folder, checkpoint=weights[DETECT])
        assert contents(folder) == before


def test_a_result_that_was_edited_is_never_replaced(scans, tmp_path):
    run(RECON, "inference naive", scans, tmp_path / "results")
    shutil.copy(scans / FIRST, tmp_path / "results" / SECOND)
    with pytest.raises(InputError, match=f"{SECOND} would be replaced, but was changed"):
        run(RECON, "inference naive", scans, tmp_path / "results")


def test_a_failed_case_keeps_no_earlier_result(scans, tmp_path, capsys):
    run(RECON, "inference r4 naive", scans, tmp_path / "results")
    assert "2 scans undersampled by this run: 24 of 96 acquired lines (R4.0)" in capsys.readouterr().out
    r4 = contents(tmp_path / "results")
    (scans / FIRST).write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"1 scan failed"):
        run(RECON, "inference r8 naive", scans, tmp_path / "results")
    r8 = contents(tmp_path / "results")
    assert FIRST not in r8
    assert r8[SECOND] != r4[SECOND]


def test_a_file_that_cannot_be_written_fails_its_own_case_alone(scans, tmp_path, monkeypatch):
    write = nifti.write_nifti

    def write_or_fail(path, *volume):
        if path.name.endswith(FIRST):
            raise OSError(errno.ENOSPC, "")
        write(path, *volume)

    monkeypatch.setattr(nifti, "write_nifti", write_or_fail)
    with pytest.raises(InputError, match=f"{FIRST} cannot be written: No space left on device"):
        run(RECON, "inference naive", scans, tmp_path / "results")
    assert [row["case"] for row in read_table(tmp_path / "results/failures.csv")] == ["phantom-0000"]
    assert [file.name for file in (tmp_path / "results").glob("*.nii.gz")] == [SECOND]


def test_two_runs_share_neither_a_checkpoint_nor_an_output_folder(phantoms, scans, tmp_path):
    with locked(tmp_path / ".w.lock", tmp_path), pytest.raises(InputError, match=r"Another run is writing .*w\.pt"):
        run(BRAIN, "train quick", phantoms[BRAIN], tmp_path, checkpoint=tmp_path / "w.pt", **BRIEF)
    with locked(tmp_path / "out/.results/lock", tmp_path), pytest.raises(InputError, match="Another run is writing"):
        run(RECON, "inference naive", scans, tmp_path / "out")
    assert not [*tmp_path.glob("w*.pt"), *tmp_path.glob("out/*.nii.gz")]


def test_the_default_cache_of_patients_scans_is_gone_after_the_run(phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run_bundle(RECON, ["train", "quick"], dataset_dir=phantoms[RECON], bundle_root=tmp_path / "root", **BRIEF)
    kept = {Path(file).name for file in tmp_path.rglob("*.pt")}
    assert kept == {"unet_r4_quick.pt", "unet_r4_quick.resume.pt"}
