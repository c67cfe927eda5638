import json

import numpy as np

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS


def test_the_manuals_plugin_gets_its_panels(grid_plugin, new_user, tmp_path):
    xyz = wb.read(SAMPLE_CLOUDS / "moons.csv").xyz
    (tmp_path / "moons.jpc").write_text(json.dumps(xyz.tolist()))
    user = new_user()
    user.drop(tmp_path / "moons.jpc")
    user.choose(grid_plugin.GridCells)
    user.type("size", "0.5")
    user.type("min_points", "5")
    user.panel.add_stage(grid_plugin.Decimate)
    recipe = wb.Recipe(grid_plugin.GridCells(size=0.5, min_points=5), [grid_plugin.Decimate()])
    labels = wb.run(xyz, recipe).labels
    assert np.array_equal(user.result.labels, labels)
    assert len(np.unique(user.colors_at(xyz[labels >= 0]), axis=0)) > 5
    assert user.banner == ""


def test_the_window_names_a_plugin_that_it_skips(install, new_user):
    install("formats", "1 / 0")
    assert "other_plugin:PLUGIN is skipped: ZeroDivisionError" in new_user().banner


def test_the_window_goes_on_after_wrong_labels(install, new_user):
    install(
        "algorithms",
        "class PLUGIN(wb.Algorithm):\n"
        "    command, title = 'short', 'Short'\n"
        "    def steps(self, points, work): yield wb.Step('', lambda work: [0])",
    )
    user = new_user()
    user.drop(SAMPLE_CLOUDS / "moons.csv")
    user.choose(wb.ALGORITHMS[-1])
    user.wait(lambda: user.banner != "")
    assert user.banner.startswith("The plug-in Short failed: the ids should be 1,500 integers")
    user.choose(wb.KMeans)
    assert isinstance(user.result.algorithm, wb.KMeans)
