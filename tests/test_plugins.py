"""The manual's plug-in works everywhere, and a faulty one gets one line."""

import gzip
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from pydantic import Field

import workbench as wb
from tests.clouds import same_partition
from tests.plugins import first_block
from workbench.cli.main import run
from workbench.core import plugins
from workbench.core.parameters import Kind
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.pipeline.reproducing import as_command, as_python
from workbench.stages import SLOTS

STREET = SAMPLE_CLOUDS / "street.ply"
XYZ = np.random.default_rng(0).uniform(1, 9, (60, 3))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", XYZ)


def command(line):
    return run(shlex.split(line), "", pytest.fail)


def process(site, *words):
    path = os.pathsep.join([str(site), str(Path(wb.__file__).parents[1])])
    options = {"env": os.environ | {"PYTHONPATH": path}, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, *words], **options)


def assert_grid(labels, xyz, size, every):
    """Against the cells as plain Python counts them."""
    cells = {}
    for row in range(0, len(xyz), every):
        cells.setdefault(tuple(value // size for value in xyz[row].tolist()), []).append(row)
    expected = np.full(len(xyz), wb.LEFT_OUT)
    for number, rows in enumerate(cells.values()):
        expected[rows] = number if len(rows) >= 10 else wb.NOISE
    assert labels.max() > 5
    assert np.array_equal(np.minimum(labels, 0), np.minimum(expected, 0))
    assert same_partition(labels, expected)


def test_the_manuals_plugin_runs_in_python_and_from_its_recipe(grid_plugin):
    cloud = wb.read(STREET)
    result = wb.run(
        cloud, wb.Recipe(grid_plugin.GridCells(size=8), [grid_plugin.Decimate(every=3)])
    )
    assert_grid(result.labels, cloud.xyz, 8, 3)
    wb.save_recipe("mine.toml", result.recipe)
    assert wb.load_recipe("mine.toml") == result.recipe

    arguments = result.recipe, "xyz", [STREET], wb.ReadOptions()
    assert command(as_command(*arguments).removeprefix("workbench")) == 0
    assert np.array_equal(wb.read("street_clusters.ply").field("cluster"), result.labels)
    exec(as_python(*arguments), names := {})
    assert np.array_equal(names["result"].labels, result.labels)


def test_the_manuals_commands_run_alone_and_in_a_batch(manual_site):
    Path("sample_clouds").mkdir()
    shutil.copy(STREET, "sample_clouds")
    for line in first_block("sh").splitlines():
        ended = process(manual_site, "-m", *shlex.split(line))
        assert (ended.returncode, ended.stderr) == (0, "")
    for output in "cells.ply", "results/street.ply":
        assert_grid(wb.read(output).field("cluster"), wb.read(STREET).xyz, 8, 3)


def test_the_manuals_format_is_read_alone_and_from_a_folder(grid_plugin):
    Path("scans").mkdir()
    Path("scans/a.JPC").write_text(json.dumps(XYZ.tolist()))
    cloud = wb.read("scans/a.JPC")
    assert np.array_equal(cloud.xyz, XYZ)
    assert (cloud.source.format, cloud.source.path) == ("JSON points", Path("scans/a.JPC"))
    assert command("cluster grid scans -o a.ply") == 0
    Path("bad.jpc").write_text("[[1, 2,")
    with pytest.raises(wb.WorkbenchError, match=r"^Cannot read bad.jpc: .* JSONDecodeError: .*$"):
        wb.read("bad.jpc")


def test_a_plugin_may_be_imported_first_and_is_not_imported_for_nothing(manual_site):
    script = (
        "import grid_plugin, workbench as wb; assert wb.ALGORITHMS[-1] is grid_plugin.GridCells"
    )
    assert process(manual_site, "-c", script).stderr == ""
    script = (
        "import sys, workbench.cli.main as cli\n"
        "try: cli.run(['--help'], '', None)\n"
        "finally: assert 'grid_plugin' not in sys.modules"
    )
    assert process(manual_site, "-c", script).returncode == 0


def test_a_writer_gets_the_clusters_and_its_files_may_be_compressed(install):
    install(
        "formats",
        "import gzip, numpy as np\n"
        "def write(file, cloud, clusters, options, work):\n"
        "    file.write(gzip.compress(np.c_[cloud.xyz, clusters.labels].tobytes()))\n"
        "def read(path, options, work):\n"
        "    rows = np.frombuffer(gzip.decompress(path.read_bytes())).reshape(-1, 4)\n"
        "    return wb.PointCloud(rows[:, :3])\n"
        "PLUGIN = wb.Format('Packed', ('.pak',), read, write)",
    )
    assert command("cluster kmeans scan.npy --k 3 -o out/ --format pak") == 0
    rows = np.frombuffer(gzip.decompress(Path("out/scan.pak").read_bytes())).reshape(-1, 4)
    assert np.array_equal(rows[:, 3], wb.cluster(XYZ, wb.KMeans(k=3)).labels)
    assert np.array_equal(wb.read("out/scan.pak").xyz, XYZ)
    with pytest.raises(wb.WorkbenchError, match="the plug-in Packed failed: AttributeError"):
        wb.write("out/scan.pak", XYZ)
    assert np.array_equal(wb.read("out/scan.pak").xyz, XYZ)


def algorithm(*lines, command="mine"):
    body = [f"command = {command!r}", "title = 'Mine'", *lines]
    body.append("def steps(self, points, work): yield wb.Step('', [0] * len(points))")
    return "algorithms", "\n    ".join(["class PLUGIN(wb.Algorithm):", *body])


def stage(slot, *lines):
    body = [f"slot = {slot!r}", "title = 'Mine'", *lines]
    body.append(
        "def apply(s, given, work): return wb.StageResult(given.points.values[:, 2] > 5, True)"
    )
    return "stages", "\n    ".join(["class PLUGIN(wb.Preparation):", *body])


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (("algorithms", "import no_such_module"), "ModuleNotFoundError: No module named"),
        (("stages", "raise SystemExit('two\\nlines')"), "SystemExit: two lines"),
        (("algorithms", "PLUGIN = wb.DBSCAN()"), "it should be a subclass of wb.Algorithm"),
        (("algorithms", "class PLUGIN(wb.Algorithm): pass"), "it needs the method steps"),
        (("algorithms", "class PLUGIN(wb.DBSCAN): pass"), "the command 'dbscan' is already in use"),
        (algorithm(command="My own"), "its command should be one word in lower case"),
        (algorithm(command=None), "it needs a class attribute such as command ="),
        (algorithm("title = 'DBSCAN'"), "the title 'DBSCAN' is already in use"),
        (algorithm("size: float"), "the parameter size needs a default"),
        (algorithm("size: float | None = 1"), "the parameter size allows None"),
        (algorithm("size: list[int] = [1]"), "size: its type should be int, float"),
        (algorithm("algorithm: str = 'a'"), "the parameter name algorithm is reserved"),
        (stage("thin", "method = 'mine'"), "the slot 'thin' is already in use"),
        (stage("cluster"), "the slot 'cluster' is already in use"),
        (stage("ground"), "it needs a method"),
        (stage("ground", "method = 'plane'"), "the method 'plane' is already in use"),
        (("formats", "PLUGIN = wb.Format('A', ('.ply',), print)"), "the suffix '.ply' is already"),
        (("formats", "PLUGIN = wb.Format('A', '.abc', print)"), "its suffixes should be a tuple"),
        (("formats", "PLUGIN = wb.Format('A', ('.abc',))"), "it should be a wb.Format with a"),
    ],
)
def test_a_faulty_plugin_is_skipped_with_one_line(install, plugin, cause, caplog):
    install(*plugin)
    assert command("cluster kmeans scan.npy --k 2 -o a.ply") == 0
    for registry in wb.ALGORITHMS, wb.STAGES, wb.FORMATS:
        assert tuple(registry) == registry.built_in
    (line,) = caplog.messages
    assert line.startswith(f"workbench: The plug-in other_plugin:PLUGIN is skipped: {cause}")
    assert "\n" not in line


def test_a_plugin_adds_a_method_to_a_slot(install):
    install(*stage("ground", "method = 'flat'", "advice = 'Is 100% flat.'"))
    assert command("cluster dbscan scan.npy --ground flat -o a.ply --save-recipe a.toml") == 0
    for labels in wb.read("a.ply").field("cluster"), wb.run(XYZ, "a.toml").labels:
        assert np.array_equal(labels == wb.GROUND, XYZ[:, 2] <= 5)
    with pytest.raises(SystemExit, match="0"):
        command("cluster dbscan --help")


def test_a_stage_whose_flag_is_taken_leaves_the_flag_to_its_owner(install):
    install(*stage("table"))
    assert command("cluster dbscan scan.npy -o a.ply --table a.csv") == 0
    assert wb.GROUND not in wb.read("a.ply").field("cluster")
    assert plugins.problems == ["The table stage works only in recipes: --table is already in use"]
    assert list(SLOTS).index("table") == list(SLOTS).index("thin") - 1


@pytest.mark.parametrize("name", ["table", "columns", "ground", "thin_size"])
def test_an_algorithm_whose_flag_is_taken_runs_from_a_recipe(install, name, capsys):
    install(*algorithm(f"{name}: int = 1"))
    assert command("cluster mine scan.npy") == 1
    assert f"clashes with the flag --{name.replace('_', '-')};" in capsys.readouterr().err
    Path("a.toml").write_text(f"version = 1\n[cluster]\nalgorithm = 'mine'\n{name} = 2")
    assert command("run a.toml scan.npy") == 0


def test_plain_fields_are_parameters():
    class Plain(wb.Algorithm):
        cell_size: float = 1.5
        seed: int | None = None
        power: Literal[1, 2] = Field(2, description="The norm")

    size, seed, power = Plain.specs()
    assert (size.kind, size.help, size.default) == (Kind.NUMBER, "Cell size", 1.5)
    assert (seed.kind, seed.from_text("auto")) == (Kind.INTEGER, None)
    assert (power.help, power.from_text("1")) == ("The norm", 1)


def run_with(steps=None, apply=None, refine=None):
    def made(base, name, function):
        members = {"title": "Mine", "slot": name, name: lambda _, *given: function(*given[:-1])}
        if base is wb.Algorithm:
            del members["slot"]
        return type("Mine", (base,), {"__module__": __name__, **members})()

    stages = [made(wb.Preparation, "apply", apply)] if apply else []
    stages += [made(wb.Refinement, "refine", refine)] if refine else []
    kind = made(wb.Algorithm, "steps", steps) if steps else wb.KMeans(k=2)
    return wb.run(XYZ, wb.Recipe(kind, stages))


ZEROS = np.zeros(60, int)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"steps": lambda _: [wb.Step("", ZEROS[1:])]}, "the ids should be 60 integers, one for"),
        ({"steps": lambda _: [wb.Step("", lambda _: ZEROS[1:])]}, r".* of shape \(59,\)"),
        ({"steps": lambda _: [wb.Step("", ZEROS + 0.5)]}, ".*integers.*, not float64"),
        ({"steps": lambda _: [wb.Step("", ZEROS[:, None])]}, r".* of shape \(60, 1\)"),
        ({"steps": lambda _: [wb.Step("", ZEROS - 7)]}, "the ids should be from -1 .*, not -7"),
        ({"steps": lambda _: [wb.Step("", ZEROS + 2**32)]}, ".*, not 4,294,967,296"),
        ({"steps": lambda _: [wb.Step("", ZEROS + 1, centers=XYZ[:1])]}, "centers has no row"),
        ({"steps": lambda _: [wb.Step("", ZEROS, centers=XYZ[:, :2])]}, "centers should have 3"),
        ({"steps": lambda _: [wb.Step("", ZEROS, fields=lambda _: {"p": [1]})]}, "p should be 60"),
        ({"steps": lambda _: [ZEROS]}, "it should yield a wb.Step, not ndarray"),
        ({"steps": lambda _: wb.steps(XYZ, wb.DBSCAN())}, "it should yield a wb.Step, not RunStep"),
        ({"steps": lambda _: []}, "it yielded no step"),
        ({"steps": lambda _: 1 / 0}, "ZeroDivisionError: division by zero"),
        ({"apply": lambda _: ZEROS}, "it should return a wb.StageResult"),
        ({"apply": lambda _: wb.StageResult(ZEROS)}, "kept should be 60 bools"),
        ({"apply": lambda _: wb.StageResult(ZEROS > 0, False, ZEROS)}, "each representative"),
        ({"refine": lambda _, given: given}, "it should return a wb.Refined"),
        ({"refine": lambda _, given: given.ids.fill(0)}, "ValueError: .* read-only"),
        ({"refine": lambda _, given: wb.Refined(given.with_ids(ZEROS[1:]), "")}, "the ids should"),
    ],
)
def test_a_wrong_result_is_one_line(parts, cause):
    with pytest.raises(wb.WorkbenchError, match=f"^the plug-in Mine failed: {cause}[^\n]*$"):
        run_with(**parts)


def test_a_step_keeps_its_ids_when_the_plugin_reuses_the_array():
    class Reusing(wb.Algorithm):
        title = "Reusing"

        def steps(self, points, work):
            ids = np.zeros(len(points), np.int32)
            yield wb.Step("One", ids)
            ids[:10] = 1
            yield wb.Step("Two", ids, {"moved": np.int64(10)})

    steps = list(wb.steps(XYZ, Reusing()))
    assert [step.result.sizes.tolist() for step in steps] == [[60], [50, 10]]
    assert json.dumps(steps[1].metrics) == '{"moved": 10}'
    assert all(isinstance(step, wb.Step) and isinstance(step, wb.RunStep) for step in steps)


def test_a_plugin_adds_to_the_ground_and_the_downsampling_of_built_in_stages():
    class Pairs(wb.Preparation):
        slot, title = "pairs", "Pairs"

        def apply(self, selection, work):
            rows = np.arange(len(selection.points))
            return wb.StageResult(rows % 2 == 0, representatives=rows - rows % 2)

    class Low(wb.Preparation):
        slot, title = "low", "Low"

        def apply(self, selection, work):
            return wb.StageResult(selection.points.values[:, 2] > 2, are_ground=True)

    classes = np.where(np.arange(60) < 10, 2, 1)
    cloud = wb.PointCloud(XYZ, attributes={"classification": classes})
    stages = [wb.VoxelThin(size=4), Pairs(), Low(), wb.ClassGround()]
    labels = wb.run(cloud, wb.Recipe(wb.KMeans(k=2), stages)).labels
    is_ground = (classes == 2) | (XYZ[:, 2] <= 2)
    assert np.array_equal(labels == wb.GROUND, is_ground)
    others = labels[~is_ground]
    assert set(others) == {0, 1}
    assert np.array_equal(others[1::2], others[:-1:2])
