"""Follows the clusters of a recording from frame to frame."""
