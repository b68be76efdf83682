import json
import subprocess
import sys

import numpy as np
import pytest
from picai_eval import evaluate
from report_guided_annotation import extract_lesion_candidates

from mri_bundles.cli import main
from mri_bundles.io.tables import read_table
from mri_bundles.io.volumes import read_volume, write_volume
from mri_bundles.metrics.candidates import extract_candidates

AFFINE = np.diag([0.5, 0.5, 3.0, 1.0])


def cubes(*corners_and_values):
    array = np.zeros((40, 30, 8), np.float32)
    for x, value in corners_and_values:
        array[x : x + 5, 10:15, 2:5] = value
    return array


@pytest.fixture
def folder(tmp_path):
    for case, heatmap, label in [("a", cubes((3, 0.75)), cubes((3, 2), (30, 1))), ("=1+1", cubes((9, 0.5)), cubes())]:
        write_volume(tmp_path / "predictions" / f"{case}.nii.gz", heatmap, AFFINE)
        write_volume(tmp_path / "labels" / f"{case}.nii.gz", label, AFFINE)
    return tmp_path


def arguments(folder, predictions="predictions", labels="labels"):
    return ["score", f"--predictions={folder / predictions}", f"--labels={folder / labels}", f"--output={folder}/out"]


def score(folder, *options, **folders):
    main([*arguments(folder, **folders), *options])
    return json.loads((folder / "out/summary.json").read_text())


def test_score_writes_the_summary_and_tables_without_importing_torch(folder):
    script = "import sys; from mri_bundles.cli import main; main(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *arguments(folder)], check=True)
    summary = json.loads((folder / "out/summary.json").read_text())
    assert [summary[key] for key in ("lesions", "hits", "false_positives", "pauc", "ap")] == [2, 1, 1, 1.2, 0.5]
    assert [row["case"] for row in read_table(folder / "out/metrics.csv")] == ["=1+1", "a"]
    assert "'=1+1" in (folder / "out/findings.csv").read_text()


def test_a_cropped_flipped_prediction_is_placed_by_geometry_and_the_lesion_outside_it_is_a_miss(folder):
    expected = score(folder)
    flipped = AFFINE @ [[-1, 0, 0, 19], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    write_volume(folder / "predictions/a.nii.gz", cubes((3, 0.75))[19::-1], flipped)
    assert score(folder) == expected


def test_a_patient_list_pools_the_cases_of_one_patient(folder):
    write_volume(folder / "predictions/=1+1.nii.gz", cubes((9, 0.9)), AFFINE)
    (folder / "patients.csv").write_text("Case;Patient\na;p\n=1+1;p\n")
    assert score(folder)["pauc"] == pytest.approx(1.0)
    assert score(folder, f"--patients={folder}/patients.csv")["pauc"] == pytest.approx(0.75)


@pytest.mark.parametrize(("rows", "cause"), [("a,007 =1+1,7", "leading zeros"), ("a,p =1+1,p a,q", "twice")])
def test_a_patient_list_that_would_miscount_the_patients_is_refused(folder, rows, cause):
    (folder / "patients.csv").write_text("case,MRN\n" + rows.replace(" ", "\n"))
    with pytest.raises(SystemExit, match=cause):
        score(folder, f"--patients={folder}/patients.csv")


@pytest.mark.parametrize("side", ["predictions", "labels"])
def test_an_unpaired_file_is_refused(folder, side):
    (folder / side / "a.nii.gz").unlink()
    with pytest.raises(SystemExit, match=f'{side} has no file for "a"'):
        score(folder)
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("heatmap", "shift", "options", "cause"),
    [
        (cubes((3, 9)) - 5, 0, [], "logits"),
        (cubes((3, 0.5), (5, 0.7)), 0, ["--candidates=none"], "is a heatmap"),
        (1 / (1 + np.exp(-cubes((3, 1)))), 0, [], "sigmoid had been applied twice"),
        (1 / (1 + np.exp(1 - 2 * cubes((3, 1)))), 0, [], "softmax had been applied twice"),
        (1 - cubes((3, 0.9)), 0, [], "probability of the background"),
        (cubes((3, 0.5)), 3, [], "does not line up"),
        (cubes((3, 0.5)), 100, [], "lies apart"),
    ],
)
def test_a_prediction_that_would_score_wrongly_is_refused(folder, heatmap, shift, options, cause):
    write_volume(folder / "predictions/a.nii.gz", heatmap, AFFINE + np.eye(4, k=3) * shift)
    with pytest.raises(SystemExit, match=cause):
        score(folder, *options)


def test_swapped_folders_are_refused(folder):
    with pytest.raises(SystemExit, match="swapped"):
        score(folder, predictions="labels", labels="predictions")


def test_real_masks_score_as_in_picai_eval(real_data, tmp_path):
    # The smallest files are the quickest for the reference; these span both its empty and its filled masks.
    files = sorted((real_data / "picai/expert").iterdir(), key=lambda path: path.stat().st_size)
    names = [path.name for path in files[:4] + files[30:40:2]]
    for side in ("expert", "ai_lesions"):
        (tmp_path / side).mkdir()
        for name in names:
            (tmp_path / side / name).symlink_to(real_data / "picai" / side / name)
    summary = score(tmp_path, "--candidates=none", "--prefer=overlap", predictions="ai_lesions", labels="expert")
    reference = evaluate(*([tmp_path / side / name for name in names] for side in ("ai_lesions", "expert")))
    hits = sum(is_lesion and confidence > 0 for is_lesion, confidence, _ in reference.lesion_results_flat)
    assert summary["hits"] == hits > 0
    assert (summary["ap"], summary["auroc"]) == pytest.approx((reference.AP, reference.auroc))


def test_candidates_of_a_real_heatmap_equal_the_reference(real_data):
    heatmap = read_volume(real_data / "picai/heatmaps/ProstateX-0004.nii.gz").array[100:290, 100:290]
    _, confidences, labels = extract_lesion_candidates(heatmap, "dynamic-v2")
    candidates = extract_candidates(heatmap)
    assert candidates.confidences.tolist() == [confidence for _, confidence in confidences] != []
    np.testing.assert_array_equal(candidates.labels, labels)
