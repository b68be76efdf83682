"""What a study will score and with which models, checked against its files before any work."""

from dataclasses import replace
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, read_cases, select
from mri_bundles.io.files import file_stem
from mri_bundles.io.formats import is_raw
from mri_bundles.io.raw import open_raw
from mri_bundles.io.volumes import volumes_by_name
from mri_bundles.study.detect.outside import Program, bundle_program
from mri_bundles.study.layout import ARM_PARTS, Layout
from mri_bundles.study.reconstruct.command import Reconstructor, result_file
from mri_bundles.study.reconstruct.maker import Maker
from mri_bundles.study.score.rules import scoring_of
from mri_bundles.study.settings import Arm, Study
from mri_bundles.study.steps.commands import Command
from mri_bundles.study.steps.jobs import FOLDS, Job, job_of
from mri_bundles.wording import some

DETECTOR = "the detector"
WITHOUT_DETECTOR = "To compare image quality alone, add this line to the study's YAML file:\n  detector: false"
_WITHOUT_TRAINING = """To compare every scan's image quality without training, add these lines to the study's YAML file:
  detector: false
  split: all
  paper_arms: false
  arms:
    R4 zero-filled: {{overlays: [r4, {zero_filling}]}}
    R4 consistent: {{overlays: [r4, consistent], baseline: R4 zero-filled}}"""


class Plan:
    """Of the `listed` cases, those of the split are `held_out`, and the `cases` among them can be scored.

    An arm has a `Maker`, or its `outside` images. The detector is our `detector`, a `program`, or folders of heatmaps.
    """

    def __init__(self, study: Study) -> None:
        self.study, self.layout = study, Layout(study.output)
        self.makers = {arm.name: self._maker(arm) for arm in study.arms[1:] if not arm.folder}
        self.detector, self.program = self._own_detector(), self._detector_program()
        self.scoring = scoring_of(study, self.detector)

        self.listed = read_cases(study.cases, kind=study.organ.kind, seed=study.seed)
        if study.split == "test" and not any(case.split == "test" for case in self.listed):
            advice = _WITHOUT_TRAINING.format(zero_filling=study.organ.zero_filling)
            raise InputError(f"{study.cases} has no test case. Mark some in its `split` column. {advice}")
        self.held_out = select(self.listed, study.split, 0)
        self.labelled = [case for case in self.held_out if case.label or not study.detector]
        if not self.labelled:
            raise InputError(
                f'No case in the split "{study.split}" of {study.cases} has a lesion mask in `label`. '
                + WITHOUT_DETECTOR
            )
        self.cases = self._with_fitting_coils(self.labelled)
        self.outside = {arm.name: _outside_images(arm.name, arm.folder, self.cases) for arm in study.arms if arm.folder}
        self._check_files()

    @property
    def jobs(self) -> dict[str, Job]:
        """By the name that messages use."""
        return {job.name: job for job in (self.detector, *(maker.job for maker in self.makers.values())) if job}

    def update(self, job: Job) -> None:
        """Replace the job of this name, once its weights are known."""
        self.detector = job if job.name == DETECTOR else self.detector
        for arm, maker in self.makers.items():
            self.makers[arm] = replace(maker, job=job) if maker.job.name == job.name else maker

    @property
    def folds(self) -> int | None:
        """None without a detector."""
        return (self.detector.folds if self.detector else 0) if self.study.detector else None

    def training_cases(self, job: Job) -> list[Case]:
        """Those that a training reads, validation included."""
        return [case for case in self.listed if case.split != "test" and (case.label or job.name != DETECTOR)]

    def _maker(self, arm: Arm) -> Maker:
        organ = self.study.organ
        job = job_of(f'the arm "{arm.name}"', organ.bundle, arm.model, self.study.seed)
        command = Reconstructor(self._command(arm.command, arm.name)) if arm.command else None
        return Maker(arm.name, organ.name, job, command)

    def _own_detector(self) -> Job | None:
        detector, bundle = self.study.detector, self.study.organ.detector_bundle
        if not (detector and bundle) or detector.command or detector.heatmaps or detector.bundle:
            return None
        job = job_of(DETECTOR, bundle, detector.model, self.study.seed)
        folds = job.weights == "trained" if detector.folds is None else detector.folds
        if folds and job.weights not in ("trained", "given"):
            raise InputError("This detector is not trained in folds. Remove `folds`.")
        return replace(job, folds=FOLDS * folds)

    def _detector_program(self) -> Program | None:
        detector = self.study.detector
        if detector and detector.bundle:
            return bundle_program(detector.bundle, detector.model, self.study.home, self.layout)
        return Program(self._command(detector.command, DETECTOR)) if detector and detector.command else None

    def _command(self, arguments: tuple[str, ...], owner: str) -> Command:
        command = Command(arguments, self.study.home, self.layout, owner)
        command.check()
        return command

    def _with_fitting_coils(self, cases: list[Case]) -> list[Case]:
        """Some networks take one number of coils. All arms are scored on the scans that every arm can take."""
        jobs = [maker.job for maker in self.makers.values() if self.study.organ.kind == "raw"]
        needs = {(job.value("coils"), job.value("compress_coils")) for job in jobs if not job.contract.any_coils}
        coils = {case: open_raw(case.image).coils for case in cases if needs}
        fitting = [case for case in cases if all(coils[case] == n or (more and coils[case] > n) for n, more in needs)]
        if not fitting:
            raise InputError(
                f"The arms take {' and '.join(str(count) for count, _ in needs)} coils, and the scans to score have "
                f"{sorted(set(coils.values()))}. Set `coils` or `compress_coils: true` in the study's `overrides`."
            )
        return fitting

    def _check_files(self) -> None:
        study = self.study
        given = [file for job in self.jobs.values() for file in job.weight_files()]
        given += [starter for job in self.jobs.values() if job.awaits_training and (starter := job.starter())]
        if missing := [path for path in given if not path.is_file()]:
            raise InputError(f"There are no weights at {missing[0]}. Paths are relative to the study's YAML file.")
        # The study rewrites its arms' folders and its tables, so nothing given may lie there.
        given += [study.cases, *(arm.folder for arm in study.arms if arm.folder)]
        given += [file for case in self.listed for file in (case.image, case.label) if file]
        given += [self.heatmap_folder(arm.name) for arm in study.arms if study.detector and study.detector.heatmaps]
        own = {self.layout.arm(arm.name, part).resolve() for arm in study.arms for part in ARM_PARTS}
        own.add(self.layout.tables.resolve())
        for path in map(Path.resolve, given):
            if own.intersection([path, *path.parents]):
                raise InputError(f"{path} lies where the study writes its results. Copy it elsewhere.")

    def heatmap_folder(self, arm: str) -> Path:
        assert self.study.detector
        return Path(str(self.study.detector.heatmaps).replace("{arm}", file_stem(arm)))


def _outside_images(arm: str, folder: Path, cases: list[Case]) -> dict[str, Path]:
    """A raw scan's image may also be an array, as a command writes it."""
    volumes = volumes_by_name(folder)
    found = {
        case.name: (result_file(folder, case.name) if is_raw(case.image) else None) or volumes.get(file_stem(case.name))
        for case in cases
    }
    if missing := [file_stem(case) for case, file in found.items() if not file]:
        raise InputError(
            f'The arm "{arm}" has no image in {folder} for {some(missing)}. '
            "Every scored case needs one, named after the case."
        )
    return {case: file for case, file in found.items() if file}
