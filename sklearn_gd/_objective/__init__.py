"""The cost J(θ) of a linear model, and how to set a descent on it."""
