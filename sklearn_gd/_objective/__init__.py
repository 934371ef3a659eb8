"""The cost J(θ) of a linear model."""
