import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from workbench import formats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import CancelledError, WorkbenchError
from workbench.core.work import Work
from workbench.formats.common import builder
from workbench.formats.las.laz import Batching

READABLE = [each.suffixes[0] for each in formats.FORMATS if each.reader]


class Recorder(Work):
    def __init__(self, cancel_above=1.0):
        super().__init__(threads=1)
        self.reports, self.cancel_above = [], cancel_above

    def report(self, progress):
        self.reports.append(progress)
        if progress > self.cancel_above:
            self.cancel()
        super().report(progress)


def test_small_files_load_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    script = (
        "import sys; from workbench import formats; "
        "formats.write(sys.argv[1] + '.ply', formats.read(sys.argv[1]), ascii=True); "
        "print({'numba', 'laspy', 'pyproj', 'pye57', 'PIL', 'psutil'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.csv"]
    assert subprocess.check_output(command, text=True).strip() == "set()"


@pytest.mark.parametrize("suffix", READABLE)
@pytest.mark.parametrize("content", [b"", b"Dear reader,\nthese are no points.\n" * 9])
def test_an_empty_or_foreign_file_is_refused(opened, suffix, content):
    with pytest.raises(
        WorkbenchError, match=f"^Cannot read a{suffix}: {'' if content else '.*empty'}"
    ):
        opened(f"a{suffix}", content)


@pytest.mark.parametrize("right", [".ply", ".pcd", ".las", ".npy"])
def test_a_wrong_suffix_is_named(tmp_path, opened, cloud, right):
    formats.write(tmp_path / f"a{right}", cloud)
    for wrong in ("a.bin", "a.txt", "a"):
        with pytest.raises(WorkbenchError, match=f"rename it to {right}"):
            opened(wrong, (tmp_path / f"a{right}").read_bytes())


def test_paths_that_are_no_files(tmp_path):
    with pytest.raises(WorkbenchError, match=r"a\.ply: no such file"):
        formats.read(tmp_path / "a.ply")
    with pytest.raises(WorkbenchError, match="it is a folder"):
        formats.read(tmp_path)


@pytest.mark.parametrize("suffix", [".PLY", ".Laz", ".CSV", ".npy"])
def test_any_name_in_any_letter_case(tmp_path, cloud, suffix):
    formats.write(path := str(tmp_path / f"点云 ünï{suffix}"), cloud)
    np.testing.assert_array_equal(formats.read(path).xyz, cloud.xyz)


@pytest.mark.parametrize("name", ["a.ply", "a.laz", "a.csv"])
def test_a_cloud_too_large_for_memory_is_refused(tmp_path, cloud, monkeypatch, name):
    formats.write(tmp_path / name, cloud)
    monkeypatch.setattr(builder, "_TOO_SMALL_TO_ASK", 0)
    monkeypatch.setattr(builder, "free_memory", lambda: 1000)
    with pytest.raises(WorkbenchError, match=r"points need [\d.]+ GB of memory"):
        formats.read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.ply", "a.laz", "a.xyz"])
def test_large_files_report_progress_and_can_be_cancelled(tmp_path, monkeypatch, name):
    monkeypatch.setattr("workbench.formats.las.laz.batching", lambda size: Batching(False, 50_000))
    formats.write(
        tmp_path / name, PointCloud(np.random.default_rng(0).random((200_000, 3)).round(8))
    )
    formats.read([tmp_path / name] * 2, work := Recorder())
    assert work.reports == sorted(work.reports)
    assert len(set(work.reports)) > 5
    assert work.progress == 1
    with pytest.raises(CancelledError):
        formats.read(tmp_path / name, work := Recorder(cancel_above=0))
    assert work.progress < 1


def test_several_files_are_one_cloud(tmp_path, cloud, clusters):
    formats.write(tmp_path / "a.ply", cloud, clusters)
    (tmp_path / "b.csv").write_text("x,y,z,Label,code\n1,2,3,77,oak\n")
    paths = (tmp_path / "a.ply", tmp_path / "b.csv")
    both = formats.read(paths)
    np.testing.assert_array_equal(both.xyz, [*cloud.xyz, [1, 2, 3]])
    np.testing.assert_array_equal(both.colors[:40], cloud.colors)
    np.testing.assert_array_equal(both.attributes["source_cluster"], [*clusters.labels, np.nan])
    assert both.source.parts == paths
    assert both.attributes["source"].tolist() == [0] * 40 + [1]
    assert both.attributes["label"].tolist() == [*range(40), 77]
    assert both.attributes["code"][-2:].tolist() == ["", "oak"]
    assert formats.stored_result(both) is None


def test_files_in_different_units_are_not_joined(tmp_path, cloud):
    for unit in ("m", "ft"):
        formats.write(tmp_path / f"{unit}.ply", replace(cloud, source=Source(unit=unit)))
    with pytest.raises(WorkbenchError, match=r"m, but ft in ft\.ply"):
        formats.read([tmp_path / "m.ply", tmp_path / "ft.ply"])


def test_a_folder_is_listed_in_natural_order(tmp_path):
    with pytest.raises(WorkbenchError, match="no point cloud files"):
        formats.list_folder(tmp_path)
    for name in ("scan10.bin", "Scan2.BIN", "scan1.bin", "scan1.label", "._scan1.bin", "notes.md"):
        (tmp_path / name).touch()
    names = [path.name for path in formats.list_folder(tmp_path)]
    assert names == ["scan1.bin", "Scan2.BIN", "scan10.bin"]
    for name in "scan1.truth.npz", "scan3.left.npz", "scan1.thinned.ply":
        (tmp_path / name).touch()
    more = {path.name for path in formats.list_folder(tmp_path)} - set(names)
    assert more == {"scan3.left.npz", "scan1.thinned.ply"}
