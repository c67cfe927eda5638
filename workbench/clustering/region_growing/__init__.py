"""Region growing segmentation on surface normals."""

from workbench.clustering.region_growing.algorithm import RegionGrowing as RegionGrowing
