"""The scikit-learn estimators: parameters, input, messages and fitted attributes."""
