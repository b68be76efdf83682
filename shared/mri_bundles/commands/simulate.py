"""`mri-bundles simulate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mri_bundles.commands.arguments import between
from mri_bundles.errors import InputError
from mri_bundles.wording import counted, some


def add_arguments(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    prostate = kinds.add_parser("prostate", help="T2W phantoms with lesion masks")
    prostate.add_argument("--size", type=int, default=96, help="pixels across; 384 is a real-sized scan (default 96)")
    prostate.add_argument("--format", default="nifti", choices=("nifti", "dicom", "mha", "nrrd"))
    brain = kinds.add_parser("brain", help="multi-coil k-space in fastMRI's format")
    brain.add_argument("--images", type=Path, help="your own axial brain images, in place of phantoms")
    brain.add_argument("--labels", type=Path, help="with --images: lesion masks with the same file names")
    brain.add_argument("--size", type=between(32, 1024), nargs="+", help="default: 64, or 320 with --images")
    brain.add_argument("--coils", type=between(1, 128), nargs="+", default=[16], help="default: 16")
    brain.add_argument(
        "--variants",
        type=between(0, 999),
        default=0,
        help="with --images: files per training scan, each with its own pose, contrast, noise, size and coils",
    )
    for kind in (prostate, brain):
        kind.add_argument("--patients", type=between(1, 9999), default=20, help="number of phantoms (default 20)")
        kind.add_argument("--slices", type=between(1, 128))
    lesions = kinds.add_parser("lesions", help="copies of your prostate scans with inserted lesions, and their masks")
    lesions.add_argument("scans", type=Path, help="a folder of axial T2W scans, or a case list")
    lesions.add_argument(
        "--regions", type=Path, help="a folder of gland masks, named after the cases (default: the scan's middle)"
    )
    for flag, number, default, meaning in (
        ("--lesions", between(0, 20), (1, 3), "lesions in each scan"),
        ("--sizes", between(3, 40, float), (8, 24), "their longest diameter in mm"),
        ("--contrasts", between(0.05, 0.95, float), (0.2, 0.5), "how much darker than the gland; 0.3 is 30%%"),
    ):
        text = f"{meaning} (default {default[0]} {default[1]})"
        lesions.add_argument(flag, type=number, nargs=2, default=default, metavar=("LEAST", "MOST"), help=text)
    for kind, write in ((prostate, _prostates), (brain, _brains), (lesions, _lesions)):
        kind.add_argument("--output", type=Path, required=True, help="a new or empty folder")
        kind.add_argument("--seed", type=between(0, 2**31), default=0)
        kind.set_defaults(write=write)


def run(options: Namespace) -> None:
    folder = options.output
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Give a new folder, so that nothing is overwritten.")
    print(f"wrote {counted(options.write(options), 'case')}; give a bundle --dataset_dir {folder}")


def _shared(options: Namespace) -> dict[str, Any]:
    return {"seed": options.seed} | ({"slices": options.slices} if options.slices else {})


def _prostates(options: Namespace) -> int:
    from mri_bundles.simulate.prostate import write_prostate_cohort

    cases = write_prostate_cohort(
        options.output, patients=options.patients, size=options.size, file_format=options.format, **_shared(options)
    )
    return len(cases)


def _brains(options: Namespace) -> int:
    from mri_bundles.simulate.brain import write_brain_cohort, write_simulated_cohort

    folder, shared = options.output, _shared(options)
    sizes, coils = options.size or [320 if options.images else 64], options.coils
    if (options.variants and not options.images) or (len(sizes + coils) > 2 and not options.variants):
        raise InputError("Several sizes or coil counts need --variants, and --variants needs --images.")
    if options.labels and not options.images:
        raise InputError("--labels are the masks of --images. Give both.")
    if options.images:
        cases = write_simulated_cohort(
            folder, options.images, labels=options.labels, sizes=sizes, coils=coils, variants=options.variants, **shared
        )
    else:
        cases = write_brain_cohort(folder, patients=options.patients, size=sizes[0], coils=coils[0], **shared)
    return len(cases)


def _lesions(options: Namespace) -> int:
    from mri_bundles.io.cases import kind_of, read_cases
    from mri_bundles.simulate.lesion_cohort import write_lesion_cohort

    ranges = {name: getattr(options, name) for name in ("lesions", "sizes", "contrasts")}
    for name, (least, most) in ranges.items():
        if least > most:
            raise InputError(f"--{name} is {least} {most}. Give the smaller number first.")
    if kind_of(options.scans) == "raw":
        raise InputError(f"{options.scans} holds raw k-space, not prostate images. For it, use `mri-bundles probe`.")
    cases = read_cases(options.scans, kind="volume", seed=options.seed)
    rows = write_lesion_cohort(options.output, cases, regions=options.regions, seed=options.seed, **ranges)
    print(f"inserted {counted(len(rows), 'lesion')}; {options.output / 'inserted.csv'} lists them")
    names = [row["case"] for row in rows]
    if crowded := [case.name for case in cases if names.count(case.name) < options.lesions[0]]:
        print(f"note: fewer than {options.lesions[0]} fit into {some(crowded)}. Smaller --sizes make room.")
    if not options.regions:
        print("note: they lie in the middle of each scan, so some may miss the gland. --regions takes gland masks.")
    if unlabelled := sum(case.label is None for case in cases):
        print(
            f"note: {counted(unlabelled, 'scan')} had no lesion mask. A real lesion there counts as a false positive."
        )
    return len(cases)
