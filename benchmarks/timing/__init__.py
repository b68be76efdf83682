"""The contenders and inputs of speed.py."""
