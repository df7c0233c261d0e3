"""Rows that are copies of each other, and so are one piece of evidence."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

FEWEST = 8
"""Fewer distinct rows than this are the cells of a small design, whatever they hold."""
UNLIKELY = 0.05


def originals(tables: Sequence[np.ndarray]) -> Int[np.ndarray, " n"]:
    """For each row of some tables side by side, the one that stands for it and its copies.

    In a table of a few categories, rows are alike by chance, and those are not copies. The one that
    stands for the others is drawn at random, so that every stretch of the table has its share.
    """
    rows = np.arange(n := len(tables[0]))
    flat = [table.reshape(n, -1) for table in tables]
    if any(len(np.unique(table[:, :1])) == n for table in flat):
        return rows
    cells = np.ascontiguousarray(np.hstack(flat) + 0.0)  # which makes −0 into 0
    keys = cells.view(f"V{cells[0].nbytes}").ravel()
    _, which, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if not FEWEST <= len(sizes) < n:
        return rows
    drawn = (np.random.default_rng(0).random(len(sizes)) * sizes).astype(int)
    chosen = np.argsort(which, kind="stable")[np.cumsum(sizes) - sizes + drawn]
    expected = np.full(len(sizes), float(n))
    for column in cells[chosen].T:
        _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[value] / len(sizes)
    return np.where(expected[which] < UNLIKELY, chosen[which], rows)
