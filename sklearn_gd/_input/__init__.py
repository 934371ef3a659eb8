"""Check X, y and the weights, and prepare them for any number of fits."""
