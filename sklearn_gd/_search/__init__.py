"""Fit and score a grid of candidates on the splits of a cross-validation."""
