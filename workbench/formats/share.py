"""Lets each of several files report its progress from 0 to 1."""

from workbench.core.work import Work


class Share(Work):
    """One of `count` equal parts of another job."""

    def __init__(self, whole: Work, index: int, count: int) -> None:
        super().__init__(whole.threads)
        self._whole, self._index, self._count = whole, index, count

    def check(self) -> None:
        self._whole.check()

    def report(self, progress: float) -> None:
        self.progress = max(self.progress, progress)
        self._whole.report((self._index + self.progress) / self._count)
