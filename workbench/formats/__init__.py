"""Reading and writing files: one module per format, and one table of them."""

from workbench.formats.columns import AmbiguousColumnsError
from workbench.formats.compiling import warm_up
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.formats.reading import list_folder, read
from workbench.formats.results import stored_labels
from workbench.formats.table import FORMATS, Format
from workbench.formats.writing import check_writable, cluster_folder, saving, write

__all__ = [
    "FORMATS",
    "AmbiguousColumnsError",
    "Format",
    "ReadOptions",
    "WriteOptions",
    "check_writable",
    "cluster_folder",
    "list_folder",
    "read",
    "saving",
    "stored_labels",
    "warm_up",
    "write",
]
