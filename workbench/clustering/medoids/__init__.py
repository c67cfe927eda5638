"""The parts that k-medoids is made of."""
