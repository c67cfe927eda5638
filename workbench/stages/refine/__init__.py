"""Refinements: stages that split, merge or drop clusters after the clustering."""
