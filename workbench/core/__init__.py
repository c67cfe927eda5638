"""What every layer shares: the cloud, steps, parameters, errors, kernels and threads."""
