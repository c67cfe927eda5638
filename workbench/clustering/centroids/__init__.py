"""The parts that k-means and its relatives are made of."""
