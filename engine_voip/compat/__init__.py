"""Fronts for other voice systems, on the same core."""
