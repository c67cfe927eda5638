import numpy as np

import workbench as wb
from workbench.core.work import Work
from workbench.segmentation.corrections import Reassignment, corrected


def test_clusters_without_heights_get_them_from_their_ground_as_it_is_corrected():
    xyz = np.array([(0, 0, 10), (50, 0, 20), (50, 0, 21), (50, 0, 28), (np.nan, 0, 0)])
    labels = np.array([wb.GROUND, 0, wb.GROUND, 0, wb.LEFT_OUT], np.int32)
    cloud = wb.PointCloud(xyz).with_setup(up="+z")
    result = wb.Result(cloud, wb.Segmentation.of_labels(labels))
    np.testing.assert_array_equal(result.heights, [0, -1, 0, 7, np.nan])
    assert result.table["top_height"].tolist() == [7]
    swap = Reassignment(np.array([1, 2], np.int32), np.array([wb.GROUND, 0], np.int32))
    changed = result.with_clusters(corrected(result.segmentation, [swap], Work()))
    assert changed.table["top_height"].tolist() == [8]
