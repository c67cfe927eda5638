import laspy
import numpy as np
import pyogrio
import rasterio

import workbench as wb
from tests.sites import site
from workbench.gui.dialogs.export_options import ExportOptionsDialog


def test_classes_shapes_and_rasters_are_exported_with_the_options(user, tmp_path):
    result = site()
    wb.write(tmp_path / "site.laz", result.cloud, result)
    user.drop(tmp_path / "site.laz")
    exports = user.space.export_actions
    exports.options.trigger()
    dialog = user.window.findChild(ExportOptionsDialog)
    dialog.form.controls["classify"].box.click()
    dialog.rasters.change(raster_cell=2)
    dialog.accept()
    user.export(tmp_path / "out.laz")
    user.export(tmp_path / "out.gpkg", exports.table)
    user.export(tmp_path / "dtm.tif", exports.rasters["terrain"])
    assert set(laspy.read(tmp_path / "out.laz").classification) == {1, 2, 3, 4, 5, 6}
    assert set(pyogrio.list_layers(tmp_path / "out.gpkg")[:, 0]) == {
        "tops",
        "crowns",
        "buildings",
        "outlines",
    }
    with rasterio.open(tmp_path / "dtm.tif") as file:
        np.testing.assert_allclose(file.read(1), result.terrain(2).values, atol=0.01)
