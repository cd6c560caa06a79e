"""Neighbours among points, on the host. Points are int64 rows of (y, x)."""

from collections.abc import Sequence

import numpy as np

from paracount_kernels.backend import Array
from paracount_kernels.jit import compiled

# Where points are sparse, the grid in which neighbours are sought is coarsened to this many cells.
_CELLS_A_POINT = 16


def close_pairs(points: Array, others: Array, distance: int) -> tuple[Array, Array]:
    """Indices (i, j), sorted, of every `points[i]` and `others[j]` that lie within `distance`."""
    pairs = _close_pairs(np.ascontiguousarray(points), np.ascontiguousarray(others), distance)
    return pairs[0], pairs[1]


@compiled
def _close_pairs(points: Array, others: Array, distance: int) -> Array:
    """With `others` sorted into the cells of a grid, a point's neighbours are three short runs."""
    top = left = bottom = right = 0
    for j in range(len(others)):
        top, bottom = min(top, others[j, 0]), max(bottom, others[j, 0])
        left, right = min(left, others[j, 1]), max(right, others[j, 1])
    side = max(distance, 1)
    while ((bottom - top) / side + 3) * ((right - left) / side + 3) > _CELLS_A_POINT * (len(points) + len(others) + 9):
        side *= 2
    rows, columns = (bottom - top) // side + 1, (right - left) // side + 1
    stride, cells = columns + 2, np.empty(len(others), np.int64)
    starts = np.zeros((rows + 2) * stride + 1, np.int64)
    for j in range(len(others)):
        cells[j] = ((others[j, 0] - top) // side + 1) * stride + (others[j, 1] - left) // side + 1
        starts[cells[j]] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    order = np.empty(len(others), np.int64)
    for j in range(len(others) - 1, -1, -1):
        starts[cells[j]] -= 1
        order[starts[cells[j]]] = j

    corners, most = np.empty(len(points), np.int64), 1
    for i in range(len(points)):
        row, column = (points[i, 0] - top) // side, (points[i, 1] - left) // side
        corners[i] = min(max(row, 0), rows - 1) * stride + min(max(column, 0), columns - 1)
        for cell in (corners[i], corners[i] + stride, corners[i] + 2 * stride):
            most += starts[cell + 3] - starts[cell]
    pairs, count = np.empty((2, most), np.int64), 0
    for i in range(len(points)):
        first, y, x = count, points[i, 0], points[i, 1]
        for cell in (corners[i], corners[i] + stride, corners[i] + 2 * stride):
            for place in range(np.uint64(starts[cell]), np.uint64(starts[cell + 3])):
                other = np.uint64(order[place])
                pairs[0, count], pairs[1, count] = i, other
                count += (others[other, 0] - y) ** 2 + (others[other, 1] - x) ** 2 <= distance * distance
        for slot in range(first + 1, count):
            while slot > first and pairs[1, slot - 1] > pairs[1, slot]:
                pairs[1, slot - 1], pairs[1, slot] = pairs[1, slot], pairs[1, slot - 1]
                slot -= 1
    return pairs[:, :count]


def best_per_group(groups: Array, cost: Array) -> Array:
    """For each group, from 0, that occurs: the index of its lowest cost. The first wins a tie."""
    best = np.full(groups.max(initial=-1) + 1, -1)
    _lowest(np.ascontiguousarray(groups, np.int64), np.ascontiguousarray(cost, np.float64), best)
    return best[best >= 0]


@compiled
def _lowest(groups: Array, cost: Array, best: Array) -> None:
    for k in range(len(groups)):
        if best[groups[k]] < 0 or cost[k] < cost[best[groups[k]]]:
            best[groups[k]] = k


def suppress(scores: Array, first: Array, second: Array, rounds: int) -> Array:
    """Which points survive, where `first[k]` and `second[k]` compete and the higher score, or earlier point, wins.

    Each round keeps the points that no remaining competitor beats, and removes their competitors. Unlike a greedy pass,
    a point's outcome then depends only on points within `2 * rounds - 1` steps of it.
    """
    distinct = first != second
    first, second = first[distinct], second[distinct]
    first_wins = (scores[first] > scores[second]) | ((scores[first] == scores[second]) & (first < second))
    winner, loser = np.where(first_wins, first, second), np.where(first_wins, second, first)
    alive = np.ones(len(scores), bool)
    kept = alive
    for _ in range(rounds):
        kept = alive.copy()
        kept[loser[alive[winner]]] = False
        alive[loser[kept[winner]]] = False
    return kept


def position_keys(table: Array) -> Array:
    """One number per row that sorts as the position in its `centre` column does."""
    return np.asarray(table["centre"][:, 0] << 32 | table["centre"][:, 1])


def joined(tables: Sequence[Array]) -> Array:
    """Tables of one type, end to end. NumPy would copy them a column at a time, several times more slowly."""
    return np.concatenate([table.view(f"V{table.itemsize}") for table in tables]).view(tables[0].dtype)


def in_order(table: Array) -> Array:
    """A table's rows by position: top to bottom, then left to right."""
    return np.asarray(table.take(np.argsort(position_keys(table), kind="stable")))


def connected_groups(count: int, first: Array, second: Array) -> Array:
    """For each of `count` points, the lowest index that a chain of the pairs links it to."""
    groups = np.arange(count)
    _join(groups, first, second)
    return groups


@compiled
def _join(parents: Array, first: Array, second: Array) -> None:
    for k in range(len(first)):
        a, b = first[k], second[k]
        while parents[a] != a:
            parents[a] = parents[parents[a]]
            a = parents[a]
        while parents[b] != b:
            parents[b] = parents[parents[b]]
            b = parents[b]
        parents[max(a, b)] = min(a, b)
    for point in range(len(parents)):
        parents[point] = parents[parents[point]]
