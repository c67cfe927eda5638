"""The cloud that is open in the window."""

from workbench import formats
from workbench.analysis.coloring import Colored
from workbench.core.cloud import PointCloud
from workbench.pipeline.pipeline import Pipeline


class Document:
    def __init__(self, cloud: PointCloud) -> None:
        self.cloud = cloud
        self.stored = formats.stored_labels(cloud)
        """The clusters that the file came with, if it is one of our exports."""
        self.last_colored: Colored | None = None
        """The latest result, whose colours the next one inherits."""
        self.pipeline = Pipeline(cloud)
