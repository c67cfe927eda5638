import threading

import pytest

from workbench.core.errors import CancelledError
from workbench.core.work import Work


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_chunks_cover_the_range_in_order_with_any_thread_count(threads):
    chunks = Work(threads).spread(lambda tag, *bounds: (tag, *bounds), range(3, 13), 4, "x")
    assert chunks == [("x", 3, 7), ("x", 7, 11), ("x", 11, 13)]


def test_nothing_to_do():
    assert Work().spread(pytest.fail, 0, 4) == []


def test_chunks_run_side_by_side():
    meeting = threading.Barrier(2, timeout=10)
    assert sorted(Work(2).spread(lambda *_: meeting.wait(), 2, 1)) == [0, 1]


def test_cancelling_stops_between_chunks():
    work, seen = Work(1), []

    def cancel_at_third(start, stop):
        seen.append(start)
        if start == 2:
            work.cancel()

    with pytest.raises(CancelledError):
        work.spread(cancel_at_third, 100, 1)
    assert seen == [0, 1, 2]


def test_a_failure_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Work(2).spread(lambda start, stop: 1 / (start - 5), 10, 1)
