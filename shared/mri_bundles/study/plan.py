"""What a study will score and with which jobs, checked against its files before any work."""

from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, read_cases, select
from mri_bundles.io.files import file_stem
from mri_bundles.io.scan_files import scan_files
from mri_bundles.io.volumes import volumes_by_name
from mri_bundles.study.jobs import Job
from mri_bundles.study.settings import Study
from mri_bundles.study.tables import PRIMARY, arm_folder
from mri_bundles.wording import counted, some

EVALUATE, DETECT = ["train", "evaluate"], ["train", "evaluate", "ensemble"]
_WITHOUT_DETECTOR = "To compare image quality alone, add this line to the study's YAML file:\n  detector: false"
_WITHOUT_TRAINING = """To compare every scan's image quality without training, add these lines to the study's YAML file:
  detector: false
  split: all
  paper_arms: false
  arms:
    R4 zero-filled: {overlays: [r4, naive_phase]}
    R4 consistent: {overlays: [r4, consistent], baseline: R4 zero-filled}"""


class Plan:
    """Of the `listed` cases, those of the split are `held_out`, and the `cases` among them can be scored."""

    def __init__(self, study: Study) -> None:
        self.study, self.scored_list = study, study.output / "scored_cases.csv"
        self.listed = read_cases(study.cases, kind="volume", seed=study.seed)
        if study.split == "test" and not any(case.split == "test" for case in self.listed):
            raise InputError(f"{study.cases} has no test case. Mark some in its `split` column. {_WITHOUT_TRAINING}")
        self.held_out = select(self.listed, study.split, 0)
        self.cases = [case for case in self.held_out if case.label or not study.detector]
        if not self.cases:
            raise InputError(
                f'No case in the split "{study.split}" of {study.cases} has a lesion mask in `label`. '
                + _WITHOUT_DETECTOR
            )
        self.detector = study.detector and Job("detector", "prostate_dldetect", study.detector, study.seed)
        self.detectors = self.detector.settings(*DETECT)["detectors"] if self.detector else []
        self.folds = sum(name != PRIMARY for name in self.detectors)
        self.makers = {
            arm.name: Job(f"images of {arm.name}", "prostate_dlrecon", arm.model, study.seed) for arm in study.arms
        }
        self.outside = {arm.name: _outside_images(arm.name, arm.folder, self.cases) for arm in study.arms if arm.folder}
        self._check_files()
        if study.detector and study.detector.train:
            self._check_folds()

    def fold_files(self, checkpoint: Path) -> list[Path]:
        return [Path(str(checkpoint).replace("{fold}", str(fold))) for fold in range(self.folds)]

    def check_configs(self) -> None:
        """The one check that needs MONAI, and so is left until there is work to do."""
        if self.detector:
            self.detector.check(*DETECT)
        for job in self.makers.values():
            job.check(*EVALUATE)

    def _check_files(self) -> None:
        study = self.study
        given = self.fold_files(study.detector.checkpoint) if study.detector and study.detector.checkpoint else []
        for arm in study.arms:
            starter = self.makers[arm.name].starter()
            given += [arm.model.checkpoint] if arm.model.checkpoint else starter
        if missing := [path for path in given if not path.is_file()]:
            raise InputError(f"There are no weights at {missing[0]}. Paths are relative to the study's YAML file.")
        # The study empties its arms' folders and rewrites its tables, so nothing given may lie there.
        given += [study.cases, *(arm.folder for arm in study.arms if arm.folder), *(case.image for case in self.listed)]
        own = [study.output / "tables", self.scored_list]
        own += [
            arm_folder(study.output, arm.name) / part for arm in study.arms for part in ("reconstruction", "detection")
        ]
        own = [path.resolve() for path in own]
        for path in map(Path.resolve, given):
            if any(path.is_relative_to(folder) for folder in own):
                raise InputError(f"{path} lies where the study writes its results. Copy it elsewhere.")

    def _check_folds(self) -> None:
        if any(case.split == "val" for case in self.listed):
            raise InputError(f'{self.study.cases} has "val" cases, so all folds would be alike. Mark them "train".')
        labelled = {case.patient: case.fold for case in self.listed if case.label and case.split == "train"}
        if empty := sorted(set(range(self.folds)) - set(labelled.values())):
            raise InputError(
                f"The detector needs a labelled training patient in each of {self.folds} folds, but "
                f"{self.study.cases} has {counted(len(labelled), 'such patient')}, and none in fold {empty[0]}. "
                f"Add patients, or give trained weights with `detector: {{checkpoint: ...}}`. {_WITHOUT_DETECTOR}"
            )


def _outside_images(arm: str, folder: Path, cases: list[Case]) -> list[Path]:
    images = volumes_by_name(folder)
    if missing := [file_stem(case.name) for case in cases if file_stem(case.name) not in images]:
        raise InputError(
            f'The arm "{arm}" has no image in {folder} for {some(missing)}. '
            "Every scored case needs one, named after the case."
        )
    return [file for case in cases for file in scan_files(images[file_stem(case.name)])]
