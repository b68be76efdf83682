"""Reading configs, and checking what they say."""
