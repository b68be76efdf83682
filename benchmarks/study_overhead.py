"""How much of a study's processor time its networks take, and its peak memory.

    OMP_NUM_THREADS=1 python benchmarks/study_overhead.py study.yaml

Give the study all its weights, and an output folder that does not exist yet. It runs in this one process.
"""

import resource
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from mri_bundles.study.conduct import conduct
from mri_bundles.study.settings import read_study
from mri_bundles.workflow.engines import PrecisionInferer


def main() -> None:
    infer, in_networks = PrecisionInferer.__call__, []

    def timed(*arguments: Any, **keywords: Any) -> Any:
        start = time.process_time()
        result = infer(*arguments, **keywords)
        in_networks.append(time.process_time() - start)
        return result

    with mock.patch.object(PrecisionInferer, "__call__", timed):
        conduct(replace(read_study(Path(sys.argv[1])), processes=1))
    total, networks = time.process_time(), sum(in_networks)
    print(f"\n{total:.0f} s in all, imports included, and {networks:.0f} s in networks: {total / networks:.2f}×")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
