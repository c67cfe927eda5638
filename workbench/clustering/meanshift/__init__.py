"""Mean shift clustering."""

from workbench.clustering.meanshift.algorithm import MeanShift as MeanShift
