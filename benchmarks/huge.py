"""The window on 100 million points. It needs about 10 GB of memory and 15 GB of disk."""

from collections.abc import Iterator

from benchmarks.driver import driving_a_window
from benchmarks.large import from_opening_to_export
from benchmarks.race import Outcome
from benchmarks.scans import Scans


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with driving_a_window() as driver:
        yield from from_opening_to_export(driver, scans, 100_000_000)
