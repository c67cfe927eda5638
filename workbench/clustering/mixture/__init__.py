"""The parts of the Gaussian mixture."""
