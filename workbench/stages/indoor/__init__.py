"""Finds the floor, the walls and the ceiling of rooms."""
