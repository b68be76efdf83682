"""The case list: which scans there are, whose they are, and what each is used for."""

from mri_bundles.io.cases.case import Case
from mri_bundles.io.cases.listing import Kind, kind_of, read_cases, write_cases
from mri_bundles.io.cases.splits import assign_splits, select

__all__ = ["Case", "Kind", "assign_splits", "kind_of", "read_cases", "select", "write_cases"]
