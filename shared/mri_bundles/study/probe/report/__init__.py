"""The probe's answer, for the terminal and for the report."""
