import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from workbench import formats
from workbench.core.errors import CancelledError, WorkbenchError
from workbench.core.work import Work

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and links")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.e57", r"can be written: \.ply"), ("gone/a.ply", "no folder"), ("b.ply", "is a folder")],
)
def test_a_hopeless_path_is_refused_beforehand(tmp_path, name, cause):
    (tmp_path / "b.ply").mkdir()
    with pytest.raises(WorkbenchError, match=cause):
        formats.check_writable(tmp_path / name)


@posix_only
@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.las", "a.laz", "a.csv", "a.npy"])
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, cloud, clusters, name):
    import resource

    (tmp_path / name).write_text("old")
    formats.write(tmp_path / name, cloud)  # Loads the writer while files may still be large.
    before, limits = (tmp_path / name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]))
    try:
        with pytest.raises(WorkbenchError, match=os.strerror(errno.EFBIG)[1:]):
            formats.write(tmp_path / name, cloud, clusters)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / name).read_bytes() == before
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_kill_leaves_the_old_file_whole(tmp_path):
    (tmp_path / "a.ply").write_text("old")
    script = (
        "import os, pathlib, sys; from workbench.formats.common.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])) as file:\n"
        "    file.write(b'half'); file.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.ply"]).returncode == 9
    assert (tmp_path / "a.ply").read_text() == "old"


@pytest.mark.parametrize("per_cluster", [False, True])
def test_a_cancelled_export_leaves_nothing(tmp_path, cloud, clusters, per_cluster):
    (work := Work()).cancel()
    with pytest.raises(CancelledError):
        formats.write(tmp_path / "a.ply", cloud, clusters, work, per_cluster=per_cluster)
    assert list(tmp_path.iterdir()) == []


@posix_only
def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path, cloud):
    (tmp_path / "a.ply").touch(0o600)
    (tmp_path / "link.ply").symlink_to("a.ply")
    formats.write(tmp_path / "link.ply", cloud)
    assert (tmp_path / "link.ply").is_symlink()
    assert (tmp_path / "a.ply").stat().st_mode & 0o777 == 0o600
    assert len(formats.read(tmp_path / "a.ply")) == 40


def test_one_file_per_cluster(tmp_path, cloud, clusters):
    formats.write(tmp_path / "a.pcd", cloud, clusters, per_cluster=True)
    paths = formats.list_folder(tmp_path / "a_clusters")
    names = [*(f"cluster_{label}" for label in range(4)), "ground", "left_out", "noise"]
    assert [path.stem for path in paths] == names
    for path, label in zip(paths, [0, 1, 2, 3, -2, -3, -1], strict=True):
        np.testing.assert_array_equal(formats.read(path).xyz, cloud.xyz[clusters.labels == label])
    with pytest.raises(WorkbenchError, match="a_clusters exists"):
        formats.check_writable(tmp_path / "a.pcd", per_cluster=True)


def test_labels_of_another_cloud_are_refused(tmp_path, cloud, clusters):
    with pytest.raises(WorkbenchError, match="40 labels for 3 points"):
        formats.write(tmp_path / "a.ply", cloud.take(np.arange(3)), clusters)
