import html
import re

import numpy as np
import pytest

from mri_bundles.io.volumes import write_volume
from mri_bundles.study.pages.tables import Number, Table
from mri_bundles.study.report.answers import known, still_open, to_settle
from mri_bundles.study.report.findings import Findings
from mri_bundles.study.report.pictures import case_pictures
from reports import CASES, LOSSY, MILD, SHAPE, SPOT, add_images, detector_report, made_up, model, report


@pytest.fixture
def study(tmp_path_factory):
    return detector_report(tmp_path_factory.getbasetemp())


def words(file):
    body = file.read_text().partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


def test_the_verdict_shows_the_interval_that_it_rests_on(study):
    row = study.results.arms.iloc[-1]
    numbers = f"{row.difference:+.3f} ({row.bound_low:+.3f} to {row.bound_high:+.3f})".replace("-", "−")
    assert re.search(
        rf"{re.escape(LOSSY)} inferior {re.escape(numbers)} ?16 of 30 \(1 faint\) ?settled", words(study.file)
    )
    assert "(97.5% interval)" in words(study.file)


def test_the_report_says_what_flatters_an_arm_and_what_each_was_given(study):
    before_the_answer = words(study.file).partition("the detector finds")[0]
    assert "Phantoms, not patients" in before_the_answer
    assert f"{MILD} (2 of 30 scans)" in before_the_answer
    for phrase in ("Acquisition: simulated phase", "8-fold acceleration (15 of 60 lines kept; magnitude images)"):
        assert phrase in words(study.file)


def test_every_citation_in_the_methods_has_its_reference(study):
    paragraph, _, references = words(study.file).partition("To paste into a paper")[2].partition("We used mri-bundles")
    assert re.findall(r"\[(\d)\]", paragraph) == re.findall(r"\[(\d)\]", references) == ["1", "2", "3"]


def test_a_lesion_that_r1_did_not_flag_is_no_worst_case(study):
    findings = Findings(study.results, case_pictures(study.tables, {case: [] for case in CASES[:6]}))
    assert [change.row["case"] for change in findings.lists["faint"]] == [CASES[29]]
    assert [change.row["case"] for change in findings.lists["lost"][:14]] == CASES[:14]
    first = findings.worst_lesions(study.tables.arms)[0]
    assert first.title == "case05, lesion 1"  # both arms lose it
    assert [tile.note for tile in first.tiles] == [
        "0.850, flagged",
        "lost: 0.250, too low to flag",
        "lost: not detected",
    ]


def test_an_interval_below_zero_is_called_a_loss_even_without_a_verdict():
    scores = {"verdict": "inconclusive", "copy_of_r1": False, "difference_low": -0.2, "difference_high": -0.01}
    scores |= {"patients_needed": 1400, "expected_verdict": "inferior", "patients_needed_if_equal": np.nan}
    assert known(scores).endswith("The loss is between 0.010 and 0.200.")
    assert still_open(scores, 0.05) == "Whether the loss is larger than the margin of 0.05."
    assert to_settle(scores) == "About 1,400 patients in all would probably show that it is inferior."
    assert "too near the margin" in to_settle(scores | {"patients_needed": np.nan})


def test_a_close_up_rings_the_finding_with_the_patients_left_on_the_right(tmp_path):
    tables = add_images(made_up(tmp_path, [model("a")], lambda *_: 0.9, cases=["c"]))
    at = tuple(2.0 * np.array(SPOT))
    view = case_pictures(tables, {"c": [at]})["c"].close_up("", "", {"R1": "", "a": ""}, at, 2)
    stack, marker = view.tiles[0].stack, view.marker
    assert stack.slice(marker.slice)[round(marker.row), round(marker.column)] == 255
    assert stack.shape[1] < SHAPE[1]  # it is cropped, and the spot is 10 voxels from the right and 19 from the top
    assert (marker.slice, marker.row, stack.shape[2] - 1 - marker.column) == (2, 19, 10)


@pytest.mark.parametrize(("kind", "as_bright"), [("bundle", False), ("folder", True)])
def test_only_outside_images_are_shown_in_other_units_than_their_own(tmp_path, kind, as_bright):
    tables = add_images(made_up(tmp_path, [model("a", kind=kind)], lambda *_: 0.9, cases=["c"]))
    r1, arm = (stack.slice(3).mean() for stack in case_pictures(tables, {"c": []})["c"].stacks.values())
    assert (arm > 0.9 * r1) == as_bright


def test_pictures_are_made_again_only_when_an_image_changes(tmp_path):
    tables = add_images(made_up(tmp_path, [model("a")], lambda *_: 0.9, cases=["c"]))
    first = case_pictures(tables, {"c": []})["c"].stacks["a"].source
    made = first.stat().st_mtime_ns
    assert case_pictures(tables, {"c": []})["c"].stacks["a"].source.stat().st_mtime_ns == made
    write_volume(tables.image("a", "c"), np.ones(SHAPE, np.float32), np.diag([2.0, 2, 2, 1]))
    assert np.ptp(case_pictures(tables, {"c": []})["c"].stacks["a"].slice(0)) == 0
    assert not first.exists()


def test_a_brain_report_opens_with_the_winner_of_each_acceleration(tmp_path):
    level = {"zero": 0.7, "Multinet": 0.93, "Unet": 0.92, "one": 0.8, "other": 0.8}
    arms = [model(name, 4 if level[name] != 0.8 else 8, parameters=3_880_625) for name in level]
    lesions = [
        {
            "arm": arm,
            "case": case,
            "lesion": 1,
            "size_mm": 4,
            "x": 0,
            "y": 0,
            "z": 0,
            "contrast": kept,
            "contrast_kept": kept,
        }
        for arm, kept in (level | {"R1": 1}).items()
        for case in CASES
    ]

    def ssim(arm, n):
        return level[arm] + n / 10_000 + (-1) ** n * 0.01 * (arm == "one")

    tables = made_up(
        tmp_path, arms, ssim, organ="brain", contrasts=("T1", "FLAIR"), lesions=lesions, sources={"inserted": 30}
    )
    text = words(report(tables).file)
    assert "At R4, Multinet looks best, with an SSIM of 0.931. That is 0.010 above Unet (95% interval" in text
    assert re.search("At R8, (one and other|other and one) are too close to call", text)
    for phrase in (
        "It keeps 93% of the lesions' contrast",
        "The lesions are inserted",
        "3,880,625",
        "FLAIR",
        "Under 5 mm",
    ):
        assert phrase in text


@pytest.mark.parametrize(("lesion", "cause"), [(None, "So few cases allow"), (0.0, "This detector allows")])
def test_no_lesions_or_a_blind_detector_get_a_report_without_a_verdict(tmp_path, lesion, cause):
    tables = made_up(tmp_path, [model("a", 4)], lambda *_: 0.9, lambda *_: (lesion, 0.5))
    assert f"{cause} no verdict" in words(report(tables).file)


def test_names_stay_text_in_csv_and_latex():
    table = Table(
        "t", "50%", ["Arm", "SSIM"], [["=A1", Number(-0.12345, -0.2, 0.1)], [r"[a]\b_{c}^#&$~", Number(np.nan)]]
    )
    assert table.csv().splitlines() == [
        "\ufeffArm,SSIM,SSIM low,SSIM high",
        "'=A1,-0.12345,-0.2,0.1",
        r"[a]\b_{c}^#&$~,,,",
    ]
    assert r"=A1 & $-$0.123 ($-$0.200 to 0.100) \\" in table.latex()
    assert r"{[}a]\textbackslash{}b\_\{c\}\textasciicircum{}\#\&\$\textasciitilde{} & -- \\" in table.latex()
    assert r"\caption{50\%}" in table.latex()
