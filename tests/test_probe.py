"""The probe's readings, on phantoms and on arms whose right reading is known."""

import runpy
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from skimage.metrics import structural_similarity

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, read_cases
from mri_bundles.io.volumes import write_volume
from mri_bundles.simulate.prostate import write_prostate_cohort
from mri_bundles.simulate.regions import brain_region, region_files
from mri_bundles.study.probe.arms import fully_sampled, network_arm
from mri_bundles.study.probe.measure import measure
from mri_bundles.study.probe.readings import Reader
from mri_bundles.study.probe.report.answer import Answer
from mri_bundles.study.probe.scans import opener
from mri_bundles.study.probe.settings import Probe
from mri_bundles.study.probe.sites import layouts
from mri_bundles.study.probe.strips import ALL_ROWS, Strips
from mri_bundles.study.reconstruct.scans import acquire
from mri_bundles.workflow.launch import load_model
from raw_scans import to_kspace, write_h5
from runs import BRAIN, RECON

trials = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/probe_trials.py")))
FIVE_MM, WITH_PHASE = Probe(sizes=(5,), sites=60), {"phase": True, "mask_seed": 0}


@pytest.fixture(scope="module")
def prostates(tmp_path_factory):
    return write_prostate_cohort(tmp_path_factory.mktemp("prostates"), patients=8, size=128, slices=8)


def model_of(bundle, overlay, **overrides):
    return load_model(bundle, ["inference", overlay], device="cpu", precision="fp32", **overrides)


def reading_of(arm, cases, probe=FIVE_MM, acquisition=WITH_PHASE):
    return trials.table_of(measure(probe, cases, arm, open_scan=opener(probe, cases, acquisition))).iloc[0]


def scan_of(case, probe=FIVE_MM):
    return opener(probe, [case], WITH_PHASE)(case)


def flat_scan(folder, shape=(64, 64, 3), pixel_mm=1.0, noise=0.01):
    voxels = np.random.default_rng(0).normal(100, noise, shape).astype(np.float32)
    write_volume(folder / "flat.nii.gz", voxels, np.diag([-pixel_mm, -pixel_mm, 3, 1]))
    return Case("flat", "flat", folder / "flat.nii.gz", acquired_lines=shape[0])


def test_a_gain_reads_as_the_scan_itself(prostates):
    for arm in (fully_sampled, trials.arm_of(trials.gain)):
        row = reading_of(arm, prostates[:3])
        assert (row.contrast_kept, row.false_contrast, row.detection_limit) == pytest.approx((1, 0, 0), abs=1e-3)


def test_a_blur_loses_contrast_and_sharpening_adds_as_much(prostates):
    blurred, sharpened = (reading_of(trials.arm_of(change), prostates[:3]) for change in (trials.blur, trials.sharpen))
    assert 0.6 < blurred.contrast_kept < 0.8
    assert sharpened.contrast_kept == pytest.approx(2 - blurred.contrast_kept, abs=0.01)
    assert min(blurred.false_contrast, sharpened.false_contrast) > 0.02  # so neither passes for the scan


def test_painting_out_spots_loses_the_lesion_at_a_high_ssim(tmp_path):
    case = flat_scan(tmp_path, (192, 192, 3), noise=8)
    scan = scan_of(case).images
    assert 0.98 < structural_similarity(scan, trials.paint_out(scan, 1), data_range=scan.max(), channel_axis=0) < 1
    row = reading_of(trials.arm_of(trials.paint_out), [case])
    assert row.contrast_kept < 0.3 and row.detection_limit > 0.3 and row.verdict == "lost"


def test_an_arm_that_erases_every_lesion_and_makes_no_other_error_has_no_limit(prostates):
    row = reading_of(lambda scan: lambda factor, wanted: scan.images[wanted], prostates[:3])
    assert row.false_contrast == 0 and row.contrast_kept < 0.01
    assert row.detection_limit > 10 and row.verdict == "lost"


def test_the_limit_is_found_where_an_arm_stops_erasing(tmp_path):
    def arm(scan):
        return lambda factor, wanted: (scan.images * (factor if factor.min() < 0.5 else 1))[wanted]

    row = reading_of(arm, [flat_scan(tmp_path)])
    assert row.detection_limit == pytest.approx(0.5, abs=0.06)  # scaling from 30% alone would give no limit at all


def test_an_arm_that_erases_only_strong_lesions_does_not_pass(tmp_path):
    def arm(scan):
        return lambda factor, wanted: (scan.images * (factor if factor.min() > 0.5 else 1))[wanted]

    assert reading_of(arm, [flat_scan(tmp_path)]).detection_limit > 0.3


def test_added_spots_raise_the_false_contrast_and_the_limit(prostates):
    row = reading_of(trials.arm_of(trials.add_spots), prostates[:3])
    assert row.contrast_kept == pytest.approx(1, abs=0.15)
    assert row.detection_limit > row.false_contrast > 0.08 and row.largest_false_contrast > 0.25


def test_the_limit_holds_at_fresh_sites_in_other_patients(prostates):
    arm, probe = network_arm(model_of(RECON, "naive_phase", acceleration=2)), Probe(sizes=(5, 8))
    probed, others = prostates[:4], prostates[4:]
    table = trials.table_of(measure(probe, probed, arm, open_scan=opener(probe, probed, WITH_PHASE)))
    readers = [Reader(scan, arm(scan), probe.sizes, -1) for scan in map(opener(probe, others, WITH_PHASE), others)]
    fresh = trials.on_fresh_sites(table, readers, 60)
    assert fresh["found"].between(0.90, 0.99).all() and fresh["false"].between(0.02, 0.08).all(), fresh


@pytest.mark.parametrize("width", [64, 75])
def test_zero_filling_keeps_the_contrast_that_its_mask_predicts(tmp_path, width):
    """The object is even along each row, so that the magnitude of its aliasing is linear in the disc."""
    coils = np.array([1, 0.5j])[:, None, None] * np.ones((64, width)) * (np.abs(np.arange(64) - 32) < 26)[:, None]
    write_h5(tmp_path / "even.h5", to_kspace(coils + np.random.default_rng(0).normal(0, 1e-4, coils.shape))[None])
    cases, model = read_cases(tmp_path / "even.h5", kind="raw"), model_of(BRAIN, "naive", acceleration=4)
    expected = trials.kept_by_mask(acquire(model, cases[0]).kspace()[1], 5, (1, 1.2))
    probe = Probe(sizes=(5,), sites=20, pixel_mm=(1, 1.2))
    assert reading_of(network_arm(model), cases, probe).contrast_kept == pytest.approx(expected, abs=0.005)


def test_discs_lie_in_the_region_and_share_no_rows(prostates):
    scan = scan_of(prostates[0])
    reader = Reader(scan, fully_sampled(scan), (3, 12), -1)
    found = list(layouts(scan, reader.centres, dict.fromkeys(reader.discs.values(), 30), np.random.default_rng(0)))
    assert sum(len(sites) for layout in found for sites in layout.values()) == 60
    for layout in found:
        drawn = []
        for disc, sites in layout.items():
            for site in sites:
                disc.draw(factor := np.ones_like(scan.images), site[None], -1)
                drawn.append(factor < 1)
                assert scan.region[tuple(site)]
        for one, other in combinations(drawn, 2):
            assert not (one.any(2) & other.any(2)).any()
            assert not (one[1:] & other[:-1]).any() and not (one[:-1] & other[1:]).any()


def with_discs(arm, scan):
    reader = Reader(scan, arm, (5,), -1)
    return pd.concat(rows for rows, _ in reader.disc_sites({5: (0.3, 8)}, np.random.default_rng(0)))["reading"].values


def whole_volume(model, scan):
    def reconstruct(factor, wanted):
        return model.reconstruct(model.acquire(scan.volume_with(factor)))["pred"].numpy()[0].T[scan.slices[wanted]]

    return reconstruct


def test_strips_read_as_the_whole_scan_does_in_a_study(prostates):
    model, scan = model_of(RECON, "consistent", acceleration=4), scan_of(prostates[0])
    strips = network_arm(model)(scan)
    np.testing.assert_allclose(with_discs(strips, scan), with_discs(whole_volume(model, scan), scan), atol=0.01)
    assert isinstance(strips, Strips) and strips.rows != ALL_ROWS
    in_study = acquire(model, prostates[0]).reconstruct()[scan.slices]
    np.testing.assert_allclose(strips.plain, in_study, atol=1e-3 * in_study.max())


class FarSighted(torch.nn.Module):
    """It looks 30 rows away, mixes `depth` slices, and depends on the scale of its input."""

    def __init__(self, depth):
        super().__init__()
        self.depth = depth

    def forward(self, volume):
        return (volume + 0.5 * volume.roll((30, self.depth - 1), (3, 4))).tanh()


@pytest.mark.parametrize("depth", [1, 2])
def test_a_users_network_reads_as_on_the_whole_scan_whatever_it_declares(prostates, depth):
    network = {"_target_": "test_probe.FarSighted", "depth": depth}
    model, scan = model_of(RECON, "naive", network_def=network, slice_wise=True), scan_of(prostates[0])
    expected = with_discs(whole_volume(model, scan), scan)
    np.testing.assert_allclose(with_discs(network_arm(model)(scan), scan), expected, atol=1e-4)


def test_intervals_widen_when_patients_differ(prostates):
    def arm(scan):
        sigma_mm = 0.5 + 0.5 * prostates.index(scan.case)
        return lambda factor, wanted: trials.blur((scan.images * factor)[wanted], scan.pixel_mm[0], sigma_mm)

    unlike, alike = reading_of(arm, prostates[:3]), reading_of(trials.arm_of(trials.blur), prostates[:3])
    assert unlike.contrast_kept_high - unlike.contrast_kept_low > 0.3
    assert alike.contrast_kept_high - alike.contrast_kept_low < 0.1


def test_a_size_that_does_not_fit_is_refused(tmp_path):
    case = flat_scan(tmp_path, (32, 32, 3), pixel_mm=0.5)
    with pytest.raises(InputError, match=r"12 mm does not fit .*flat\.nii\.gz"):
        measure(Probe(), [case], fully_sampled)


@pytest.mark.parametrize(("voxels", "message"), [(0, "is empty"), (1, "5 mm does not fit")])
def test_a_region_without_room_is_refused(tmp_path, voxels, message):
    case, mask = flat_scan(tmp_path), np.zeros((64, 64, 3), np.uint8)
    mask[30, 30, 1] = voxels
    (tmp_path / "masks").mkdir()
    write_volume(tmp_path / "masks/flat.nii.gz", mask, np.diag([-1, -1, 3, 1]))
    with pytest.raises(InputError, match=message):
        measure(replace(FIVE_MM, regions=tmp_path / "masks"), [case], fully_sampled)


def test_a_mask_is_named_after_its_case_or_its_scan_but_is_never_shared(tmp_path):
    for name in ("a", "b_t2", "t2"):
        (tmp_path / f"{name}.nii.gz").touch()
    cases = [
        Case(name, name, Path(name, f"{file}.mha")) for name, file in zip("abc", ["t2", "b_t2", "t2"], strict=True)
    ]
    assert region_files(tmp_path, cases[:2]) == {"a": tmp_path / "a.nii.gz", "b": tmp_path / "b_t2.nii.gz"}
    with pytest.raises(InputError, match='no mask for "c"'):
        region_files(tmp_path, cases)


def test_the_prostates_default_region_leaves_out_a_dark_rectum(tmp_path):
    voxels = np.full((64, 64, 3), 100, np.float32)
    voxels[:, 42:] = 40
    write_volume(tmp_path / "scan.nii.gz", voxels, np.diag([-1, -1, 3, 1]))
    scan = scan_of(Case("scan", "scan", tmp_path / "scan.nii.gz"))
    assert (scan.images[scan.region] == 100).all() and scan.region[1].sum() > 1000


def test_the_brains_default_region_leaves_out_scalp_fluid_and_the_top_of_the_head():
    y, x = np.ogrid[-100:100:2, -100:100:2]
    distance = np.hypot(y, x)
    head = np.select([distance < 10, distance < 68, distance < 74, distance < 80], [0.1, 1, 0.2, 1.2], 0)
    images = np.stack([head, 1.0 * (distance < 40)], -1)
    region = brain_region(images, (2, 2))
    assert region[(distance > 14) & (distance < 60), 0].all()
    assert not region[(distance < 8) | (distance > 68), 0].any() and not region[..., 1].any()


def answer_of(**verdicts):
    measures = {"contrast_kept": 0.9, "largest_false_contrast": 0.1, "size_mm": 5, "patients": 2}
    measures |= {"detection_limit": 0.25, "detection_limit_low": 0.2, "detection_limit_high": 0.35}
    rows = [{"arm": arm, "acceleration": int(arm[1]), "verdict": said} | measures for arm, said in verdicts.items()]
    return Answer(pd.DataFrame(rows), 5, -0.3)


def test_the_answer_names_the_highest_acceleration_and_its_doubt():
    sure = answer_of(R2="kept", R4="kept", R8="probably lost")
    assert sure.headline.startswith("R4 is the highest acceleration that keeps a lesion of 5 mm that is 30% darker")
    assert "R8 might keep it too" in sure.evidence and "hold for these scans only" in sure.intervals
    unsure = answer_of(R2="kept", R4="probably kept", R8="lost")
    assert unsure.headline.startswith("R4 is probably") and "surely kept with R2" in unsure.evidence
    assert answer_of(R4="lost").headline.startswith("No arm keeps")
    assert answer_of(R4="probably lost").headline.startswith("Probably no arm keeps")
    assert "No higher acceleration was tried" in answer_of(R4="kept").evidence
    spotted = replace(sure, rows=sure.rows.assign(largest_false_contrast=0.4))
    assert "false spots, up to 40% darker" in spotted.evidence and "false spots" not in sure.evidence
