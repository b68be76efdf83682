"""The pipeline: cases → images → heatmaps → scores → tables."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pandas as pd

from mri_bundles.io.cases import Case
from mri_bundles.io.scan_files import scan_files
from mri_bundles.study.checks import Checks
from mri_bundles.study.detect.steps import detection_steps
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.plan import DETECTOR, Plan
from mri_bundles.study.provenance.record import provenance
from mri_bundles.study.steps.ledger import key_of
from mri_bundles.study.steps.steps import CaseStep, Later, Step, Steps, on_main, release_key
from mri_bundles.study.tables import FILES, Row, Tables, read_frame, table
from mri_bundles.study.train.trainings import trainings


class Run:
    """Calling it fills tables/. Small trainings may go `side_by_side`; else each has all cores and the terminal."""

    def __init__(self, plan: Plan, steps: Steps, *, side_by_side: bool = False) -> None:
        self.plan, self.steps, self.side_by_side = plan, steps, side_by_side
        self.study, self.layout, self.ledger = plan.study, plan.layout, steps.ledger
        self.checks = Checks(plan, steps)
        self.arms = [arm.name for arm in self.study.arms]
        self.whole_scans = not (self.study.probe and self.study.probe.only)
        # A raw scan's mask is seeded by its file name.
        self.scans = {
            case: (self.ledger.content(scan_files(case.image)), case.image.name, case.acquired_lines)
            for case in plan.cases
        }

    def __call__(self) -> None:
        """Whatever needs no training goes first, so that a fault in a folder or a command shows at once."""
        self.checks.models()
        self.steps.by_case([self._reference()])
        self.checks.refuse_seen_tests()
        self.checks.say_what_the_cohort_allows()

        waiting = [name for name, maker in self.plan.makers.items() if maker.job.awaits_training]
        ready = [arm for arm in self.arms if arm not in waiting]
        self._make_images(ready[1:])
        detected = ready if self.plan.program else []
        self._detect(detected)
        self._train()
        self._make_images(waiting)
        self._detect([arm for arm in self.arms if arm not in detected])
        self.steps.by_case([self._scores(arm) for arm in self.arms if self.whole_scans])
        self._collect(self._probe())

    def _reference(self) -> CaseStep:
        def outputs(case: str) -> list[Path]:
            return [*self._image_files(REFERENCE, case), *[self.layout.mask(case)] * (case in labelled)]

        labelled = {case.name for case in self.scans if case.label}
        masks = {case: case.label and self.ledger.content(scan_files(case.label)) for case in self.scans}
        work = partial(Later("reconstruct.reference:write_references"), self.layout)
        return CaseStep(
            f"images of {REFERENCE}", {case: (self.scans[case], masks[case]) for case in masks}, outputs, work
        )

    def _make_images(self, arms: Sequence[str]) -> None:
        steps = [self._images(arm) for arm in arms if self.whole_scans]
        self.steps.by_case(steps)

    def _images(self, arm: str) -> CaseStep:
        name, outputs = f"images of {arm}", partial(self._image_files, arm)
        if files := self.plan.outside.get(arm):
            inputs = {
                case: (scan, self.ledger.content(scan_files(files[case.name]))) for case, scan in self.scans.items()
            }
            return CaseStep(
                name, inputs, outputs, partial(Later("reconstruct.images:from_folder"), self.layout, arm, files)
            )
        maker = self.plan.makers[arm]
        key = maker.key(self.ledger)
        inputs = {case: (scan, key) for case, scan in self.scans.items()}
        work = Later("reconstruct.images:from_command" if maker.command else "reconstruct.images:from_bundle")
        return CaseStep(name, inputs, outputs, partial(work, self.layout, maker), whole=bool(maker.command))

    def _image_files(self, arm: str, case: str) -> list[Path]:
        return [self.layout.image(arm, case), self.layout.facts(arm, case)]

    def _train(self) -> None:
        steps: dict[str, Step] = {}  # two arms may share a training
        for job in [job for job in self.plan.jobs.values() if job.awaits_training]:
            cases = [case for case in self.plan.listed if case.split != "test"]
            trained, own = trainings(job, self.study.cases, cases, self.ledger, labels=job.name == DETECTOR)
            self.plan.update(trained)
            steps |= {step.name: step for step in own}
        if self.side_by_side:
            self.steps.side_by_side(list(steps.values())[::-1])  # the detector's short ones fill the gaps
        else:
            for step in steps.values():
                self.steps.here(step)
        if steps:
            self.checks.models()
            self.checks.refuse_seen_tests()

    def _detect(self, arms: Sequence[str]) -> None:
        if self.study.detector:
            self.steps.by_case(detection_steps(self.plan, self.ledger, arms))

    def _scores(self, arm: str) -> CaseStep:
        def read(case: Case) -> list[Path]:
            files = [self.layout.image(arm, case.name), self.layout.facts(arm, case.name)]
            files += [self.layout.image(REFERENCE, case.name), *[self.layout.mask(case.name)] * bool(case.label)]
            if folds is not None:
                files += [
                    self.layout.heatmap(REFERENCE, case.name),
                    *self.layout.heatmaps(arm, case.name, folds).values(),
                ]
            return files

        folds, scoring = self.plan.folds, self.plan.scoring
        inputs = {case: (self.ledger.content(read(case)), asdict(scoring)) for case in self.plan.cases}
        work = partial(Later("score.cases:score_cases"), self.layout, arm, scoring, folds)
        return CaseStep(f"scores of {arm}", inputs, lambda case: [self.layout.scores(arm, case)], work)

    def _probe(self) -> dict[str, Path]:
        """Probe R1 and every arm that reconstructs. Returns each one's table of sites."""
        if not (probe := self.study.probe):
            return {}
        regions = self.ledger.content([probe.regions] if probe.regions else [])
        shared = (asdict(probe) | {"regions": regions, "only": None}, self._data(), self.study.seed)
        steps, files = [], {}
        for arm in (arm for arm in self.arms if arm not in self.plan.outside):
            maker, folder = self.plan.makers.get(arm), self.layout.probe(arm)
            files[arm] = folder / FILES["probe"]
            work = partial(Later("probe.measure:probe_arm"), probe, self.plan.cases, maker, files[arm], self.study.seed)
            step = Step(f"probe of {arm}", release_key(shared, maker and maker.key(self.ledger)), [folder], work)
            steps.append((self.checks.parameters[maker.job.name] if maker else 0, step))
        self.steps.side_by_side([step for _, step in sorted(steps, key=lambda pair: -pair[0])])  # the longest first
        return files

    def _data(self) -> str:
        masks = [self.layout.mask(case.name) for case in self.plan.cases if case.label]
        return key_of([(case.name, scan) for case, scan in self.scans.items()], self.ledger.content(masks))

    def _collect(self, probed: dict[str, Path]) -> None:
        cases = self.plan.cases
        scored = {
            (arm, case.name): self.layout.scores(arm, case.name)
            for arm in self.arms
            for case in cases
            if self.whole_scans
        }
        numbers = {patient: str(n) for n, patient in enumerate(dict.fromkeys(case.patient for case in cases), 1)}
        listed = [
            {"case": case.name, "patient": numbers[case.patient], "source": case.source or "real"}
            | {"contrast": self.checks.scans[case.name].get("contrast", "")}
            for case in cases
        ]
        facts = provenance(self.plan, self.checks, self.ledger, data=self._data())
        key = release_key(self.ledger.content([*scored.values(), *probed.values()]), listed, facts)
        outputs = [self.layout.tables / name for name in (*FILES.values(), "provenance.json")]
        work = partial(_save_tables, self.study.output, facts, listed, scored, probed)
        self.steps.here(Step("tables", key, outputs, partial(on_main, work)))


def _save_tables(
    output: Path, facts: Row, cases: list[Row], scored: dict[tuple[str, str], Path], probed: dict[str, Path]
) -> None:
    rows: dict[str, list[Row]] = {"quality": [], "findings": [], "lesions": []}
    not_searched = 0
    for (arm, case), file in scored.items():
        scores = json.loads(file.read_bytes())
        not_searched += scores.get("not_searched", 0)
        for name, found in rows.items():
            found += [{"arm": arm, "case": case} | row for row in scores.get(name, [])]
    sites = [read_frame(file, "probe").assign(arm=arm) for arm, file in probed.items()]
    ours = facts["detector"] and facts["detector"]["kind"] == "ours"
    Tables(
        output,
        facts | {"lesions_outside_crop": not_searched if ours else 0},
        table("cases", cases),
        **{name: table(name, found) for name, found in rows.items()},
        probe=pd.concat(sites, ignore_index=True) if sites else pd.DataFrame(),
    ).save()
