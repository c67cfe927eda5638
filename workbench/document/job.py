"""A piece of work that one thread runs while another watches."""

import logging
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Generic, TypeVar

from workbench.core.errors import CancelledError, WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.work import Work

T = TypeVar("T")


class Status(Enum):
    WAITING = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    CANCELLED = auto()


class Job(Generic[T]):
    """A job ends as done with a `value`, as failed with an `error`, or as cancelled."""

    value: T
    error: Exception

    def __init__(self, function: Callable[[Work], T], activity: str = "") -> None:
        self._function: Callable[[Work], T] | None = function
        self.activity = activity
        """The text that is shown while it runs, such as "Reading scan.laz"."""
        self.work = Work()
        self.status = Status.WAITING
        self._started = 0.0

    @property
    def has_ended(self) -> bool:
        return self.status not in (Status.WAITING, Status.RUNNING)

    @property
    def age(self) -> float:
        """The seconds for which it has been running, or 0 if it is not running."""
        return time.perf_counter() - self._started if self.status is Status.RUNNING else 0.0

    def execute(self) -> None:
        # Let go of the function, and of tracebacks below: they may hold a whole cloud.
        function, self._function = self._function, None
        assert function is not None
        self._started, self.status = time.perf_counter(), Status.RUNNING
        try:
            self.work.check()
            self.value, self.status = function(self.work), Status.DONE
        except CancelledError:
            self.status = Status.CANCELLED
        except (WorkbenchError, ParameterError) as error:
            error.__cause__ = error.__context__ = None
            self.error, self.status = error.with_traceback(None), Status.FAILED
        except MemoryError:
            self.error, self.status = WorkbenchError("There is not enough memory"), Status.FAILED
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", self.activity or "A job")
            self.error = WorkbenchError(f"An internal error stopped the work: {error!r}")
            self.status = Status.FAILED

    def abandon(self) -> None:
        """Cancel a job that no thread has taken."""
        self._function, self.status = None, Status.CANCELLED
