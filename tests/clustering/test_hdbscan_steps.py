"""The figure of the condensed tree, and the steps of the selection from it."""

import re
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

import workbench as wb
from tests.clouds import awkward_clouds, same_partition, scan
from tests.clustering.test_hdbscan import reachability
from workbench.clustering.hdbscan import figure
from workbench.core.work import Work

VALUES, LEAST = scan(400), 8
ALGORITHM = wb.HDBSCAN(min_cluster_size=LEAST, min_samples=3)


@pytest.fixture(scope="module")
def clusters():
    """The plain condensed tree: by each cluster's points, its stability, children and sizes."""
    edges, found = minimum_spanning_tree(np.sqrt(reachability(VALUES, 3))).toarray(), {}

    def descend(members, born):
        left, sizes, stability, children = members, {}, 0.0, []
        while len(left):
            own = edges[np.ix_(left, left)]
            level = own.max()
            stability, born = stability + len(left) * (1 / level - born), 1 / level
            sizes[born] = len(left)
            part = connected_components(own * (own < level), directed=False)[1]
            large = [left[part == each] for each in np.flatnonzero(np.bincount(part) >= LEAST)]
            left = large[0] if len(large) == 1 else []
            children = [descend(each, born) for each in large] if len(large) > 1 else []
        found[frozenset(members)] = stability, children, sizes
        return frozenset(members)

    descend(np.arange(len(VALUES)), 0.0)
    return found


def members_of(tree):
    nodes = tree.nodes(Work())
    members = [set(np.flatnonzero(nodes == node)) for node in range(len(tree.parents))]
    for node in range(len(members) - 1, 0, -1):
        members[tree.parents[node]] |= members[node]
    return [frozenset(each) for each in members]


def selection(step):
    ids = step.ids(Work())
    return {frozenset(np.flatnonzero(ids == each)) for each in set(ids) - {-1}}


def test_the_figure_is_the_condensed_tree(clusters):
    *_, last = wb.steps(VALUES, ALGORITHM)
    tree = last.step.figure(Work())
    members = members_of(tree)
    assert set(members) == set(clusters)
    assert len(members) > 8
    for node, own in enumerate(members):
        _, children, sizes = clusters[own]
        assert {members[each] for each in np.flatnonzero(tree.parents == node)} == set(children)
        assert tree.levels[node][0] == (tree.levels[tree.parents[node]][-1] if node else 0)
        assert tree.levels[node][-1] == max(sizes)
        assert tree.sizes[node][0] == len(own)
        drawn = dict(zip(tree.levels[node][1:], tree.sizes[node][1:], strict=True))
        assert drawn.items() - sizes.items() <= {(0, len(VALUES))}
    assert {members[each] for each in np.flatnonzero(tree.ids >= 0)} == selection(last)


@pytest.mark.parametrize("most", [4, figure.MOST_BRANCHES])
def test_the_nodes_have_the_colours_of_their_points_and_the_largest_stay(
    monkeypatch, clusters, most
):
    monkeypatch.setattr(figure, "MOST_BRANCHES", most)
    branches = [child for _, children, _ in clusters.values() for child in children]
    for step in filter(lambda step: step.step.figure, wb.steps(VALUES, ALGORITHM)):
        tree, ids = step.step.figure(Work()), step.ids(Work())
        members = members_of(tree)
        for node in np.flatnonzero(tree.ids >= 0):
            assert set(np.flatnonzero(ids == tree.ids[node])) <= members[node]
            if tree.level is not None:
                assert tree.levels[node][0] < tree.level <= tree.levels[node][-1]
        assert most == 4 or set(tree.ids) - {-1} == set(ids) - {-1}
    assert set(members[1:]) <= set(branches)
    if most == 4:
        assert len(set(range(len(members))) - set(tree.parents)) == 4
        assert tree.title.startswith("Condensed tree: the 4 largest of ")
        sides = [sorted(map(len, each))[:-1] for _, each, _ in clusters.values()]
        assert set(sorted(np.concatenate(sides))[-3:]) <= set(map(len, members))


def test_the_selection_climbs_from_the_leaves_to_the_result(clusters):
    steps = list(wb.steps(VALUES, ALGORITHM))
    climb = [step for step in steps if step.step.line in ("leaves", "compare")]
    assert selection(climb[0]) == {
        own for own, (_, children, _) in clusters.items() if not children
    }
    outcomes = set()
    for before, after in pairwise(climb):
        parent = frozenset(np.flatnonzero(after.highlight(Work())))
        below = {each for each in selection(before) if each < parent}
        own, theirs = clusters[parent][0], sum(clusters[each][0] for each in below)
        stated = re.search(r"stability of (\S+)\. .* have (\S+), so", after.caption).groups()
        assert [float(each) for each in stated] == pytest.approx([own, theirs], rel=0.01)
        replaced = selection(before) - below | {parent}
        assert selection(after) == (replaced if own >= theirs else selection(before))
        outcomes.add(own >= theirs)
    assert outcomes == {False, True}
    assert same_partition(climb[-1].labels, wb.cluster(VALUES, ALGORITHM).labels)


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds_have_a_tree_that_can_be_drawn(name):
    values = awkward_clouds()[name]
    *_, last = wb.steps(values, wb.HDBSCAN(min_cluster_size=5, min_samples=2))
    tree = last.step.figure(Work())
    assert len(members_of(tree)[0]) == len(values)
    for levels, sizes in zip(tree.levels, tree.sizes, strict=True):
        assert np.isfinite(levels).all()
        assert (np.diff(levels) >= 0).all()
        assert (np.diff(sizes) <= 0).all()
