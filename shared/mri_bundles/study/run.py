"""Making the arms and scoring them. Each goes the same way: DLRecon's resampling and crop, then the detector."""

import json
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mri_bundles.io.cases import write_cases
from mri_bundles.io.tables import read_table
from mri_bundles.study.jobs import Job, Jobs
from mri_bundles.study.ledger import key_of
from mri_bundles.study.plan import DETECT, EVALUATE, Plan
from mri_bundles.study.provenance import provenance
from mri_bundles.study.settings import REFERENCE, Arm
from mri_bundles.study.tables import FILES, Row, Tables, arm_folder, image_file, parsed
from mri_bundles.workflow.distributed import barrier, is_main

PACKAGES = ("mri-bundles", "monai", "torch", "numpy", "scipy")


@dataclass(frozen=True)
class Images:
    """An arm's finished images: the `key` of their step, and the files that they were made from."""

    key: str
    sources: list[Path]


class Run:
    """Calling it fills tables/. Its steps can also be taken one by one, by several processes at once."""

    def __init__(self, plan: Plan, jobs: Jobs) -> None:
        self.plan, self.study, self.jobs, self.ledger = plan, plan.study, jobs, jobs.ledger
        if is_main():
            write_cases(plan.scored_list, plan.cases)
        barrier()
        self.data = jobs.cases_key(plan.cases, labels=True)

    def __call__(self) -> None:
        detector, keys, made_from = self.train_detector(), [], {}
        for arm in sorted(self.study.arms, key=lambda arm: arm.model.train):  # what is quick goes first
            images = self.make_images(arm)
            keys += [images.key, self.detect(arm, detector)]
            made_from[arm.name] = self.ledger.content(images.sources)
        facts = provenance(self.plan, data=self.data, detector=self._hash(detector), arms=made_from)
        tables = [self.study.output / "tables" / name for name in FILES]
        self.ledger.step("tables", key_of(keys, facts), tables, lambda: self._collect(facts), alone=True)

    def train_detector(self) -> Path | None:
        """The checkpoint, given or trained, which holds "{fold}"; None in a study without a detector."""
        job = self.plan.detector
        return (job.model.checkpoint or self._train(job, self.plan.folds)) if job else None

    def make_images(self, arm: Arm) -> Images:
        """Train the arm's model if need be, then reconstruct the scans and score their quality."""
        job, places = self.plan.makers[arm.name], dict[str, Any]()
        if arm.folder or arm.name == REFERENCE:
            sources, places = self.plan.outside.get(arm.name, []), {"reconstructions": arm.folder or "scans"}
        elif checkpoint := self._train(job) if arm.model.train else arm.model.checkpoint:
            sources, places = [checkpoint], {"checkpoint": checkpoint}
        elif sources := job.starter():
            places = {"checkpoint": sources[0]}
        inputs = (self.data, self.ledger.content(sources), arm.name == REFERENCE)
        return Images(self._evaluate(job, arm, "reconstruction", inputs, save_images=True, **places), sources)

    def detect(self, arm: Arm, checkpoint: Path | None) -> str | None:
        """Have the detector, if there is one, read the arm's images. Returns the step's key."""
        if not self.plan.detector:
            return None
        images = [image_file(self.study.output, arm.name, case.name) for case in self.plan.cases]
        job = replace(self.plan.detector, name=f"detection on {arm.name}")
        inputs = ((self.data, self._hash(checkpoint)), self.ledger.content(images))
        return self._evaluate(job, arm, "detection", inputs, checkpoint=checkpoint, reconstructions=images[0].parent)

    def _hash(self, detector: Path | None) -> str:
        return self.ledger.content(self.plan.fold_files(detector) if detector else [])

    def _evaluate(self, job: Job, arm: Arm, part: str, inputs: object, **overrides: Any) -> str:
        leading, split = DETECT if part == "detection" else EVALUATE, self.study.split
        folder = arm_folder(self.study.output, arm.name) / part
        return self.jobs.evaluate(
            job, leading, folder, (inputs, split), dataset_dir=self.plan.scored_list, split=split, **overrides
        )

    def _train(self, job: Job, folds: int = 0) -> Path:
        training = self.jobs.cases_key((case for case in self.plan.listed if case.split != "test"), labels=folds > 0)
        return self.jobs.train(job, self.study.cases, training, folds=folds)

    def _collect(self, facts: Row) -> None:
        output, cases = self.study.output, self.plan.cases

        def rows(table: str) -> list[Row]:
            files = {arm.name: arm_folder(output, arm.name) / table for arm in self.study.arms}
            return [{"arm": arm} | parsed(row) for arm, file in files.items() for row in read_table(file)]

        findings, outside = [], 0
        if self.plan.detector:
            summary = json.loads((arm_folder(output, REFERENCE) / "detection/summary.json").read_bytes())
            findings, outside = rows("detection/findings.csv"), summary["lesions_outside_crop"]
        facts = facts | {"lesions_outside_crop": outside, "versions": {name: version(name) for name in PACKAGES}}
        numbers = {patient: str(n) for n, patient in enumerate(dict.fromkeys(case.patient for case in cases), 1)}
        patients = {case.name: numbers[case.patient] for case in cases}
        Tables(patients, findings, rows("reconstruction/metrics.csv"), facts).save(output / "tables")
