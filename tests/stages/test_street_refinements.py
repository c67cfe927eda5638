from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM, awkward_clouds, same_partition
from workbench.core.cloud import HEIGHT
from workbench.core.work import Work
from workbench.stages.refine.hulls import DIRECTIONS, SIZE, TOP, hulls_of
from workbench.stages.selection import select_valid


def block(x, y, z, count=200):
    return np.random.default_rng(count).uniform(*np.transpose([x, y, z]), (count, 3))


def person(y, height=1.75):
    body = block((-0.12, 0.12), (y - 0.29, y + 0.29), (0.1, height - 0.28), 300)
    return np.vstack([body, block((-0.1, 0.1), (y - 0.09, y + 0.09), (height - 0.28, height), 40)])


def refined(stage, parts, ids, heading=0, offset=0):
    """Each part's new ids. The ground is at z = 0."""
    values, (cos, sin) = np.vstack(parts), (np.cos(heading), np.sin(heading))
    cloud = wb.PointCloud(values @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + offset)
    selection = replace(select_valid(cloud, Work()), derived={HEIGHT: values[:, 2]})
    sizes = [len(part) for part in parts]
    before = np.repeat(ids, sizes).astype(np.int32)
    before.flags.writeable = False
    return np.split(
        stage.refine(selection, wb.Segmentation(before), Work()).clusters.ids, np.cumsum(sizes)[:-1]
    )


def joined(parts, ids=None, **placing):
    after = refined(wb.JoinFragments(), parts, ids or range(len(parts)), **placing)
    return [each.item() for part in after for each in np.unique(part)]


REAR = block((0, 0.4), (0, 1.8), (0.2, 1.0))
CAR = block((0, 4.4), (0, 1.8), (0.2, 1.5), 1000)


def test_outlines_are_the_extremes_along_each_direction():
    values, groups = CAR, np.arange(1000, dtype=np.int32) % 5 - 1
    for group, outline in enumerate(hulls_of(values, values[:, 2] + 1, groups, 4, np.inf, Work())):
        inside = values[groups == group]
        assert np.allclose(outline[:TOP], (inside[:, :2] @ DIRECTIONS).max(axis=0))
        low, high = inside[:, 2].min(), inside[:, 2].max()
        assert outline[TOP:].tolist() == [high + 1, -(low + 1), high, 200]
        assert outline[SIZE] == len(inside)


@pytest.mark.parametrize("offset", [0, UTM])
@pytest.mark.parametrize("heading", [0, 0.7, 2.0])
def test_a_car_gets_back_its_roof_and_far_end_and_nothing_else(heading, offset):
    parts = [
        REAR,
        block((1.5, 1.7), (0.3, 1.5), (1.4, 1.45), 20),
        np.array([[3.9, 0.1, 0.6]]),
        np.array([[3.9, 9.0, 0.6]]),
        block((1.5, 1.7), (0.3, 1.5), (3.4, 3.45), 20),
        block((0, 4), (0, 2), (0, 0.01)),
        np.full((1, 3), np.nan),
    ]
    ids = [0, 1, wb.NOISE, wb.NOISE, 3, wb.GROUND, wb.LEFT_OUT]
    expected = [0, 0, 0, wb.NOISE, 3, wb.GROUND, wb.LEFT_OUT]
    assert joined(parts, ids, heading=heading, offset=offset) == expected


@pytest.mark.parametrize(("bottom", "expected"), [(0.3, [0, 0]), (1.6, [0, 1])])
def test_a_low_branch_takes_no_fragments(bottom, expected):
    part, piece = block((9, 9.02), (0, 3), (bottom, 2.5)), np.array([[9, 3.15, 2.0]])
    assert joined([part, piece]) == expected


def test_a_car_that_a_shadow_has_cut_in_two_is_joined():
    assert joined([CAR[CAR[:, 0] < 2.5], CAR[CAR[:, 0] > 2.8]]) == [0, 0]


def test_close_neighbours_stay_apart():
    assert joined([CAR, CAR + np.array([4.6, 0, 0])]) == [0, 1]
    assert joined([REAR, REAR + np.array([0, 2.5, 0])]) == [0, 1]
    assert joined([REAR, person(-0.5)]) == [0, 1]
    assert joined([person(0), person(0.7)]) == [0, 1]
    assert joined([person(0), block((0, 0.1), (0.9, 1), (0.3, 0.4), 5)]) == [0, 1]


def test_a_fragment_between_two_cars_joins_the_nearer():
    bit = block((4.7, 4.75), (0.5, 0.6), (0.5, 0.6), 5)
    assert joined([CAR, bit, CAR + np.array([4.9, 0, 0])]) == [0, 2, 2]


@pytest.mark.parametrize("heading", [0, 0.7, 2.0])
def test_people_shoulder_to_shoulder_are_parted(heading):
    people = [person(0, 1.85), person(0.6, 1.7), person(1.2, 1.8)]
    after = refined(wb.PartPeople(), people, [0, 0, 0], heading, UTM)
    owners = [np.bincount(part).argmax() for part in after]
    assert sorted(owners) == [0, 1, 2]
    assert all((part == owner).mean() > 0.7 for part, owner in zip(after, owners, strict=True))


@pytest.mark.parametrize(
    "parts",
    [
        [block((0, 0.3), (0, 1.8), (0.2, 1.5), 1000)],
        [REAR, *(block((0.2, 0.3), (y, y + 0.1), (1, 1.5), 30) for y in (0, 1.7))],
        [person(0), block((-0.1, 0.1), (-0.8, 0.9), (0.1, 1.0))],
        [person(0, 1.1), person(0.6, 1.0)],
    ],
    ids=["a wall", "a car's pillars", "a cyclist", "a bicycle"],
)
def test_other_things_are_not_parted(parts):
    assert not np.concatenate(refined(wb.PartPeople(), parts, [0] * len(parts))).any()


@pytest.mark.parametrize("name", awkward_clouds())
@pytest.mark.parametrize("label", [0, wb.NOISE])
def test_one_cluster_or_none_stays_as_it_is(name, label):
    values = wb.PointCloud(awkward_clouds()[name]).xyz
    for stage in (wb.JoinFragments(), wb.PartPeople()):
        assert same_partition(refined(stage, [values], [label])[0], np.full(len(values), label))


def test_among_many_hosts_each_noise_point_joins_the_nearest_in_reach():
    """The hosts are solid posts, too slim to take each other in, and so reach 0.2."""
    random = np.random.default_rng(0)
    feet = np.indices((20, 20)).reshape(2, -1).T * 0.35 + random.uniform(0, 0.05, (400, 2))
    posts = [np.linspace([x, y, 0], [x + 1e-6, y, 1], 12) for x, y in feet]
    noise = block((-1, 8), (-1, 8), (0.4, 0.6), 30)
    after = refined(wb.JoinFragments(), [*posts, noise], [*range(400), wb.NOISE])[-1]
    distances = np.linalg.norm(noise[:, None, :2] - feet, axis=2)
    expected = np.where(distances.min(axis=1) <= 0.2, distances.argmin(axis=1), wb.NOISE)
    assert np.array_equal(after, expected)
    assert 5 < np.count_nonzero(expected >= 0) < 25
