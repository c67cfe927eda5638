from typing import Literal

import numpy as np
import pytest

from workbench.core.parameters import Count, Kind, Length, Parameters, Positions, parameter


class Example(Parameters):
    radius: Length | None = parameter(None, "How far")
    min_size: Count = parameter(3, "How many", slider=(1, 50), only_if={"mode": ("b",)})
    mode: Literal["a", "b"] = parameter("a", "Which", title="Way", advanced=True)
    centers: Positions | None = parameter(None, "Where")


def test_specs_repeat_the_declaration():
    radius, min_size, mode, centers = Example.specs()
    assert (radius.kind, radius.optional, radius.help) == (Kind.LENGTH, True, "How far")
    assert (min_size.kind, min_size.title, min_size.optional) == (Kind.INTEGER, "Min size", False)
    assert (min_size.minimum, min_size.slider, min_size.default) == (1, (1, 50), 3)
    assert (mode.choices, mode.title, mode.advanced) == (("a", "b"), "Way", True)
    assert centers.kind is Kind.POSITIONS
    assert not min_size.matters_in(Example())
    assert min_size.matters_in(Example(mode="b"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"radius": 0}, "radius: should be greater than 0, not 0"),
        ({"radius": 1e200}, "radius: should be at most 1e+100, not 1e+200"),
        ({"radius": np.nan}, "radius: should be a finite number, not nan"),
        ({"min_size": 0}, "min_size: should be greater than or equal to 1, not 0"),
        ({"mode": "c"}, "mode: should be 'a' or 'b', not 'c'"),
        ({"size": 1}, "size: no such parameter; there are radius, min_size, mode, centers"),
    ],
)
def test_a_bad_value_is_one_line_that_names_the_parameter(values, message):
    for build in (Example, Example().replace):
        with pytest.raises(ValueError, match=r"^[^\n]*$") as caught:
            build(**values)
        assert str(caught.value) == message


def test_numpy_values_are_welcome_and_the_model_stays_hashable():
    example = Example(radius=np.float32(0.5), min_size=np.int64(4), centers=np.eye(2))
    assert {example} == {Example(radius=0.5, min_size=4, centers=[[1, 0], [0, 1]])}
