"""A method as its textbook states it, to show beside its steps."""

from collections.abc import Mapping
from typing import NamedTuple


class Textbook(NamedTuple):
    """The text is plain Unicode, in which `_{i}` is a subscript and `^{2}` a superscript."""

    objective: str
    """A formula for what the method optimises, or for the rule that defines its result."""
    symbols: str
    """What the formula's symbols mean, as a sentence."""
    pseudocode: Mapping[str, str]
    """The lines in order, by the keys that `Step.line` uses. Leading spaces indent a line."""
    cost: str
