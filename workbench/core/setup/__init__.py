"""A scan's set-up: its unit, its up direction, its sensor's position and its invalid points.

This is plain numpy on a small sample, since it runs while kernels may still be compiling.
"""
