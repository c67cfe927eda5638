"""Units of length."""

METRES_IN = {
    "m": 1.0,
    "cm": 0.01,
    "mm": 0.001,
    "km": 1000.0,
    "ft": 0.3048,
    "US ft": 1200 / 3937,
    "in": 0.0254,
}


def conversion(unit: str, to: str) -> float:
    """The factor from one unit to another. If either is unknown they are taken to be the same."""
    return METRES_IN[unit] / METRES_IN[to] if unit and to else 1.0
