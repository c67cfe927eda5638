"""Spatial indexes and searches: arrays in, arrays out."""
