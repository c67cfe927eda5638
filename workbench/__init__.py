"""Point Cloud Workbench: cluster point clouds, watch every step, and export the result."""
