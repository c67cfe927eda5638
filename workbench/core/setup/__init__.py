"""A scan's set-up: its unit, which way is up, where the sensor stood, and what it measured.

This is plain numpy on a small sample, since it runs while kernels may still be compiling.
"""
