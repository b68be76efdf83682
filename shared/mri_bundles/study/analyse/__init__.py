"""From the saved tables to every number in the report."""

from mri_bundles.study.analyse.results import Results, analyse

__all__ = ["Results", "analyse"]
