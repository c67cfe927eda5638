"""Plug-ins: the algorithms, stages and formats that other packages add by entry point."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.core.errors import CancelledError, WorkbenchError
from workbench.core.parameters import ParameterError, Parameters

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=Parameters)

RESERVED = {"algorithm", "cluster", "features", "files", "recipe", "run", "unit", "version"}
"""Recipe files and the command line use these keys themselves."""

problems: list[str] = []
"""A line for each plug-in that has been skipped, which the window shows."""

_loading = threading.RLock()


class Registry(Sequence[T]):
    """The built-in entries of a table, followed by the plug-ins of one entry-point group.

    Plug-ins are imported only when a caller looks past the built-in entries. So they do not slow
    the start, and a plug-in's module can import `workbench` itself.
    """

    def __init__(
        self, group: str, check: Callable[[Any, Sequence[T]], T], built_in: Iterable[T]
    ) -> None:
        """`check` gets a plug-in and the entries before it. It returns the entry, or raises."""
        self.built_in = tuple(built_in)
        self._group, self._check = group, check
        self._entries: list[T] | None = None

    def __iter__(self) -> Iterator[T]:
        yield from self.built_in
        yield from self._all()[len(self.built_in) :]

    def __getitem__(self, index: Any) -> Any:
        is_built_in = isinstance(index, int) and 0 <= index < len(self.built_in)
        return self.built_in[index] if is_built_in else tuple(self._all())[index]

    def __len__(self) -> int:
        return len(self._all())

    def __repr__(self) -> str:
        return repr(tuple(self))

    def _all(self) -> list[T]:
        with _loading:
            if self._entries is None:
                # This is set first, since a plug-in may read the table while it is imported.
                self._entries = list(self.built_in)
                for point in sorted(_installed().select(group=self._group), key=repr):
                    try:
                        self._entries.append(self._check(point.load(), self._entries))
                    except (Exception, SystemExit) as error:
                        report(f"The plug-in {point.value} is skipped: {_cause(error)}")
            return self._entries


@cache
def _installed() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points()  # type: ignore[return-value, unused-ignore]


def report(problem: str) -> None:
    """Unless a program has set up logging, the line goes to standard error."""
    problems.append(problem)
    logging.getLogger("workbench").warning("workbench: %s", problem)


def checked_class(given: Any, bases: tuple[type[ModelT], ...], name: str) -> type[ModelT]:
    """Check what every front end needs of an algorithm or a stage. `name` is its key attribute."""
    if not (isinstance(given, type) and issubclass(given, bases)):
        wanted = " or ".join(f"wb.{base.__name__}" for base in bases)
        raise WorkbenchError(f"it should be a subclass of {wanted}")
    if given.__abstractmethods__:
        raise WorkbenchError(f"it needs the method {min(given.__abstractmethods__)}")
    for attribute in name, "title":
        if not isinstance(getattr(given, attribute, None), str):
            raise WorkbenchError(f'it needs a class attribute such as {attribute} = "example"')
    check_name(name, getattr(given, name))
    for spec in given.specs():
        if spec.name in RESERVED:
            raise WorkbenchError(f"the parameter name {spec.name} is reserved")
        if given.model_fields[spec.name].is_required():
            raise WorkbenchError(f"the parameter {spec.name} needs a default")
        # A recipe file cannot hold None, so it says None by leaving the key out.
        if spec.optional and spec.default is not None:
            raise WorkbenchError(
                f"the parameter {spec.name} allows None, so None must be its default"
            )
    given()
    return given


def check_name(attribute: str, name: str) -> None:
    """It must work as a word on the command line and as a key in a recipe."""
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise WorkbenchError(f"its {attribute} should be one word in lower case, not {name!r}")


def check_unused(attribute: str, name: str, used: Iterable[str]) -> None:
    if name in used:
        raise WorkbenchError(f"the {attribute} {name!r} is already in use")


def is_plugin(model: Parameters) -> bool:
    """A subclass in a user's script counts as one too."""
    return not type(model).__module__.startswith("workbench.")


@contextmanager
def plugin_errors(title: str) -> Iterator[None]:
    """Turn a fault in a plug-in's code into one line. In Python, `__cause__` has the traceback."""
    try:
        yield
    except (WorkbenchError, ParameterError, CancelledError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise WorkbenchError(f"the plug-in {title} failed: {_cause(error)}") from error


class ContractError(Exception):
    """A plug-in has returned something other than its base class describes."""


def _cause(error: BaseException) -> str:
    text = " ".join(str(error).split())[:300]
    is_ours = isinstance(error, WorkbenchError | ParameterError | ContractError)
    return text if is_ours else f"{type(error).__name__}: {text}".removesuffix(": ")
