"""Give two descriptions of one subspace, made from different rows, the same group levels."""

import dataclasses
import math

import numpy as np

from jshort._jax import is_traced
from jshort.subspaces.base import Part, Subspace, Union
from jshort.subspaces.nuisance import Covariates, Groups, Levels, Nuisance, throughout
from jshort.subspaces.reading import ambiguous, in_order


def united(subspace: Subspace, other: Subspace) -> tuple[Subspace, np.ndarray]:
    """`subspace` with the levels of both, and where its old columns are among its new ones."""
    if outline(subspace) != outline(other):
        raise ValueError(f"the subspaces differ: {outline(subspace)} against {outline(other)}")
    parts, places, start = [], [], 0
    for part, counterpart in zip(subspace.parts, other.parts, strict=True):
        part, own = _united_part(part, counterpart)
        parts.append(part)
        places.append(start + own)
        start += part.width
    return Union(tuple(parts)), np.concatenate(places).astype(np.int32)


def outline(subspace: Subspace) -> str:
    """What must be the same in every batch."""

    def of(part: Part) -> str:
        name = type(part).__name__.lower()
        if not isinstance(part, Nuisance):
            return name
        size = "" if isinstance(part, Groups) else f"{part.size} "
        if isinstance(part, Covariates) and part.scale.curves:
            name += (
                f" with the curves {part.scale.curves} (use one subspace's `take` for all batches)"
            )
        given = "" if part.given is None else f" given ({outline(part.given)})"
        return size + name + given + ("" if part.outputs is None else f" on {part.outputs}")

    return " + ".join(map(of, subspace.parts))


def level_names(subspace: Subspace) -> list[list]:
    """The levels of every part and of its `given`."""
    return [list(part.levels.names) for part in throughout(subspace) if isinstance(part, Groups)]


def scales(subspace: Subspace) -> np.ndarray:
    """The origin and the unit of each of the subspace's columns, (2, columns)."""
    blocks = [np.zeros((2, 0))]
    for part in throughout(subspace):
        if isinstance(part, Covariates):
            blocks.append(np.array([part.scale.origins, part.scale.units]))
        else:
            blocks.append(np.tile([[0.0], [1.0]], part.size))
    return np.hstack(blocks)


def without_stale_scales(subspace: Subspace) -> Subspace:
    """`jit` does not compare scales, so those of its arguments may be an earlier call's."""

    def checked(part: Part) -> Part:
        if isinstance(part, Nuisance) and part.given is not None:
            part = part.conditioned(without_stale_scales(part.given))
        if not (isinstance(part, Covariates) and is_traced(part.data)):
            return part
        # Numbers that were traced when they were read have no scale to lose.
        if not any(part.scale.origins) and set(part.scale.units) == {1}:
            return part
        unknown = dataclasses.replace(part.scale, origins=(math.nan,) * part.size)
        return dataclasses.replace(part, scale=unknown)

    return Union(tuple(map(checked, subspace.parts)))


def conversion(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors and shifts that take columns from one set of `scales` to another."""
    return old[1] / new[1], (old[0] - new[0]) / new[1]


def _united_part(part: Part, other: Part) -> tuple[Part, np.ndarray]:
    if not isinstance(part, Nuisance) or not isinstance(other, Nuisance):
        return part, np.arange(0)
    places = np.arange(part.size)
    if isinstance(part, Groups) and isinstance(other, Groups):
        mine, theirs = tuple(part.levels.names), tuple(other.levels.names)
        if {isinstance(name, str) for name in mine}.isdisjoint(isinstance(n, str) for n in theirs):
            raise ValueError(f"group labels such as {mine[0]!r} and {theirs[0]!r} differ in type")
        names = mine if mine == theirs else tuple(in_order({*mine, *theirs}))
        if (guessed := part.levels.guessed and other.levels.guessed) and len(names) > 2:
            raise ambiguous("over all the batches, the nuisance or `given`")
        position = {name: i for i, name in enumerate(names)}
        places = np.array([position[name] for name in mine], np.int32)
        codes = places[np.asarray(part.data)]
        part = dataclasses.replace(part, data=codes, levels=Levels(len(names), names, guessed))
    if part.given is None or other.given is None:
        return part, places
    given, further = united(part.given, other.given)
    return part.conditioned(given), np.concatenate([places, part.size + further])
