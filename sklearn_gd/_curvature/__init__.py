"""Models of J's curvature. They steer the descent, and say how far it has left to go."""
