"""k-means and its relatives, as their textbooks state them."""

from workbench.core.textbook import Textbook

_INERTIA = "minimise Σ_{j} Σ_{x in j} ‖x − μ_{j}‖^{2}"
_SYMBOLS = "This is the inertia. The centroid μ_{j} is the mean of the n_{j} points of cluster j."
_COST = "O(N k D) for each iteration, with N points and D features."
_OPENING = {
    "start": "choose k centroids",
    "assign": "E step: join the nearest centroid",
    "update": "M step: move each centroid to its mean",
    "pass": "for each point x, in cluster i:",
}
_CLOSING = {
    "move": "    move x to j; update μ_{i} and μ_{j}",
    "stop": "repeat the loop until no point moves",
}

KMEANS = {
    "lloyd": Textbook(
        _INERTIA,
        _SYMBOLS,
        {
            "start": _OPENING["start"],
            "repeat": "repeat:",
            "assign": f"  {_OPENING['assign']}",
            "update": f"  {_OPENING['update']}",
            "stop": "until the centroids stay still",
        },
        _COST,
    ),
    "macqueen": Textbook(
        _INERTIA,
        _SYMBOLS,
        {**_OPENING, "compare": "  if another centroid μ_{j} is the nearest:", **_CLOSING},
        _COST,
    ),
    "hartigan": Textbook(
        _INERTIA,
        f"{_SYMBOLS} A point's cost is what it adds to the inertia.",
        {
            **_OPENING,
            "stay": "  cost in i = ‖x − μ_{i}‖^{2} n_{i} / (n_{i} − 1)",
            "join": "  cost in j = ‖x − μ_{j}‖^{2} n_{j} / (n_{j} + 1)",
            "compare": "  if the cheapest j costs less than i:",
            **_CLOSING,
        },
        _COST,
    ),
}
"""By method."""

BISECTING = Textbook(
    _INERTIA,
    f"{_SYMBOLS} Each split is the best at its time, and is never undone.",
    {
        "start": "put all points in one cluster",
        "repeat": "while there are fewer than k clusters:",
        "try": "  try 2-means on each cluster",
        "split": "  make the split that gains most",
    },
    "O(N D log k) if the splits are even, with N points and D features.",
)

SPLIT_MERGE = Textbook(
    "√(Σ ‖x − μ_{j}‖^{2} / n_{j}) ≤ max spread",
    "The sum is over the n_{j} points of cluster j, whose centroid is μ_{j}. The method looks for "
    "few clusters that are all this compact.",
    {
        "start": "choose too many centroids",
        "repeat": "repeat:",
        "kmeans": "  run k-means",
        "merge": "  merge clusters that are close",
        "absorb": "  absorb clusters that are too small",
        "split": "  if neither happened, split wide ones",
        "stop": "until a round changes nothing",
    },
    "A run of k-means and O(k^{2} D) for each round, with D features.",
)
