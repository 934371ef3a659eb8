"""The losses, one to a file. `base.py` says what a new one must supply."""
