"""Robust fits of a leaning, tapering cylinder to the points of a stem.

Lengths are in units of the largest noise that a stem may have, and z is 0 at breast height.
"""

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.jit import inline, kernel

X, Y, LEAN_X, LEAN_Y, RADIUS, TAPER = range(6)
"""The entries of a model. Lean and taper are changes of centre and radius per unit of height."""
UNKNOWNS = 6

_TRIALS = 300
_SCORED_POINTS = 96
_LEAN_RIDGE = 0.02


@kernel
def residuals_of(xyz: Floats, model: Floats) -> Floats:
    """How far each point lies outside the surface. It is negative inside."""
    residuals = np.empty(len(xyz))
    for row in range(len(xyz)):
        residuals[row] = _offset(xyz, row, model)[2]
    return residuals


@inline
def _offset(xyz: Floats, row: int, model: Floats) -> tuple[float, float, float]:
    """The direction from the axis in plan, and the residual at right angles to the axis."""
    z, lean_x, lean_y = xyz[row, 2], model[LEAN_X], model[LEAN_Y]
    x, y = xyz[row, 0] - model[X] - lean_x * z, xyz[row, 1] - model[Y] - lean_y * z
    along = (x * lean_x + y * lean_y) ** 2 / (1 + lean_x * lean_x + lean_y * lean_y)
    distance = np.sqrt(x * x + y * y - along) + 1e-9
    return x / distance, y / distance, distance - model[RADIUS] - model[TAPER] * z


@kernel
def ransac(xyz: Floats, normals: Floats, draws: Floats, max_radius: float, model: Floats) -> float:
    """Writes the best of the cylinders through three points to `model`, and gives its score.

    They take their lean in turn from the normals of the three points, from all normals, and from
    the line through all points. Points near the surface count for a cylinder, and more so if very
    near. Points inside count against it, since wood is opaque.
    """
    trial, best, stride = np.zeros(UNKNOWNS), 0.0, len(xyz) // _SCORED_POINTS + 1
    sums, all_sums, mean_z = np.zeros(5), np.zeros(5), 0.0
    for row in range(len(xyz)):
        _add_normal(normals, row, all_sums)
        mean_z += xyz[row, 2] / len(xyz)
    xz = yz = zz = 0.0
    for row in range(len(xyz)):
        x, y, z = xyz[row, 0] - xyz[0, 0], xyz[row, 1] - xyz[0, 1], xyz[row, 2] - mean_z
        xz, yz, zz = xz + x * z, yz + y * z, zz + z * z
    for number, draw in enumerate(draws):
        a, b, c = int(draw[0] * len(xyz)), int(draw[1] * len(xyz)), int(draw[2] * len(xyz))
        if number % 3 == 0:
            sums.fill(0.0)
            for row in (a, b, c):
                _add_normal(normals, row, sums)
            trial[LEAN_X], trial[LEAN_Y] = _lean_across(sums)
        else:
            lean = _lean_across(all_sums) if number % 3 == 1 else (xz / zz, yz / zz)
            trial[LEAN_X], trial[LEAN_Y] = lean
        _circumscribe(xyz, a, b, c, trial)
        if trial[RADIUS] < max_radius:
            score = 0.0
            for row in range(0, len(xyz), stride):
                residual = _offset(xyz, row, trial)[2]
                score += max(1 - residual**2, 0.0) + max(1 - 9 * residual**2, 0.0)
                score -= 0.5 * (residual < -1.5)
            if score > best:
                best = score
                for i in range(UNKNOWNS):
                    model[i] = trial[i]
    return best


DRAWS = np.random.default_rng(0).random((_TRIALS, 3))
"""Every search uses the same random numbers, so no stem's fit depends on another's."""


@inline
def _add_normal(normals: Floats, row: int, sums: Floats) -> None:
    x, y, z = normals[row, 0], normals[row, 1], normals[row, 2]
    for i, product in enumerate((x * x, x * y, y * y, x * z, y * z)):
        sums[i] += product


@inline
def _lean_across(sums: Floats) -> tuple[float, float]:
    """The axis that is at right angles to the summed normals, by least squares."""
    ridge = _LEAN_RIDGE * (sums[0] + sums[2])
    xx, xy, yy = sums[0] + ridge, sums[1], sums[2] + ridge
    scale = 1 / (xx * yy - xy * xy)
    return (xy * sums[4] - yy * sums[3]) * scale, (xy * sums[3] - xx * sums[4]) * scale


@inline
def _circumscribe(xyz: Floats, a: int, b: int, c: int, model: Floats) -> None:
    """Sets the centre and radius that suit the model's lean. They are not finite for a line."""
    lean_x, lean_y = model[LEAN_X], model[LEAN_Y]
    ax, ay = xyz[a, 0] - lean_x * xyz[a, 2], xyz[a, 1] - lean_y * xyz[a, 2]
    bx, by = xyz[b, 0] - lean_x * xyz[b, 2] - ax, xyz[b, 1] - lean_y * xyz[b, 2] - ay
    cx, cy = xyz[c, 0] - lean_x * xyz[c, 2] - ax, xyz[c, 1] - lean_y * xyz[c, 2] - ay
    bb, cc, area = bx * bx + by * by, cx * cx + cy * cy, 2 * (bx * cy - by * cx)
    x, y = (cy * bb - by * cc) / area, (bx * cc - cx * bb) / area
    model[X], model[Y], model[RADIUS] = ax + x, ay + y, np.sqrt(x * x + y * y)


_ITERATIONS = 12
_LEAST_NOISE = 0.15
_TUKEY = 4.0
_NOISE_PER_WEIGHTED_RMS = 1.17
"""Tukey's weights make the root mean square of Gaussian noise smaller by this factor."""
_FITTED_POINTS = 1000
_INDEPENDENT_POINTS = 150
"""Neighbouring points share the bumps of the bark, so more than these add no certainty."""


@kernel
def refine(
    xyz: Floats, weights: Floats, model: Floats, precisions: Floats, noise: float
) -> tuple[float, float]:
    """Improves the model by Gauss-Newton steps with Tukey's weights, and re-estimates the noise.

    `precisions` say how firmly each entry is held at its first value, as inverse variances. The
    result is the noise and the standard error of the radius.
    """
    system, gradient = np.zeros((UNKNOWNS, UNKNOWNS + 2)), np.empty(UNKNOWNS + 1)
    first = model.copy()
    for _ in range(_ITERATIONS):
        system.fill(0.0)
        total, squares = 1e-9, 0.0
        for row in range(0, len(xyz), len(xyz) // _FITTED_POINTS + 1):
            x, y, residual = _offset(xyz, row, model)
            if abs(residual) < _TUKEY * noise:
                weight, z = weights[row] * (1 - (residual / _TUKEY / noise) ** 2) ** 2, xyz[row, 2]
                total, squares = total + weight, squares + weight * residual * residual
                for i, value in enumerate((x, y, x * z, y * z, 1.0, z, residual)):
                    gradient[i] = value
                for i in range(UNKNOWNS):
                    for j in range(i, UNKNOWNS + 1):
                        system[i, j] += weight * gradient[i] * gradient[j]
        noise = _NOISE_PER_WEIGHTED_RMS * np.sqrt(squares / max(total - 3, total / 2))
        noise = min(max(noise, _LEAST_NOISE), 1.0)
        variance = noise * noise * max(total / _INDEPENDENT_POINTS, 1.0)
        for i in range(UNKNOWNS):
            for j in range(i):
                system[i, j] = system[j, i]
            system[i, i] += variance * precisions[i]
            system[i, UNKNOWNS] += variance * precisions[i] * (first[i] - model[i])
        system[RADIUS, UNKNOWNS + 1] = variance
        _eliminate(system)
        for i in range(UNKNOWNS):
            model[i] += system[i, UNKNOWNS]
        if max(abs(system[X, UNKNOWNS]), abs(system[Y, UNKNOWNS])) < 0.003:
            break
    return noise, np.sqrt(system[RADIUS, UNKNOWNS + 1])


@inline
def _eliminate(system: Floats) -> None:
    """Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix."""
    for i in range(len(system)):
        for j in range(system.shape[1] - 1, i - 1, -1):
            system[i, j] /= system[i, i]
            for other in range(len(system)):
                if other != i:
                    system[other, j] -= system[other, i] * system[i, j]
