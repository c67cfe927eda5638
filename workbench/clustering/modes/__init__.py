"""The parts of mean shift."""
