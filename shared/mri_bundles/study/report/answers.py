"""The sentences that say what the numbers mean. The statistics are all in `analyse`."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

from mri_bundles.study.analyse import Results
from mri_bundles.study.pages.tables import Number, number
from mri_bundles.study.report.arms import ShownArm
from mri_bundles.study.tables import Row


def known(scores: Row) -> str:
    """What the interval of an arm's change in detection shows."""
    low, high = scores["difference_low"], scores["difference_high"]
    if scores["copy_of_r1"]:
        return "Its images are a copy of R1's, so it loses nothing."
    if scores["verdict"] == "no verdict":
        return f"In these patients, detection changed by {number(scores['difference'], '+z.3f')}."
    if high < 0:
        return f"It finds fewer lesions than R1. The loss is between {number(-high)} and {number(-low)}."
    if low > 0:
        return f"It finds more lesions than R1. The gain is between {number(low)} and {number(high)}."
    return f"If it loses anything, the loss is at most {number(-low)}."


def still_open(scores: Row, margin: float) -> str:
    if scores["verdict"] == "non-inferior":
        return f"Nothing: any loss is smaller than the margin of {margin:g}."
    if scores["verdict"] == "inferior":
        return f"Nothing: the loss is larger than the margin of {margin:g}."
    if scores["difference_high"] < 0 and scores["verdict"] == "inconclusive":
        return f"Whether the loss is larger than the margin of {margin:g}."
    return f"Whether there is any loss, and whether it is larger than the margin of {margin:g}."


def to_settle(scores: Row) -> str:
    """The cohort that would give a verdict, if the arm is as measured and if it is as good as R1."""
    if scores["verdict"] in ("non-inferior", "inferior"):
        return "Settled."
    needed, if_equal = scores["patients_needed"], scores["patients_needed_if_equal"]
    if not isnan(needed):
        sentences = [
            f"About {needed:,.0f} patients in all would probably show that it is {scores['expected_verdict']}."
        ]
    elif isinstance(scores["expected_verdict"], str):
        sentences = ["If the true change is as measured, it is too near the margin for any realistic study."]
    else:
        sentences = ["These patients are too few to estimate it."]
    if not isnan(if_equal) and if_equal != needed:
        sentences.append(f"If it is really as good as R1, about {if_equal:,.0f} would show that.")
    return " ".join(sentences)


@dataclass(frozen=True)
class Contest:
    """The arm with the higher SSIM, and its lead. An arm that nothing can be compared with has no `second`."""

    first: ShownArm
    second: ShownArm | None = None
    lead: Number | None = None
    p: float | None = None


def contests(arms: Sequence[ShownArm], results: Results) -> list[Contest]:
    """The best two of every acquisition. An arm of unknown acquisition meets its baseline, if it has one."""
    pairs = {(row["arm"], row["baseline"]): row for row in results.comparisons.to_dict("records")}
    named, rivals = {arm.name: arm for arm in arms}, defaultdict(list)
    for arm in arms:
        if arm.made["acquisition"]:
            rivals[json.dumps(arm.made["acquisition"], sort_keys=True)].append(arm)
    fields = list(rivals.values())
    fields += [
        [named[a], named[b]] for a, b in pairs if not (named[a].made["acquisition"] and named[b].made["acquisition"])
    ]
    fields += [[arm] for arm in arms if not any(arm in field for field in fields)]
    return [_contest(sorted(field, key=lambda arm: -arm.scores["ssim"]), pairs) for field in fields]


def _contest(ranked: list[ShownArm], pairs: dict[tuple[str, str], Row]) -> Contest:
    if len(ranked) == 1:
        return Contest(ranked[0])
    first, second = ranked[:2]
    if row := pairs.get((first.name, second.name)):
        lead = row["ssim_gain"], row["ssim_gain_low"], row["ssim_gain_high"]
    else:
        row = pairs[second.name, first.name]
        lead = -row["ssim_gain"], -row["ssim_gain_high"], -row["ssim_gain_low"]
    return Contest(first, second, Number(*lead, "z.3f" if lead[0] >= 0.01 else "z.4f"), row["wilcoxon_p"])
