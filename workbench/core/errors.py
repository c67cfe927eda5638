"""The ways in which work ends early."""


class WorkbenchError(Exception):
    """A failure that a user can cause. Its one line names the cause and, if any, the cure."""


class CancelledError(Exception):
    """The work was stopped on request. This is no failure."""
