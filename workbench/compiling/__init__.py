"""Compiles every kernel before it is needed."""
