"""Filters: stages that remove points or add fields before the clustering."""
