"""The parts of DBSCAN, each exact and on all cores."""
