"""The stage that gives the clusters of a sweep their classes, and the vehicles their boxes."""

from dataclasses import replace

import numpy as np

from workbench.core.parameters import parameter
from workbench.core.work import Work
from workbench.segmentation.model import CLASS, REASON, Segmentation
from workbench.stages.refine.objects.completion import box_columns, completed_boxes, vehicle_shapes
from workbench.stages.refine.objects.measuring import measure
from workbench.stages.refine.objects.rules import (
    CLASSES,
    NO_CLASS,
    VEHICLE,
    best_classes,
    class_names,
    class_scores,
    reasons,
)
from workbench.stages.refine.objects.sweep import Sweep
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement


class ClassifyObjects(Refinement):
    """Suggests a class for each cluster of a sweep, by rules on its size and shape.

    The column `reason` gives the measurements behind each class. A vehicle's box has a heading,
    stands on the ground and is completed behind what is seen. The recipe needs a ground stage. Time
    is linear in the number of points.

    >>> recipe = wb.Recipe(wb.RangeDBSCAN(), [wb.SweepGround(), wb.ClassifyObjects()])
    """

    slot = "classes"
    title = "Classify street objects"
    advice = "For a LiDAR sweep. Finds vehicles, people, cyclists, poles, buildings and vegetation."
    needs_ground = True
    keeps_centers = True

    complete_boxes: bool = parameter(
        True, "Extend a vehicle's box to the ground and behind what is seen", title="Complete boxes"
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        seen = measure(selection, clusters.ids, clusters.id_count, work)
        ids = np.flatnonzero(seen.points)
        classes = best_classes(class_scores(seen := seen.take(ids)))
        texts = np.full((2, clusters.id_count), "", object)
        texts[:, ids] = class_names(classes), reasons(seen, classes)
        clusters = clusters.with_column(CLASS, texts[0]).with_column(REASON, texts[1])
        if self.complete_boxes:
            boxes, vehicles = np.full((texts.shape[1], 7), np.nan), seen.take(classes == VEHICLE)
            boxes[ids[classes == VEHICLE]] = completed_boxes(vehicles, *vehicle_shapes(vehicles))
            columns = box_columns(boxes, Sweep.of(selection, work).frame)
            clusters = replace(clusters, columns={**clusters.columns, **columns})
        counts = np.bincount(classes - NO_CLASS, minlength=len(CLASSES) + 1)
        named = [*zip(CLASSES, counts[1:], strict=True), ("no class", counts[0])]
        found = ", ".join(f"{name} {count:,}" for name, count in named if count) or "there are none"
        return Refined(clusters, f"Classed the clusters by their size and shape: {found}.")
