"""A seeded differential sweep. `python -m tests.sweep 20000` is the long run."""
