"""The kernels of the stages for vehicle sweeps."""
