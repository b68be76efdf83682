"""The checks that need the networks or the scans. All are made before anything is trained or reconstructed."""

import json
from dataclasses import replace
from functools import cached_property, partial

from mri_bundles.errors import InputError
from mri_bundles.io.cases import select
from mri_bundles.metrics.statistics import FEWEST_LESIONS, fewest_lesion_patients, too_few_for_a_verdict
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.plan import WITHOUT_DETECTOR, Plan
from mri_bundles.study.steps.jobs import Job
from mri_bundles.study.steps.steps import Steps, release_key
from mri_bundles.study.tables import Row
from mri_bundles.wording import counted
from mri_bundles.workflow.distributed import say


class Checks:
    """By job's name, it keeps each network's `parameters`, and the hashes of the scans that its weights have `seen`."""

    def __init__(self, plan: Plan, steps: Steps) -> None:
        self.plan, self.steps = plan, steps
        self.parameters: dict[str, int] = {}
        self.seen: dict[str, set[str]] = {}

    def models(self) -> None:
        """Build every network, with the user's imports, and load the weights that exist. Answers are remembered."""
        jobs = self.plan.jobs.values()
        untrained = [job for job in jobs if job.awaits_training]
        # Of a network that is yet to be trained, only the training can be built.
        bases = {job.name: "train" if job in untrained else "inference" for job in jobs}
        questions = {
            job.name: (release_key(job.key(self.steps.ledger, bases[job.name])), partial(job.inspect, bases[job.name]))
            for job in jobs
        }
        for name, answer in self.steps.remembered(questions).items():
            self.parameters[name], self.seen[name] = answer["parameters"], set(answer["seen"])
        for job in untrained:
            if self.parameters[job.name]:
                self._refuse_impossible_training(job)
            else:
                self.plan.update(replace(job, weights="none", folds=0))

    def _refuse_impossible_training(self, job: Job) -> None:
        cases = self.plan.study.cases
        if self.plan.study.split == "all":
            raise InputError(
                f"`split: all` would score the cases that {job.name} is trained on. "
                "Give it a `checkpoint`, or remove `split: all`."
            )
        if not job.folds:
            for split in ("train", "val"):
                select(self.plan.listed, split, 0)
            return
        if any(case.split == "val" for case in self.plan.listed):
            raise InputError(f'{cases} has "val" cases, so all folds would be alike. Mark them "train".')
        labelled = {case.patient: case.fold for case in self.plan.training_cases(job)}
        if empty := sorted(set(range(job.folds)) - set(labelled.values())):
            raise InputError(
                f"The detector needs a labelled training patient in each of {job.folds} folds, but {cases} has "
                f"{counted(len(labelled), 'such patient')}, and none in fold {empty[0]}. Add patients, or use the "
                f"shipped weights with `detector: {{overlays: [pretrained]}}`. {WITHOUT_DETECTOR}"
            )

    @cached_property
    def scans(self) -> dict[str, Row]:
        """By case, what was noted as R1 was written."""
        facts = partial(self.plan.layout.facts, REFERENCE)
        return {case.name: json.loads(facts(case.name).read_bytes()) for case in self.plan.cases}

    def seen_cases(self, job: Job) -> list[str]:
        return [case for case, facts in self.scans.items() if facts["fingerprint"] in self.seen[job.name]]

    def refuse_seen_tests(self) -> None:
        for job in self.plan.jobs.values():
            if self.plan.study.split == "test" and (seen := self.seen_cases(job)):
                raise InputError(
                    f"The weights of {job.name} were trained or validated on {len(seen)} of the "
                    f'{len(self.scans)} test cases, such as "{seen[0]}". Use the case list of that training, '
                    "or take those cases out of the test split."
                )

    def say_what_the_cohort_allows(self) -> None:
        study = self.plan.study
        if not study.detector:
            return
        lesions = sum(facts["lesions"] for facts in self.scans.values())
        patients = len({case.patient for case in self.plan.cases if self.scans[case.name]["lesions"]})
        needed = fewest_lesion_patients(study.analysis.margin, study.analysis.alpha / len(study.arms[1:]))
        found = f"The scored cases have {counted(lesions, 'lesion')} in {counted(patients, 'patient')}."
        if too_few_for_a_verdict(lesions, patients):
            say(
                f"\n{found} That is too few for any verdict: it takes {FEWEST_LESIONS} lesions in 2 patients or more.\n"
            )
        elif patients < needed:
            say(
                f"\n{found} That can show that an arm is inferior. To show that an arm as good as R1 is non-inferior "
                f"takes at least {needed} patients with lesions.\n"
            )
