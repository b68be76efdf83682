import html
import json
import re
import shutil

import numpy as np
import pytest
from scipy import stats

from mri_bundles.cli import main
from mri_bundles.io.tables import read_table, write_table
from mri_bundles.io.volumes import write_volume
from mri_bundles.study.changes import changes, operating_threshold
from mri_bundles.study.report.pictures import panel
from mri_bundles.study.tables import Tables, image_file
from studies import ARMS, CASES, INVENTED, LOST, finding, write_study


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    settings = write_study(tmp_path_factory.mktemp("study"), title="<u>Title</u>")
    main(["study", str(settings), "--from-tables"])
    return settings.parent


def test_an_equal_arm_is_non_inferior_and_one_that_loses_half_is_inferior(output):
    _, same, lossy = json.loads((output / "tables/results.json").read_text())["arms"]
    assert (same["verdict"], same["lesions_lost"], same["bound_low"], same["permutation_p"]) == (
        "non-inferior",
        0,
        0,
        1,
    )
    assert (lossy["verdict"], lossy["permutation_p"]) == ("inferior", 1 / 252)
    assert (lossy["difference"], lossy["ssim"]) == pytest.approx((-0.5, 0.9145))
    assert lossy["bound_low"] < lossy["difference_low"] < -0.5 < lossy["difference_high"] < lossy["bound_high"]
    changed = [
        (row["case"], row["status"]) for row in read_table(output / "tables/changes.csv") if row["status"] != "kept"
    ]
    assert changed == [*((case, "lost") for case in LOST), (INVENTED, "invented")]


def test_the_same_findings_on_other_images_prove_nothing_in_thirty_patients(output, tmp_path):
    shutil.copytree(output / "tables", tmp_path / "tables")
    quality = read_table(path := tmp_path / "tables/image_quality.csv")
    quality[len(CASES)]["nmse"] = 1e-6  # one scan of the arm "same"
    write_table(path, quality)
    main(["study", str(shutil.copy(output / "study.yaml", tmp_path)), "--from-tables"])
    same = json.loads((tmp_path / "tables/results.json").read_text())["arms"][1]
    exact = stats.binomtest(0, 30).proportion_ci(1 - 2 * 0.0125).high
    assert (same["verdict"], same["difference"], same["bound_low"]) == ("inconclusive", 0, pytest.approx(-exact))
    assert "at least 86 patients with lesions" in (tmp_path / "report.html").read_text()  # 0.95 ** 86 < 0.0125


def test_the_reports_numbers_are_the_tables(output):
    table = re.search(r'<table id="arms">.*?</table>', (output / "report.html").read_text(), re.S)[0]
    shown = re.findall(r"-?\d\.\d{3}", table.split("<tr>")[-1].replace("−", "-"))
    row = read_table(output / "tables/arms.csv")[-1]
    columns = "ssim ssim_low ssim_high pauc_normalised pauc_normalised_low pauc_normalised_high"
    columns += " difference difference_low difference_high lesion_ssim pauc ap"
    assert shown == [f"{float(row[column]):.3f}" for column in columns.split()]


def test_the_report_is_one_file_that_names_phantoms_first_and_keeps_names_as_text(output):
    page = (output / "report.html").read_text()
    assert page.index("Phantoms, not patients") < page.index("<h1>") < page.index("non-inferior</span>")
    assert "same is a copy of R1" in page
    for name in (CASES[0], ARMS[-1], "<u>Title</u>"):
        assert name not in page
        assert html.escape(name) in page
    assert {link[:5] for link in re.findall(r'(?:src|srcset|href)="([^"]*)', page)} == {"data:"}
    assert not [table for table in output.rglob("*.csv") if re.search("(^|,)=", table.read_text(), re.M)]
    assert len(list(output.glob("figures/*.pdf"))) == len(list(output.glob("figures/*.png"))) == 4


def test_a_new_margin_is_judged_from_the_tables_alone(output, tmp_path, capsys):
    shutil.copytree(output / "tables", tmp_path / "tables")
    (tmp_path / "study.yaml").write_text((output / "study.yaml").read_text() + "margin: 0.45\n")
    main(["study", str(tmp_path / "study.yaml"), "--from-tables"])
    assert "-0.500  inconclusive" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("lesions_become", "cause"),
    [
        ({"kind": "false_positive"}, "So few cases allow no verdict"),
        ({"kind": "miss"}, "This detector allows no verdict"),
    ],
)
def test_no_lesions_or_a_blind_detector_get_a_report_without_a_verdict(output, tmp_path, lesions_become, cause):
    shutil.copytree(output / "tables", tmp_path / "tables")
    findings = tmp_path / "tables/findings.csv"
    write_table(findings, [row | lesions_become if row["lesion"] == "1" else row for row in read_table(findings)])
    main(["study", str(shutil.copy(output / "study.yaml", tmp_path)), "--from-tables"])
    assert cause in (tmp_path / "report.html").read_text()
    assert [row["verdict"] for row in read_table(tmp_path / "tables/arms.csv")] == ["", "no verdict", "no verdict"]


def test_candidates_are_paired_by_place_and_judged_at_the_references_threshold():
    before = [("hit", 0.8, 0), ("false_positive", 0.6, 20), ("false_positive", 0.5, 40), ("false_positive", 0.2, 60)]
    after = [("hit", 0.15, 0), ("false_positive", 0.7, 22), ("false_positive", 0.9, 61), ("false_positive", 0.1, 80)]
    rows = [finding(arm, "c", k, value, x=x) for arm, found in (("R1", before), ("a", after)) for k, value, x in found]
    tables = Tables({"c": "1"}, rows, [], {})
    assert operating_threshold(tables, 2) == 0.2
    seen = [(row["x"], row["status"], row["reference_confidence"]) for row in changes(tables, "a", 0.2)]
    assert seen == [(61, "invented", 0.2), (0, "lost", 0.8), (40, "lost", 0.5), (22, "kept", 0.6)]


@pytest.mark.parametrize(("old", "new", "status"), [(0.2, 0, "lost"), (0, 0.2, "gained"), (0.2, 0.1, "missed")])
def test_a_faint_lesion_changes_only_by_vanishing_or_appearing(old, new, status):
    rows = [finding(arm, "c", "hit" if value else "miss", value) for arm, value in (("R1", old), ("a", new))]
    assert [row["status"] for row in changes(Tables({"c": "1"}, rows, [], {}), "a", 0.5)] == [status]


def test_a_panel_rings_the_finding_with_the_patients_left_on_the_right(tmp_path):
    image = np.zeros((100, 100, 3), np.float32)
    image[:, :, 0], image[10, 90, 2] = 0.5, 1  # in RAS: far to the patient's left, and anterior
    for arm in ("R1", "a"):
        write_volume(image_file(tmp_path, arm, "c"), image, np.eye(4))
    row = finding("a", "c", "hit", 0.1, x=10) | {"y": 90, "reference_confidence": 0.9}
    tile = panel(tmp_path, [row], 0.5).tiles[1]
    assert np.argwhere(tile.pixels).tolist() == [[9, 53]]
    assert (tile.ring[:2], tile.found) == ((53.5 / 64, 9.5 / 64), False)
