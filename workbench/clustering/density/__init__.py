"""The parts of DBSCAN and Euclidean clustering, each exact and on all cores."""
