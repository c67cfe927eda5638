"""The rows that a picture shows, for colouring it at a cost that goes by its pixels alone."""

from functools import cached_property

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Indices, read_only


class ShownRows:
    def __init__(self, numbers: AnyArray) -> None:
        """`numbers` has each pixel's row plus one, and zero for the background."""
        numbers = numbers.ravel()
        # A point covers several pixels in a line, and each such run is looked up once.
        starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
        self._run_rows = numbers.take(starts).astype(np.int64) - 1
        self._run_lengths = np.diff(starts, append=len(numbers))

    @property
    def rows(self) -> Indices:
        """Each once, in ascending order."""
        return self._index[0]

    def pixels_from_all(self, rgba: Bytes) -> Bytes:
        """Each pixel's colour, given one for each of the cloud's rows."""
        return self._pixels(rgba, self._run_rows)

    def pixels_from_shown(self, rgba: Bytes) -> Bytes:
        """Each pixel's colour, given one for each of `rows`."""
        return self._pixels(rgba, self._index[1])

    def _pixels(self, rgba: Bytes, run_places: AnyArray) -> Bytes:
        # The background is at -1, and takes a colour that is never seen.
        words = rgba.view(np.uint32).take(run_places).repeat(self._run_lengths)
        return words.view(np.uint8).reshape(-1, 4)

    @cached_property
    def _index(self) -> tuple[Indices, AnyArray]:
        """The rows, and each run's place in them. `np.unique` would take several times as long."""
        keys = np.sort(self._run_rows << 32 | np.arange(len(self._run_rows)))
        rows = keys >> 32
        is_new = np.diff(rows, prepend=-1) > 0
        places = np.empty(len(keys), np.int64)
        places[keys & 0xFFFFFFFF] = np.cumsum(is_new) - 1
        return read_only(rows[is_new].astype(np.int32)), places
