"""Cuts drawing into slices that leave the event loop responsive."""

from collections.abc import Callable
from time import perf_counter

from OpenGL import GL

_SMALLEST_SLICE = 1024


class Pace:
    """Learns how fast things are drawn, which varies a thousandfold between machines and views."""

    def __init__(self, seconds: float, first_slice: int) -> None:
        self._seconds = seconds
        self._first_slice = first_slice
        self.affordable = first_slice
        """How many things can be drawn in one turn, going by the last ones."""

    def draw(self, draw_slice: Callable[[int, int], None], start: int, stop: int) -> int:
        """Call `draw_slice(first, last)` until `stop` or the end of the turn; say where it ended.

        Slices start small and grow, so that a view which has become costly is noticed in time.
        """
        began = perf_counter()
        done = start
        size = min(self._first_slice, self.affordable)
        while done < stop and size >= _SMALLEST_SLICE:
            end = min(done + size, stop)
            draw_slice(done, end)
            GL.glFinish()
            done, elapsed = end, perf_counter() - began
            rate = (done - start) / elapsed
            # Some overrun is allowed, so that a turn which is planned to be full gets finished.
            size = min(4 * size, int(rate * (1.3 * self._seconds - elapsed)))
        if done - start >= min(self._first_slice, self.affordable):
            smoothed = (self.affordable + rate * self._seconds) / 2
            self.affordable = max(int(smoothed), _SMALLEST_SLICE)
        return done
