"""Simulated rooms, and scans of them. Lengths are in metres, and z is up from the floor."""
