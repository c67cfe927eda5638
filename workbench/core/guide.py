"""A plot that helps to choose a parameter."""

from collections.abc import Mapping
from dataclasses import dataclass

from workbench.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Guide:
    """One or two figures against the values of a parameter, which a click on the plot sets."""

    title: str
    advice: str
    """How to read it, and whether it comes from a sample. If it says which value to choose, that
    is the automatic one."""
    parameter: str
    values: Floats
    """Of the parameter, ascending."""
    curves: Mapping[str, Floats]
    """By name, each with an entry per value. A second curve gets an axis of its own."""
    upright: bool = False
    """Whether the parameter runs up the plot instead of across it."""
    along_slider: bool = False
    """Whether to draw the curves along the parameter's slider as well."""
