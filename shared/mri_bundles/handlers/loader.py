"""Giving an evaluator its weights."""

from mri_bundles.errors import InputError
from mri_bundles.workflow.cohort import Cohort
from mri_bundles.workflow.distributed import say
from mri_bundles.workflow.engines import Evaluator
from mri_bundles.workflow.weights import Weights


class CheckpointLoader:
    """Loads the `weights` as the evaluator is built, so that any which a caller then puts in are the ones that count.

    Scoring a "test" `cohort` that the weights have seen is refused. MONAI's federated client knows this handler by its
    name, and switches it off.
    """

    def __init__(self, *, weights: Weights, cohort: Cohort | None = None, split: str = "all") -> None:
        self.weights, self.cohort, self.split = weights, cohort, split

    def attach(self, engine: Evaluator) -> None:
        if not len(engine.data_loader.dataset):
            return  # MONAI's checks build an evaluator without scans or weights, and it refuses to run
        seen = self.weights.load_into(engine.network)
        scans = self.cohort.fingerprints if self.cohort and seen else {}
        if known := [name for name, found in scans.items() if found in seen]:
            problem = f"{len(known)} of the {len(scans)} cases were used to train or validate these weights"
            if self.split == "test":
                raise InputError(
                    f'{problem}, such as "{known[0]}", so they are not a fair test. Give the training\'s case list.'
                )
            say(f"note: {problem}, so the scores are optimistic")
