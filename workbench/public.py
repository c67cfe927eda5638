"""Where the names in `workbench.__all__` come from."""

from workbench.api import cluster, read, run, run_batch, run_tiled, steps, write
from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.clustering.bisecting import BisectingKMeans
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.euclidean import Euclidean
from workbench.clustering.gmm import GaussianMixture
from workbench.clustering.hdbscan import HDBSCAN
from workbench.clustering.kmeans import KMeans
from workbench.clustering.kmedoids import KMedoids
from workbench.clustering.meanshift import MeanShift
from workbench.clustering.range_dbscan import RangeDBSCAN
from workbench.clustering.region_growing import RegionGrowing
from workbench.clustering.spectral import Spectral
from workbench.clustering.split_merge import SplitMerge
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import load_recipe, save_recipe
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep as Step
from workbench.prepare import STAGES
from workbench.prepare.class_ground import ClassGround
from workbench.prepare.crop import Crop
from workbench.prepare.crowds import PartPeople
from workbench.prepare.fragments import JoinFragments
from workbench.prepare.normals import Normals
from workbench.prepare.outliers import RadiusOutliers, StatisticalOutliers
from workbench.prepare.peaks import SplitAtPeaks
from workbench.prepare.plane_ground import PlaneGround
from workbench.prepare.rejoin import Rejoin
from workbench.prepare.sizes import SizeLimits
from workbench.prepare.sweep_ground import SweepGround
from workbench.prepare.terrain_ground import TerrainGround
from workbench.prepare.thin import VoxelThin
