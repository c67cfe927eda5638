"""Point Cloud Workbench: cluster point clouds, watch every step, and export the result.

import workbench as wb

cloud = wb.read("scan.laz")
result = wb.cluster(cloud, wb.DBSCAN(eps=0.5, min_samples=10))
wb.write("objects.ply", cloud, result)
"""

__version__ = "0.1.0"

__all__ = [
    "ALGORITHMS",
    "DBSCAN",
    "FORMATS",
    "GROUND",
    "HDBSCAN",
    "LEFT_OUT",
    "NOISE",
    "STAGES",
    "Algorithm",
    "BisectingKMeans",
    "BuildingsAndTrees",
    "ClassGround",
    "ClassifyObjects",
    "CloudSequence",
    "CloudsInMemory",
    "ClusterSparse",
    "ColorSampling",
    "Count",
    "Crop",
    "Euclidean",
    "ForestFloor",
    "Format",
    "Furniture",
    "GaussianMixture",
    "Guide",
    "JoinFragments",
    "KMeans",
    "KMedoids",
    "Length",
    "MeanShift",
    "Normals",
    "PartPeople",
    "PlaneGround",
    "PointCloud",
    "Points",
    "Preparation",
    "RadiusOutliers",
    "RangeDBSCAN",
    "ReadOptions",
    "Recipe",
    "Refined",
    "Refinement",
    "RegionGrowing",
    "Rejoin",
    "RemoveEgo",
    "Result",
    "RoomShell",
    "RunStep",
    "Segmentation",
    "Selection",
    "Sieve",
    "SizeLimits",
    "Spectral",
    "SplitAtPeaks",
    "SplitMerge",
    "StageResult",
    "StatisticalOutliers",
    "Stems",
    "Step",
    "SweepGround",
    "TerrainGround",
    "TreeCrowns",
    "VoxelThin",
    "Work",
    "WorkbenchError",
    "WriteOptions",
    "cluster",
    "compare",
    "coordinates",
    "load_recipe",
    "parameter",
    "read",
    "read_sequence",
    "run",
    "run_batch",
    "run_tiled",
    "save_recipe",
    "score_boxes",
    "score_tracks",
    "show",
    "steps",
    "track",
    "write",
    "write_boxes",
    "write_tracks",
]

# Nothing is imported until a name is used, so that the command can catch Ctrl+C from the start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from workbench.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import workbench.public

        return getattr(workbench.public, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
