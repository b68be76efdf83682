"""Our own detector's heatmaps."""

from dataclasses import replace

from mri_bundles.io.cases import Case
from mri_bundles.io.volumes import from_axial, write_volume
from mri_bundles.study.layout import Layout
from mri_bundles.study.steps.jobs import Job


def write_heatmaps(layout: Layout, job: Job, arm: str, cases: list[Case]) -> None:
    """The mean heatmap, and each fold's where there are folds."""
    model = job.load()
    for case in cases:
        result = model.reconstruct(model.load({"case": replace(case, image=layout.image(arm, case.name), label=None)}))
        affine = result["file_affine"].numpy()
        for file, heatmap in zip(
            layout.heatmaps(arm, case.name, job.folds).values(), result["pred"].numpy(), strict=True
        ):
            write_volume(file, from_axial(heatmap, affine), affine)
