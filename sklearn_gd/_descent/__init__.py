"""Gradient descent on any function. Knows neither scikit-learn nor X."""
