"""The comparison grid: settings across, clouds down, and a score and a time in each cell."""
