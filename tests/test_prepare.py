import os
import shlex
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import scans
from mri_bundles.cli import main
from mri_bundles.errors import InputError
from mri_bundles.io.cases import read_cases
from mri_bundles.io.raw import open_raw, write_scan
from mri_bundles.io.tables import read_table, write_table
from mri_bundles.io.volumes import read_volume, write_volume
from mri_bundles.prepare.case_list import prepare
from scans import SAGITTAL, affine_of, save, slices

SHAPE = (32, 32, 5)  # the least that the bundles take
voxels, lesion = partial(scans.voxels, shape=SHAPE), partial(scans.lesion, SHAPE)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def run(root, tmp_path):
    """Prepare, and give the list as a bundle reads it, and the problems by case."""

    def run(kind="volume", **options):
        _, skipped = prepare(root, tmp_path / "out", **options)
        cases = {case.name: case for case in read_cases(tmp_path / "out", kind=kind)}
        return cases, {row.case: row.reason for row in skipped if row.case}

    return run


def put(folder, *names, array=None):
    for name in names:
        write_volume(folder / name, voxels(list(name.encode())) if array is None else array, affine_of())


def test_the_real_export_gives_six_patients_once_the_ambiguity_is_settled(real_data, tmp_path, capsys):
    folder = real_data / "prostate"
    command = ["prepare", str(folder), "--labels", str(folder / "lesions"), "--output", str(tmp_path)]
    main(command)
    assert "Add --choose ProstateX-0001=6 or --choose ProstateX-0001=10" in capsys.readouterr().out
    assert len(read_cases(tmp_path, kind="volume")) == 5
    main([*command, "--choose", "ProstateX-0001=10"])
    cases = read_cases(tmp_path, kind="volume")
    assert [(case.name, case.image.name, bool(case.label), case.acquired_lines) for case in cases] == [
        ("Prostate3T-03-0001", "Prostate3T-03-0001", True, 384),
        ("Prostate3T-03-0002", "Prostate3T-03-0002", False, 384),
        ("Prostate3T-03-0003", "Prostate3T-03-0003", True, 384),
        ("ProstateX-0000", "4.000000-t2tsetra-00702", True, 384),
        ("ProstateX-0001", "10.000000-t2tsetra-17541", True, 384),
        ("ProstateX-0217", "4 t2_tse_tra.nrrd", False, None),
    ]


def test_a_flat_export_is_sorted_out_and_no_tag_reaches_the_tables(root, run, tmp_path):
    for number, (patient, study) in enumerate([("Secret1", "a"), ("Secret1", "b"), ("Secret2", "a")]):
        save(root, slices(voxels(number), patient=patient, study=study))
        save(root, slices(voxels(9), SAGITTAL, patient=patient, study=study))
    (root / "viewer.exe").touch()
    cases, problems = run()
    assert not problems and sorted(Counter(case.patient for case in cases.values()).values()) == [1, 2]
    assert {read_volume(case.image).array.sum() for case in cases.values()} == {voxels(n).sum() for n in range(3)}
    assert {case.acquired_lines for case in cases.values()} == {16}
    assert len(read_table(tmp_path / "out/skipped.csv")) == 4
    assert not any("Secret" in path.read_text() for path in (tmp_path / "out").iterdir())


def test_a_patients_studies_are_numbered_by_date(root, run):
    save(root / "p" / "x", slices(voxels(1), study="x", StudyDate="20210101"))
    save(root / "p" / "y", slices(voxels(2), study="y", StudyDate="20200101"))
    save(root / "q", slices(voxels(3), patient="P2"))
    cases, _ = run()
    assert {name: case.image.name for name, case in cases.items()} == {"p_1": "y", "p_2": "x", "q": "q"}
    assert cases["p_1"].patient == cases["p_2"].patient != cases["q"].patient


@pytest.mark.parametrize(("choice", "seed"), [("p=10", 10), ("p=6", 6), ("first", 6), ("last", 10)])
def test_only_the_user_chooses_between_two_series(root, run, choice, seed):
    save(root / "q", slices(voxels(), patient="P2"))
    for number in (6, 10):
        save(root / "p", slices(voxels(number), SeriesNumber=number))
    cases, problems = run()
    assert list(cases) == ["q"] and "--choose p=6 or --choose p=10" in problems["p"]
    np.testing.assert_array_equal(read_volume(run(choices=[choice])[0]["p"].image).array, voxels(seed))
    with pytest.raises(InputError, match="p=6, p=10"):
        run(choices=["p=7"])


def test_picai_is_split_by_patient_and_balanced_on_lesion_and_centre(root, run, tmp_path):
    labels, sheet = tmp_path / "picai_labels", []
    for number, patient in enumerate([*range(20), 0, 1]):
        name = f"{10000 + patient}_{1000000 + number}"
        put(root / "fold0" / name[:5], *(f"{name}_{sequence}.mha" for sequence in ("t2w", "adc", "hbv", "sag", "cor")))
        experts = labels / "csPCa_lesion_delineations/human_expert"
        put(experts, f"resampled/{name}.nii.gz", f"original/{name}.nii.gz", array=lesion() * (patient % 2))
        put(labels, f"csPCa_lesion_delineations/AI/Bosma22a/{name}.nii.gz", array=lesion())
        put(labels, f"anatomical_delineations/whole_gland/AI/Bosma22b/{name}.nii.gz", array=lesion())
        sheet.append({"patient_id": name[:5], "study_id": name[6:], "center": "AB"[patient < 10]})
    write_table(labels / "clinical_information/marksheet.csv", sheet)
    for seed, folder in enumerate([labels, experts / "resampled", labels]):
        cases, problems = run(labels=folder, seed=seed)
        assert len(cases) == 22 and not problems
        assert all(case.patient == name[:5] and case.label.parent.name == "resampled" for name, case in cases.items())
        tested = {int(case.patient) - 10000 for case in cases.values() if case.split == "test"}
        assert sorted((patient % 2, patient < 10) for patient in tested) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_prostate158_brings_its_own_labels(root, run):
    put(root, "train/020/t2.nii.gz", "train/020/adc.nii.gz", "train/021/t2.nii.gz", "train/022/t2.nii.gz")
    put(root / "train/020", "t2_tumor_reader1.nii.gz", "t2_anatomy_reader1.nii.gz", array=lesion())
    put(root / "train/021", "empty.nii.gz", array=lesion() * 0)
    cases, problems = run()
    labels = {name: case.label and case.label.name for name, case in cases.items()}
    assert labels == {"020": "t2_tumor_reader1.nii.gz", "021": "empty.nii.gz", "022": None} and not problems


def test_prostatex_findings_are_merged_into_one_label(root, run, tmp_path):
    save(root / "PROSTATEx/ProstateX-0002/07-08-2011/4-t2tsetra", slices(voxels(), patient="ProstateX-0002"))
    masks = {"1-t2_tse_tra": lesion(), "2-t2_tse_tra": lesion(at=(1, 1, 1)), "1-ep2d_diff_ADC": lesion(at=(1, 9, 3))}
    for name, mask in masks.items():
        put(tmp_path / "masks", f"ProstateX-0002-Finding{name}_ROI.nii.gz", array=mask)
    label = run(labels=tmp_path / "masks")[0]["ProstateX-0002"].label
    np.testing.assert_array_equal(read_volume(label).array, lesion() + lesion(at=(1, 1, 1)))


def prostatex(root, masks):
    put(root, *(f"ProstateX-000{number}.nii" for number in range(4)))
    for patient, finding in ((0, 1), (0, 2), (1, 1)):
        put(masks, f"ProstateX-000{patient}-Finding{finding}-t2_tse_tra_ROI.nii", array=lesion(at=(9 * finding, 1, 1)))


def lesion_voxels(cases):
    return [case.label and int(read_volume(case.label).array.sum()) for case in cases.values()]


def test_prostatex_takes_its_lesions_and_its_negatives_from_its_table(root, run, tmp_path):
    prostatex(root, tmp_path / "lesions/Masks/T2")
    rows = ["0_Finding1,True", "0_Finding2,False", "1_Finding1,False", "2_Finding1,True"]
    table = "ID,Clinically Significant" + "".join(f"\nProstateX-000{row}" for row in rows)
    (tmp_path / "lesions/PROSTATEx_Classes.csv").write_text(table)
    cases, problems = run(labels=tmp_path / "lesions/Masks/T2")
    assert lesion_voxels(cases) == [16, 0, None]
    assert "has no mask" in problems["ProstateX-0002"]


def test_prostatex_without_its_table_asks_what_a_missing_mask_means(root, run, tmp_path):
    prostatex(root, tmp_path / "masks")
    with pytest.raises(InputError, match="--unlabelled negative"):
        run(labels=tmp_path / "masks")
    assert lesion_voxels(run(labels=tmp_path / "masks", unlabelled="negative")[0]) == [32, 16, 0, 0]
    assert lesion_voxels(run(labels=tmp_path / "masks", unlabelled="unknown")[0]) == [32, 16, None, None]


def test_a_word_inside_a_name_drops_no_file_and_every_unused_mask_is_listed(root, run, tmp_path):
    names = ["England_01", "Flairton_02", "Scouten_03", "Stirling_04"]
    put(root, *(f"{name}.nii" for name in names))
    unused = ["England_01_gland.nii", "glands/England_01.nii", "original/England_01.nii"]
    put(tmp_path / "labels", *(f"England/{name}.nii" for name in names), *unused, array=lesion())
    assert [case.label.stem for case in run(labels=tmp_path / "labels")[0].values()] == names
    assert [row["path"] for row in read_table(tmp_path / "out/skipped.csv")] == [
        str(tmp_path / "labels" / name) for name in unused
    ]


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("Müller^Jan", "MUELLER_J"),
        ("Müller^Jan", "muller 2021"),
        ("Li^Na", "LiNa"),
        ("Li^Na", "LI_N"),
        ("张^三", "张三"),
        ("Roe^Jo", "4711042"),
        ("Roe^Jo", "x_1950-01-31"),
    ],
)
def test_a_folder_named_after_its_patient_gives_a_neutral_case(root, run, tmp_path, name, folder):
    tags = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": name, "PatientBirthDate": "19500131"}
    save(root / folder, slices(voxels(), patient="004711042", **tags))
    save(root / "slices", slices(voxels(1), patient="other", **tags))
    put(tmp_path / "labels", f"{folder}.nii", array=lesion())
    neutral, kept = run(labels=tmp_path / "labels")[0].values()
    assert neutral.name == neutral.patient and neutral.name.startswith("case-") and neutral.label
    assert kept.name == "slices"
    unlisted = {case.name: case.patient for case in read_cases(root, kind="volume")}
    assert unlisted == {neutral.name: neutral.name, "slices": "slices"}
    assert folder in [case.name for case in read_cases(root, kind="volume", keep_names=True)]


def test_prepare_prints_no_patients_name_and_keeps_only_the_paths_that_need_mending(root, tmp_path, capsys):
    save(root / "Secret_A/t2", slices(voxels(), patient="A"))
    save(root / "Secret_A/sag", slices(voxels(), SAGITTAL, patient="A", SeriesDescription="Secret sag"))
    (root / "Secret_A/letter.pdf").touch()
    save(root / "Secret_B", slices(voxels(1), patient="B"))[2].unlink()
    save(root / "Secret_C", slices(voxels(2), SAGITTAL, patient="C"))
    for number in (6, 10):
        save(root / "Secret_D", slices(voxels(number), patient="D", SeriesNumber=number))
    main(command := ["prepare", str(root), "--output", str(tmp_path / "out")])
    said = capsys.readouterr().out
    assert "Secret" not in said
    rows = read_table(tmp_path / "out/skipped.csv")
    assert all("Secret" not in row["case"] + row["reason"] for row in rows)
    assert all(("Secret" in row["path"]) == bool(row["case"]) for row in rows)
    for choice in (said.partition("--choose ")[2].split()[0], "Secret_D=6"):
        main([*command, "--choose", choice])
        assert len(read_cases(tmp_path / "out", kind="volume")) == 2


def test_a_flat_export_is_not_searched_again_for_each_case(root, run, monkeypatch):
    for number in range(12):
        save(root, slices(voxels(number)[..., :2], patient=str(number)))
    os.utime(root, (0, 0))
    searched, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda folder, pattern: searched.append(folder) or glob(folder, pattern))
    assert len(run()[0]) == 12
    assert searched.count(root) <= 2


def test_a_raw_scan_takes_a_mask_on_the_grid_of_its_images(root, run, tmp_path):
    kspace = np.random.default_rng(0).normal(size=(5, 2, 40, 32)).astype(np.complex64)
    write_scan(root / "a.h5", kspace, np.ones((5, 40, 32)), patient="p", acquisition="T2")
    write_volume(tmp_path / "labels/a.nii", scans.lesion((32, 40, 5)), open_raw(root / "a.h5").affine)
    assert run(kind="raw", labels=tmp_path / "labels")[0]["a"].label.name == "a.nii"


def test_fastmri_files_are_grouped_by_patient_and_checked(root, run):
    for number in range(5):
        kspace = np.random.default_rng(number).normal(size=(1, 2, 32, 32)).astype(np.complex64)
        kspace[..., 1::2] *= number < 4
        write_scan(
            root / f"train/f{number}.h5", kspace, np.ones((1, 32, 32)), patient=str(number % 3), acquisition="T2"
        )
    (root / "broken.h5").write_text("no HDF5")
    cases, problems = run(kind="raw")
    assert [case.patient for case in cases.values()] == ["f0", "f1", "f2", "f0"]
    assert set(problems) == {"f4", "broken"} and "undersampled" in problems["f4"]


@pytest.mark.parametrize(
    ("files", "patients"),
    [
        (["001_t2.nii", "002_T2W.nii", "003.nii"], {"001": "001", "002": "002", "003": "003"}),
        (["images/t2_1.nii", "images/t2_2.nii"], {"1": "1", "2": "2"}),
        (["a/image.nii", "b/4 t2_tse_tra.nii", "c/5_t2_tse_tra.nii"], {"a": "a", "b": "b", "c": "c"}),
        (["a/visit1/t2.nii", "a/visit2/t2.nii"], {"a_visit1": "a_visit1", "a_visit2": "a_visit1"}),
        (["x/01/t2.nii", "y/01/t2.nii"], {"x_01": "x_01", "y_01": "y_01"}),
        (["imagesTr/p_1_0000.nii", "imagesTr/p_1_0001.nii"], {"p_1": "p_1"}),
        (["sub-1_ses-1_T2w.nii", "sub-1_ses-2_T2w.nii"], {"sub-1_ses-1": "sub-1", "sub-1_ses-2": "sub-1"}),
    ],
)
def test_files_are_named_after_their_case_and_grouped_by_patient(root, run, files, patients):
    put(root, *files)
    assert {name: case.patient for name, case in run()[0].items()} == patients


def test_three_labelled_patients_among_unlabelled_ones_reach_every_part(root, run):
    put(root, *(f"{name}.nii" for name in "abcdefgh"))
    put(root / "labels", "b.nii", "e.nii", "f.nii", array=lesion())
    assert {case.fold for case in run(labels=root / "labels")[0].values() if case.label} == {0, 1, None}


def test_masks_may_lie_beside_their_scans(root, run):
    put(root, "a.nii", "b/t2.nii")
    put(root, "a_seg.nii", "b/lesion_mask.nii", array=lesion())
    assert [case.label.name for case in run(labels=root)[0].values()] == ["a_seg.nii", "lesion_mask.nii"]


def test_each_bad_case_is_left_out_with_its_reason(root, run, tmp_path):
    put(root, "good.nii", "far.nii", "twice.nii")
    put(root, "copy.mha", array=read_volume(root / "good.nii").array)
    put(root, "blank.nii", array=lesion())
    put(root, "tiny.nii", array=scans.voxels())
    put(root, "zscored.nii", array=voxels(7) / 500 - 2)
    write_volume(root / "side.nii", voxels(), affine_of(SAGITTAL))
    (root / "cut.nii.gz").write_bytes(b"\x1f\x8b")
    save(root / "gap", slices(voxels(1)))[2].unlink()
    put(tmp_path / "labels", "good.nii", "twice.nii", "twice.mha", "nobody.nii", array=lesion())
    write_volume(tmp_path / "labels/far.nii", lesion(), np.eye(4))
    cases, problems = run(labels=tmp_path / "labels")
    causes = {"far": "does not overlap", "copy": "copy of good", "blank": "mask", "side": "not axial", "cut": "damaged"}
    causes |= {"gap": "missing", "twice": "could be its label", "tiny": "has only", "zscored": "negative"}
    assert list(cases) == ["good"] and set(problems) == set(causes)
    assert all(cause in problems[case] for case, cause in causes.items())
    assert any(row["path"].endswith("nobody.nii") for row in read_table(tmp_path / "out/skipped.csv"))


def test_an_edited_list_is_kept_unless_asked(root, run, tmp_path):
    put(root, "a.nii", "b.nii")
    assert run() == run()
    listing = tmp_path / "out/cases.csv"
    listing.write_text(edited := listing.read_text().replace("train", "test"))
    with pytest.raises(InputError, match="--overwrite"):
        run()
    assert listing.read_text() == edited
    assert run(overwrite=True)[0]["a"].split == "train"


def test_the_command_ends_with_the_next_one_or_with_the_cause(root, tmp_path, capsys):
    root.mkdir()
    command = ["prepare", str(root), "--output", str(tmp_path / "my list")]
    with pytest.raises(SystemExit, match="no usable scan"):
        main(command)
    put(root, "a.nii", "b.nii", "c.nii")
    main(command)
    words = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert words == ["mri-bundles", "probe", str(tmp_path / "my list/cases.csv")]
