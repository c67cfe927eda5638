"""Reading and writing files.

Each format is a module or a package here, and is listed in `table`. `reading`, `writing` and
`streaming` choose among them, and `common` holds what they share.
"""

from workbench.formats.common.columns import AmbiguousColumnsError
from workbench.formats.common.files import saving
from workbench.formats.common.kernels import warm_up
from workbench.formats.common.results import stored_result, with_result
from workbench.formats.depth import MissingIntrinsicsError
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.formats.reading import list_folder, read
from workbench.formats.ros.paths import AmbiguousTopicError, is_recording
from workbench.formats.table import FORMATS, Format
from workbench.formats.writing import check_writable, cluster_folder, write

__all__ = [
    "FORMATS",
    "AmbiguousColumnsError",
    "AmbiguousTopicError",
    "Format",
    "MissingIntrinsicsError",
    "ReadOptions",
    "WriteOptions",
    "check_writable",
    "cluster_folder",
    "is_recording",
    "list_folder",
    "read",
    "saving",
    "stored_result",
    "warm_up",
    "with_result",
    "write",
]
