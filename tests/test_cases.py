import ntpath
from collections import Counter

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mri_bundles.errors import InputError
from mri_bundles.io.cases import kind_of, read_cases, select, write_cases
from mri_bundles.io.cases.splits import deal
from scans import save, slices, voxels


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "abcdef":
        (tmp_path / "scans" / f"{name}.nii").touch()

    def read(*lines):
        (tmp_path / "cases.csv").write_text("\n".join(lines).replace("@", "scans/"))
        return read_cases(tmp_path, kind="volume")

    return read


def names(cases):
    return "".join(case.name for case in cases)


@given(st.lists(st.sampled_from("xyz"), min_size=3, max_size=200), st.integers(0, 99))
def test_every_stratum_gives_a_fifth_to_the_test_and_no_part_is_empty(strata, seed):
    folds = deal({str(patient): stratum for patient, stratum in enumerate(strata)}, seed)
    assert {None, 0, 1} <= set(folds.values())
    for stratum, size in Counter(strata).items():
        parts = Counter(fold for patient, fold in folds.items() if strata[int(patient)] == stratum)
        assert abs(parts[None] - size / 5) < 1
        assert max(parts[fold] for fold in range(5)) - min(parts[fold] for fold in range(5)) <= 1


def test_the_split_follows_the_seed_and_not_the_order():
    patients = [str(number) for number in range(30)]
    first = deal(dict.fromkeys(patients, ""), 0)
    assert first == deal(dict.fromkeys(reversed(patients), ""), 0) != deal(dict.fromkeys(patients, ""), 1)


@pytest.mark.parametrize("layout", ["dicom", "fastmri", "picai"])
def test_without_a_list_a_patients_scans_stay_together(tmp_path, layout):
    for number in range(9):
        if layout == "dicom":
            save(tmp_path / f"scan{number}", slices(voxels(shape=(4, 4, 2)), patient=f"secret{number % 3}"))
        elif layout == "fastmri":
            with h5py.File(tmp_path / f"scan{number}.h5", "w") as file:
                file.attrs["patient_id"] = f"secret{number % 3}"
        else:
            (tmp_path / f"1000{number % 3}_100000{number}_t2w.mha").touch()
    cases = read_cases(tmp_path, kind="raw" if layout == "fastmri" else "volume")
    for split in ("train", "val", "test"):
        part = select(cases, split, 0)
        assert len(part) == 3 and len({int(case.name.removesuffix("_t2w")[-1]) % 3 for case in part}) == 1
    assert "secret" not in repr(cases)


def test_one_series_folder_or_file_is_one_case(tmp_path):
    files = save(tmp_path / "t2", slices(voxels()))
    assert [case.image for case in read_cases(tmp_path / "t2", kind="volume")] == [tmp_path / "t2"]
    (case,) = read_cases(files[0], kind="volume")
    with pytest.raises(InputError, match="--split all"):
        select([case], "test", 0)


def test_a_flat_export_of_several_studies_is_sent_to_prepare(tmp_path):
    for patient in "ab":
        save(tmp_path, slices(voxels(), patient=patient))
    with pytest.raises(InputError, match="prepare"):
        read_cases(tmp_path, kind="volume")


def test_a_spreadsheets_list_equals_a_clean_one_and_survives_writing(listed, tmp_path):
    clean = listed("case,patient,image,split,fold", "007,007,@a.nii,train,1", "8,8,@b.nii,test,")
    saved = ["Case;Patient;Image;Split;Fold", "007;007;scans\\a.nii;Train;1,0", ";;;;", "8;8;@b.nii;TEST;-1"]
    assert listed(*saved) == clean and clean[0].name == "007"
    write_cases(tmp_path / "elsewhere" / "list.csv", clean)
    assert read_cases(tmp_path / "elsewhere" / "list.csv", kind="volume") == clean


def test_a_scan_on_another_windows_drive_keeps_its_whole_path(listed, tmp_path, monkeypatch):
    cases = listed("image", "@a.nii")
    with monkeypatch.context() as windows:
        windows.setattr("os.path.relpath", lambda path, start: ntpath.relpath(f"D:{path}", f"C:{start}"))
        write_cases(tmp_path / "list.csv", cases)
    assert read_cases(tmp_path / "list.csv", kind="volume") == cases


def test_rows_marked_val_take_the_place_of_the_fold(listed):
    rows = ["image,split,fold", "@a.nii,train,0", "@b.nii,train,1", "@c.nii,test,"]
    assert [names(select(listed(*rows), split, 1)) for split in ("train", "val", "test")] == ["a", "b", "c"]
    cases = listed(*rows, "@d.nii,val,")
    assert [names(select(cases, split, 1)) for split in ("train", "val", "all")] == ["ab", "d", "abcd"]


def test_a_blank_fold_follows_the_patients_other_scan(listed):
    assert [case.fold for case in listed("patient,image,split,fold", "p,@a.nii,train,", "p,@b.nii,train,3")] == [3, 3]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,007,@b.nii,test,", "one patient in"),
        ("b,007,@b.nii,train,2", "folds 1 and 2"),
        ("b,7,@b.nii,test,", "leading zeros"),
        ("b,0\xa007,@b.nii,test,", "spaces"),
        ("b,7.0,@b.nii,test,", "leading zeros"),
        ("b,#N/A,@b.nii,test,", "no patient"),
        ("b,#REF!,@b.nii,test,", "no patient"),
        ("b,00\u200b7,@b.nii,test,", "leading zeros"),
        ("b,1.2E+11,@b.nii,test,", "no patient"),
        ("A,q,@b.nii,test,", "twice"),
        ("b,q,@a.nii,test,", "one image"),
        ("b,q,@gone.nii,test,", "does not exist"),
        ("b,q,,test,", "no image"),
        ("b,,@b.nii,test,", "no patient"),
        ("b,q,@b.nii,,", "no split"),
        ("b,q,@b.nii,holdout,", "Use train"),
        ("b,q,@b.nii,train,1.5", "whole number"),
    ],
)
def test_a_list_that_could_leak_or_mislead_is_refused(listed, row, cause):
    with pytest.raises(InputError, match=cause):
        listed("case,patient,image,split,fold", "a,007,@a.nii,train,1", row)


@pytest.mark.parametrize("header", ["Patient ID,image,labels", "patient_id,image,mask", "subject,image,Label"])
def test_common_names_for_columns_are_not_ignored(listed, header):
    cases = listed(header, "p,@a.nii,@c.nii", "p,@b.nii,@d.nii")
    assert [(case.patient, case.label.name) for case in cases] == [("p", "c.nii"), ("p", "d.nii")]


def test_a_mistyped_column_is_refused_and_a_note_is_not(listed):
    with pytest.raises(InputError, match=r'"patinet".*"patient"'):
        listed("patinet,image", "p,@a.nii")
    assert names(listed("image,notes,age,psa", "@a.nii,fine,70,4")) == "a"


def pairs(header, values=("Doe", "Doe", "Roe", "Roe", "Poe", "Poe")):
    return [f"image,{header}", *(f"@{name}.nii,{value}" for name, value in zip("abcdef", values, strict=True))]


@pytest.mark.parametrize("header", ["MRN", "participant_id", "Patient Name", "PatientNumber", "Pat.-Nr.", "pid"])
def test_a_patient_column_under_another_name_groups_the_cases(listed, header):
    cases = listed(*pairs(header))
    assert [case.patient for case in cases[::2]] == [case.patient for case in cases[1::2]]
    assert len({case.patient for case in cases}) == 3
    assert ("Doe" in repr(cases)) == (header == "participant_id")


def test_a_filled_patient_column_wins_over_an_empty_one(listed):
    assert len({case.patient for case in listed(*pairs("MRN,patient"))}) == 3


@pytest.mark.parametrize("header", ["set", "partition", "Gruppe"])
def test_a_column_of_train_and_test_is_the_split(listed, header):
    splits = ["test"] * 4 + ["train"] * 2
    assert [case.split for case in listed(*pairs(header, splits))] == splits


@pytest.mark.parametrize(
    ("lines", "missing"),
    [(pairs("Pseudonym"), "patient"), (pairs("patient,held out", [f"p{n},{n // 3}" for n in range(6)]), "split")],
)
def test_an_unknown_column_that_could_be_the_patient_or_split_is_refused(listed, lines, missing):
    with pytest.raises(InputError, match=f'no column "{missing}"'):
        listed(*lines)
    assert len(listed(f"{lines[0]},patient,split".replace("patient,held", "subject,held"), *lines[1:])) == 6


@pytest.mark.parametrize("lines", [pairs("site"), pairs("PI-RADS"), pairs("accession", "123456")])
def test_columns_that_cannot_be_the_patient_or_split_do_no_harm(listed, lines):
    assert listed(*lines) == listed("image", *(f"@{name}.nii" for name in "abcdef"))


def test_the_list_decides_the_kind_of_data(listed, tmp_path):
    listed("image", "@a.nii")
    (tmp_path / "raw.csv").write_text("image\na.h5")
    assert [kind_of(tmp_path / name) for name in ("", "scans", "raw.csv")] == ["volume", "volume", "raw"]


def test_of_the_arrays_in_a_folder_only_kspace_is_a_case(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 32, 32), np.complex64))
    np.save(tmp_path / "mask.npy", np.ones((32, 32), bool))
    assert names(read_cases(tmp_path, kind=kind_of(tmp_path))) == "a"


def test_a_raw_file_named_after_its_patient_gives_a_neutral_case(tmp_path):
    header = "<h><subjectInformation><patientName>Roe^Jo</patientName></subjectInformation></h>"
    for name in ("roe_t1", "roe_t2", "scan"):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["kspace"], file["ismrmrd_header"] = 0, header
    cases = read_cases(tmp_path, kind="raw")
    assert len({case.name for case in cases}) == 3
    assert [(case.name[:4], case.patient[:4]) for case in cases] == [("case", "case")] * 2 + [("scan", "scan")]


def test_an_empty_folder_or_the_wrong_kind_of_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no"):
        read_cases(tmp_path, kind="volume")
    (tmp_path / "a.nii").touch()
    with pytest.raises(InputError, match="not raw k-space"):
        read_cases(tmp_path / "a.nii", kind="raw")
