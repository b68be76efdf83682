import json
import re

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from mri_bundles.cli import main
from mri_bundles.io.tables import read_table, write_table
from mri_bundles.study.pages.pictures import Stack
from mri_bundles.study.reader.agreement import agreement
from mri_bundles.study.reader.pairs import choose_cases, write_reader_study
from reports import CASES, LOSSY, add_images, confidences, made_up, model

PAIRS = [f"S12345-{number:02d}" for number in range(1, 31)]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return add_images(made_up(tmp_path_factory.mktemp("reader"), [model(LOSSY)], lambda *_: 0.9, confidences))


@pytest.fixture
def key(tmp_path):
    """As release 0.2.0 wrote it. The detector calls the first 15 pairs consistent."""
    rows = [f"{pair},case,0.1,{'in' * (n >= 15)}consistent,R1,R4 U-Net" for n, pair in enumerate(PAIRS)]
    (tmp_path / "reader_keys").mkdir()
    (tmp_path / "reader_keys/S12345.csv").write_text("\n".join(["pair,case,change,detector,a,b", *rows]))
    return tmp_path


def sheet(path, grades, **columns):
    write_table(path, [{"pair": pair, "grade": grade} | columns for pair, grade in zip(PAIRS, grades, strict=False)])
    return path


def write_set(tables, cases):
    name = write_reader_study(tables, LOSSY, choose_cases(tables, LOSSY, cases), seed=0)
    return tables.output / "reader" / name, tables.output / "reader_keys" / f"{name}.csv"


def test_neither_files_nor_brightness_tell_the_sides_apart(tables):
    folder, key_file = write_set(tables, 15)
    key, brighter = read_table(key_file), 0
    assert sum(row["a"] == "R1" for row in key) == 15
    assert [row["detector"] for row in key] != sorted(row["detector"] for row in key)
    assert {file.stem for file in folder.rglob("*.*")} == {"pairs", "sheet", *(row["pair"] for row in key)}
    assert not re.search(r"case\d|lossy|\bR1", (folder / "pairs.html").read_text())
    for row in key:
        both = Stack(folder / "images" / f"{row['pair']}.png", (14, 60, 60))
        a, b = np.array([both.slice(index) for index in range(14)], float).reshape(2, 7, 60, 60)
        r1, arm = (a, b) if row["a"] == "R1" else (b, a)
        assert np.abs(np.diff(r1)).mean() > 2 * np.abs(np.diff(arm)).mean()  # the key is right: R1 is the noisy side
        brighter += arm.mean() > r1.mean()
    assert 9 <= brighter <= 21


def test_the_set_has_the_largest_and_the_smallest_changes(tables):
    chosen = {row["case"]: row["detector"] for row in choose_cases(tables, LOSSY, 2)}
    assert chosen == dict.fromkeys(CASES[:2], "inconsistent") | dict.fromkeys(CASES[15:17], "consistent")


def test_a_rerun_keeps_a_filled_sheet_and_its_key_and_drops_the_unblinded_images_of_an_old_release(tables):
    folder, key_file = write_set(tables, 2)
    key, old_image = key_file.read_bytes(), folder / "images" / f"{folder.name}-01a.png"
    (folder / "sheet.csv").write_text(f"pair,grade\n{folder.name}-01,consistent\n")
    old_image.touch()
    assert write_set(tables, 2) == (folder, key_file) != write_set(tables, 3)
    assert key_file.read_bytes() == key and not old_image.exists()
    assert [reader["pairs"] for reader in agreement([folder / "sheet.csv"], tables.output)["readers"].values()] == [1]


def test_kappa_reads_a_sheet_as_a_spreadsheet_saves_it(key, capsys):
    grades = ["Consistent"] * 10 + ["minor  Variation"] * 5 + ["minor"] * 3 + ["INCONSISTENT "] * 12
    lines = [f"{pair};{grade};a, b" for pair, grade in zip(PAIRS, grades, strict=True)]
    (key / "sheet.csv").write_text(
        "\r\n".join(["My grades;;", "Pair;Grade;Comment", *lines, ";;"]), encoding="utf-8-sig"
    )
    main(["kappa", str(key / "sheet.csv"), "--key", str(key), "--output", str(key)])
    result = json.loads((key / "kappa.json").read_text())
    assert "kappa 0.80" in capsys.readouterr().out
    assert result["table"]["minor variation"] == {"consistent": 5, "inconsistent": 3}
    assert 0.3 < result["interval"][0] < result["kappa"] < result["interval"][1] <= 1
    main(["kappa", str(key / "sheet.csv"), "--key", str(key), "--minor", "inconsistent"])
    assert "kappa 0.67" in capsys.readouterr().out


def test_several_readers_are_compared_on_the_pairs_that_they_share(key):
    grades = np.random.default_rng(0).choice(["c", "i"], (3, 30), p=[0.7, 0.3])
    files = [sheet(key / f"{n}.csv", grades[n, : 30 - 5 * n], reader=name) for n, name in enumerate("ABC")]
    main(["kappa", *map(str, files), "--key", str(key), "--output", str(key)])
    result = json.loads((key / "kappa.json").read_text())
    assert result["readers"]["A"]["kappa"] == pytest.approx(cohen_kappa_score(grades[0], ["c"] * 15 + ["i"] * 15))
    assert result["between_readers"][0]["readers"] == ["A", "B"]
    assert result["between_readers"][0]["kappa"] == pytest.approx(cohen_kappa_score(*grades[:2, :25]))
    # Fleiss's kappa is Cohen's on all ordered couples of readers, pooled.
    couples = np.hstack([grades[[i, j], :20] for i in range(3) for j in range(3) if i != j])
    assert result["all_readers"]["kappa"] == pytest.approx(cohen_kappa_score(*couples))


def test_full_agreement_still_has_an_interval_and_one_grade_for_all_has_no_kappa(key, capsys):
    (perfect,) = agreement([sheet(key / "a.csv", "c" * 15 + "i" * 15)], key)["readers"].values()
    assert 0.7 < perfect["interval"][0] < 0.9 < perfect["kappa"] == perfect["interval"][1] == 1
    main(["kappa", str(sheet(key / "b.csv", "ccc")), "--key", str(key)])
    assert "No kappa" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("S12345-01,", "no grades yet"),
        ("S12345-01,consistant", 'Did you mean "consistent"'),
        ("S12345-01,c\nS12345-01,i", "graded twice"),
        ("S00000-01,c", "has no key to"),
        ("S12345-01,c,A\nS12345-02,c,B", "a file of their own"),
    ],
)
def test_kappa_refuses_a_sheet_that_it_cannot_trust(key, rows, cause):
    (key / "sheet.csv").write_text("pair,grade,reader\n" + rows)
    with pytest.raises(SystemExit, match=cause):
        main(["kappa", str(key / "sheet.csv"), "--key", str(key)])


@pytest.mark.parametrize(("second", "cause"), [("a.csv", "given twice"), ("a (1).csv", "both from the reader")])
def test_kappa_counts_no_reader_twice(key, second, cause):
    files = [str(sheet(key / name, "ci", reader="A")) for name in ("a.csv", second)]
    with pytest.raises(SystemExit, match=cause):
        main(["kappa", *files, "--key", str(key)])
