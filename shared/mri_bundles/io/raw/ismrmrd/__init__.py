"""Scans in ISMRMRD, the format that the converters of all vendors write."""
