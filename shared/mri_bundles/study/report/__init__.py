"""The last stage: report.html, with its figures and pictures."""
