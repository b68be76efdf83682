"""`mri-bundles score`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--predictions", type=Path, required=True, metavar="DIR", help="heatmaps as NIfTI, MetaImage or NRRD")
    add("--labels", type=Path, required=True, metavar="DIR", help="lesion masks with the same file names")
    add("--output", type=Path, required=True, metavar="DIR", help="where summary.json and the tables go")
    add("--patients", type=Path, metavar="CSV", help="columns case and patient, where a patient has several cases")
    add("--fp-range", type=float, nargs=2, default=(0.1, 2.5), metavar=("LOW", "HIGH"), help="of the pAUC (0.1 2.5)")
    add = parser.add_argument_group("candidates").add_argument
    add("--candidates", choices=("dynamic", "none"), default="dynamic", help="none for finished detection maps")
    add("--peak-fraction", type=float, default=0.4, help="cut each candidate at this share of the peak (%(default)s)")
    add("--min-voxels", type=int, default=10, help="a candidate has more voxels than this (%(default)s)")
    add("--floor", type=float, default=0.01, help="stop when the peak is below this (%(default)s)")
    add("--most", type=int, default=5, help="candidates per case (%(default)s)")
    add = parser.add_argument_group("hits").add_argument
    add("--overlap", choices=("iou", "dice"), default="iou", help="the measure of overlap (%(default)s)")
    add("--min-overlap", type=float, default=0.1, help="the least overlap of a hit (%(default)s)")
    add("--prefer", choices=("confidence", "overlap"), default="confidence", help="overlap is PI-CAI's rule")


def run(options: argparse.Namespace) -> None:
    from mri_bundles.metrics.candidates import CandidateRule
    from mri_bundles.metrics.matching import HitRule
    from mri_bundles.score import score_folders

    dynamic = CandidateRule(options.peak_fraction, options.min_voxels, options.floor, options.most)
    summary = score_folders(
        options.predictions,
        options.labels,
        options.output,
        candidate_rule=dynamic if options.candidates == "dynamic" else None,
        hit_rule=HitRule(options.overlap, options.min_overlap, options.prefer),
        patient_list=options.patients,
        fp_range=options.fp_range,
    )
    print(
        "{cases} cases: {hits} of {lesions} lesions found, with {false_positives} false positives\n"
        "pAUC {pauc:.3f} (normalised {pauc_normalised:.3f}), AP {ap:.3f}, AUROC {auroc:.3f}".format(**summary)
    )
    print(f"Results are in {options.output}")
