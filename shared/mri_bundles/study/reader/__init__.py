"""The reader study: blinded pairs, and how the grades agree."""
