"""Writes pictures of the view."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.core.arrays import Bytes
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.saving import saving

# An animation should play in about this long, within the limits for one frame.
_RUN_MS, _QUICKEST_MS, _SLOWEST_MS = 12_000, 100, 900
_RESULT_MS = 2500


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
        images[0].save(file, kind, quality=85, **(_animation(images) if len(images) > 1 else {}))


def _animation(images: Sequence[object]) -> dict[str, Any]:
    """Pillow's settings."""
    frame_ms = min(max(_RUN_MS // len(images), _QUICKEST_MS), _SLOWEST_MS)
    durations = [frame_ms] * (len(images) - 1) + [_RESULT_MS]
    return {"save_all": True, "append_images": images[1:], "duration": durations, "loop": 0}
