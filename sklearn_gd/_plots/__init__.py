"""Pictures of a descent, as scikit-learn Display classes."""
