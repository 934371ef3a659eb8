"""The estimators' descent loop, for any smooth function."""
