"""Neighbours among points, which are int64 rows of (y, x)."""

from collections.abc import Sequence

import numpy as np

from paracount_kernels.backend import Array, Column, Table
from paracount_kernels.columns import backend_of
from paracount_kernels.jit import compiled


def close_pairs(points: Column | Table, others: Column | Table, distance: int) -> tuple[Column, Column]:
    return backend_of(points).close_pairs(points, others, distance)


def best_per_group(groups: Array, cost: Array) -> Array:
    """For each group, from 0, that occurs: the index of its lowest cost. The first wins a tie."""
    best: Array = backend_of(groups).lowest(groups, cost, groups.max(initial=-1) + 1)
    return best[best >= 0]


def suppress(scores: Column, first: Column, second: Column, rounds: int, rivals: Column = True) -> Column:
    """Which points survive, where `first[k]` and `second[k]` compete if `rivals[k]`.

    The higher score, or earlier point, wins. Each round keeps the points that no remaining competitor beats, and
    removes their competitors. Unlike a greedy pass, a point's outcome then depends only on points within
    `2 * rounds - 1` steps of it.
    """
    of_first, of_second, nobody = scores[first], scores[second], len(scores)
    first_wins = (of_first > of_second) | ((of_first == of_second) & (first < second))
    winner = np.where(first_wins, first, second)
    loser = np.where((first != second) & rivals, np.where(first_wins, second, first), nobody)
    alive = kept = backend_of(scores).xp.ones(nobody + 1, bool)
    for remaining in reversed(range(rounds)):
        kept = alive.copy()
        kept[np.where(alive[winner], loser, nobody)] = False
        if remaining:
            alive[np.where(kept[winner], loser, nobody)] = False
    return kept[:nobody]


def position_keys(table: Table) -> Column:
    """One number per row that sorts as the position in its `centre` column does."""
    return table["centre"][:, 0] << 32 | table["centre"][:, 1]


def joined(tables: Sequence[Table]) -> Table:
    return backend_of(tables[0]).joined(tables)


def in_order(table: Table) -> Table:
    """A table's rows by position: top to bottom, then left to right."""
    return backend_of(table).sorted_by(table, position_keys(table))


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
