"""A few values far from all the others, such as typos, which would decide any sum of squares.

A value is far if an empty stretch parts it from the rest of its column that is over twice as wide
as that rest. So a long tail is not far, and nor is a column's second value, however rare.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jshort._jax import namespace

WIDTHS = 2


def few(rows: int) -> int:
    """The most rows that may be far: five or 2%, but no more than a tenth."""
    return min(max(5, rows // 50), rows // 10)


def far_rows(table: np.ndarray, groups: Sequence[np.ndarray] = ()) -> Bool[np.ndarray, " n"]:
    """The few rows that are farthest out in any column.

    If most rows of a group are far, that is the group's shift, and none of them counts.
    """
    excess = np.zeros(n := len(table))
    for column in table.reshape(n, -1).T:
        ordered = np.sort(column).astype(float)
        low, high = _fences(ordered[: few(n) + 1], ordered[::-1][: few(n) + 1])
        if (low, high) != (ordered[0], ordered[-1]):
            excess = np.maximum(excess, np.maximum(low - column, column - high) / (high - low))
    for codes in groups:
        excess *= (2 * np.bincount(codes, excess > 0) <= np.bincount(codes))[codes]
    return excess > np.sort(excess)[-few(n) - 1]


def far_codes(column: np.ndarray) -> np.ndarray:
    """The few distinct values that are far, however many rows hold them."""
    values = np.unique(column).astype(float)
    most = min(5, max(len(values) - 2, 0) // 2) + 1
    low, high = _fences(values[:most], values[::-1][:most])
    return values[(values < low) | (values > high)]


def foretold(rows: Bool[np.ndarray, " n"], table: np.ndarray) -> bool:
    """Whether these rows, if several, are most of those at one end of some column."""
    if (count := int(rows.sum())) < 2:
        return False
    ends = (end for column in table.reshape(len(rows), -1).T for end in (column, -column))
    found = (rows[end >= np.partition(end, -count)[-count]] for end in ends)
    return any(each.sum() > 1 and each.mean() > 0.5 for each in found)


def pulled_in(values: Float[Array, "n ..."], counted: Bool[Array, " n"]) -> Float[Array, "n ..."]:
    """With each far value moved to the nearest that is not."""
    columns, most = values.reshape(len(values), -1), min(few(len(values)), 50) + 1
    signed = jnp.where(counted[None, None], jnp.stack([-columns.T, columns.T]), -jnp.inf)
    # Only float32 has a fast `top_k` on a CPU.
    places = jax.lax.top_k(jax.lax.stop_gradient(signed).astype(jnp.float32), most)[1]
    least, largest = jnp.take_along_axis(signed, places, axis=2).mT
    low, high = _fences(-least, largest)
    low, high = (
        jnp.where(low > -least[0], low, -jnp.inf),
        jnp.where(high < largest[0], high, jnp.inf),
    )
    return jnp.clip(columns, low[None], high[None]).reshape(values.shape)


def _fences(least: Any, largest: Any) -> tuple[Any, Any]:
    """The last values that are not far, from each column's few at each end, outermost first."""
    xp = namespace(least)

    def upper(ends: Any, other: Any) -> Any:
        rest = ends[1:] - other[-1:]
        parted = (rest > 0) & (ends[:-1] - ends[1:] > WIDTHS * rest)
        return xp.concatenate([ends[:1], xp.where(parted, ends[1:], xp.inf)]).min(axis=0)

    return -upper(-least, -largest), upper(largest, least)
