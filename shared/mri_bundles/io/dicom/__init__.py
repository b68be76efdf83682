"""DICOM: headers, series, their slices as a volume, and results written back."""
