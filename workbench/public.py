"""Where the names in `workbench.__all__` come from."""

from workbench.api import (
    cluster,
    compare,
    read,
    read_sequence,
    run,
    run_batch,
    run_tiled,
    score_boxes,
    score_tracks,
    steps,
    track,
    write,
    write_boxes,
    write_tracks,
)
from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.clustering.crowns import BuildingsAndTrees, TreeCrowns
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.dbscan.euclidean import Euclidean
from workbench.clustering.dbscan.range_dbscan import RangeDBSCAN
from workbench.clustering.furniture import Furniture
from workbench.clustering.gmm import GaussianMixture
from workbench.clustering.hdbscan import HDBSCAN
from workbench.clustering.kmeans import KMeans
from workbench.clustering.kmeans.bisecting import BisectingKMeans
from workbench.clustering.kmeans.split_merge import SplitMerge
from workbench.clustering.kmedoids import KMedoids
from workbench.clustering.meanshift import MeanShift
from workbench.clustering.region_growing import RegionGrowing
from workbench.clustering.spectral import Spectral
from workbench.clustering.stems import Stems
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.guide import Guide
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.parameters import Count, Length, parameter
from workbench.core.step import Step
from workbench.core.work import Work
from workbench.formats import FORMATS, Format, ReadOptions, WriteOptions
from workbench.gui.launch import show
from workbench.pipeline.coordinates import coordinates
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import load_recipe, save_recipe
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep
from workbench.segmentation.model import Segmentation
from workbench.sequences.sequence import CloudSequence, CloudsInMemory
from workbench.spatial.points import Points
from workbench.stages import STAGES
from workbench.stages.filters.color_sampling import ColorSampling
from workbench.stages.filters.crop import Crop
from workbench.stages.filters.downsampling import VoxelThin
from workbench.stages.filters.normals import Normals
from workbench.stages.filters.outliers import RadiusOutliers, StatisticalOutliers
from workbench.stages.ground.classification import ClassGround
from workbench.stages.ground.forest_floor import ForestFloor
from workbench.stages.ground.plane import PlaneGround
from workbench.stages.ground.sweep import SweepGround
from workbench.stages.ground.terrain import TerrainGround
from workbench.stages.indoor.shell import RoomShell
from workbench.stages.refine.ego import RemoveEgo
from workbench.stages.refine.fragments import JoinFragments
from workbench.stages.refine.objects.classify import ClassifyObjects
from workbench.stages.refine.occlusion import Rejoin
from workbench.stages.refine.pedestrians import PartPeople
from workbench.stages.refine.sieve import Sieve
from workbench.stages.refine.sizes import SizeLimits
from workbench.stages.refine.sparse import ClusterSparse
from workbench.stages.refine.watershed import SplitAtPeaks
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation, Refined, Refinement
