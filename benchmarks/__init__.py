"""Timings against other libraries. See docs/speed.md."""
