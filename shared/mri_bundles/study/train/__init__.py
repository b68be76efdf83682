"""Training what a study needs, once."""
