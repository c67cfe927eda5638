"""Writes pictures of the view."""

from collections.abc import Sequence
from pathlib import Path

from workbench.core.arrays import Bytes
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.saving import saving

_RUN_MS, _QUICKEST_MS, _SLOWEST_MS, _RESULT_MS = 12_000, 100, 900, 2500


def write_pictures(path: Path, pictures: Sequence[Bytes], work: Work) -> None:
    """One (H, W, 3) picture as PNG, or several as a GIF or WebP that lingers on the last."""
    from PIL import Image

    kind = path.suffix[1:].upper()
    with saving(path) as file:
        if kind not in (kinds := ("GIF", "WEBP") if len(pictures) > 1 else ("PNG",)):
            raise WorkbenchError(f"the suffix should be .{' or .'.join(kinds).lower()}")
        images = []
        for number, picture in enumerate(pictures):
            work.report(0.5 * number / len(pictures))
            image = Image.fromarray(picture)
            images.append(
                image.quantize(method=Image.Quantize.FASTOCTREE) if kind == "GIF" else image
            )
        each = min(max(_RUN_MS // len(images), _QUICKEST_MS), _SLOWEST_MS)
        durations = [each] * (len(images) - 1) + [_RESULT_MS]
        animation = {
            "save_all": True,
            "append_images": images[1:],
            "duration": durations,
            "loop": 0,
        }
        images[0].save(file, kind, quality=85, **(animation if len(images) > 1 else {}))
