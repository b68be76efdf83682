"""What a report says of how its study was made: no patients and no local paths."""
